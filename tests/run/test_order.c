#include "base/memory.h"
#include "run/order.h"
#include "support/support.h"

enum { MOST = 16 };

typedef struct layout {
    plan_setting settings[MOST];
    uint64_t numbers[MOST];
    seed_list seeds[MOST];
    plan experiment;
} layout;

static void lay_out(layout *self, size_t settings, size_t seeds) {
    self->experiment = (plan){.settings = self->settings, .setting_count = settings};
    for (size_t i = 0; i < MOST; i++) {
        self->settings[i].training = i;
        self->numbers[i] = i;
        self->seeds[i] = (seed_list){self->numbers, seeds};
    }
}

static void every_setting_takes_every_place_and_drift_cancels(void **state) {
    (void)state;
    for (size_t settings = 1; settings <= 8; settings++) {
        layout given;
        lay_out(&given, settings, 2 * settings);
        trial_order order = order_trials(&given.experiment, given.seeds, 1);
        assert_int_equal(order.count, 2 * settings * settings);
        size_t visits[MOST][MOST] = {0};
        size_t place_sums[MOST][MOST] = {0};
        for (size_t i = 0; i < order.count; i++) {
            assert_int_equal(order.items[i].seed, i / settings);
            assert_false(order.items[i].joins);
            visits[order.items[i].setting][i % settings]++;
            place_sums[order.items[i].setting][i / settings / 2] += i % settings;
        }
        for (size_t i = 0; i < settings * settings; i++) {
            assert_int_equal(visits[i / settings][i % settings], 2);
            assert_int_equal(place_sums[i / settings][i % settings], settings - 1);
        }
        free(order.items);
    }
}

static void shards_are_even_and_keep_seeds_whole(void **state) {
    (void)state;
    for (size_t shards = 1; shards <= MOST; shards++) {
        layout given;
        lay_out(&given, 4, 7);
        trial_order order = order_trials(&given.experiment, given.seeds, shards);
        size_t sizes[MOST] = {0};
        for (size_t i = 0; i < order.count; i++) {
            sizes[order.items[i].shard]++;
            if (order.items[i].seed < 7 - (7 % shards)) {
                assert_int_equal(order.items[i].shard, order.items[i].seed % shards);
            }
        }
        for (size_t i = 0; i < shards; i++) {
            assert_in_range(sizes[i], 28 / shards, (28 + shards - 1) / shards);
        }
        free(order.items);
    }
}

static void a_training_is_shared_on_equal_seeds_only(void **state) {
    (void)state;
    layout given;
    lay_out(&given, 4, 1);
    given.settings[2].training = given.settings[3].training = 0;
    given.seeds[3] = (seed_list){given.numbers + 5, 2};
    trial_order order = order_trials(&given.experiment, given.seeds, 1);
    const ordered_trial expected[] = {{0, 0}, {2, 0, .joins = true}, {3, 5}, {1, 0}, {3, 6}};
    assert_int_equal(order.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(order.items[i].setting, expected[i].setting);
        assert_int_equal(order.items[i].seed, expected[i].seed);
        assert_int_equal(order.items[i].joins, expected[i].joins);
    }
    free(order.items);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_setting_takes_every_place_and_drift_cancels),
        cmocka_unit_test(shards_are_even_and_keep_seeds_whole),
        cmocka_unit_test(a_training_is_shared_on_equal_seeds_only),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
