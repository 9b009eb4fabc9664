#include "run/order.h"

#include "base/memory.h"

/* The settings that can share a training. */
typedef struct family {
    size_t *settings;
    size_t count;
    size_t rounds;
} family;

static family *gather_families(const plan *experiment, const seed_list *seeds) {
    family *families = memory_new(experiment->setting_count, sizeof *families);
    for (size_t i = 0; i < experiment->setting_count; i++) {
        family *own = &families[experiment->settings[i].training];
        *ARRAY_PUSH(own->settings, own->count) = i;
        if (seeds[i].count > own->rounds) {
            own->rounds = seeds[i].count;
        }
    }
    return families;
}

/* Drops the families that have no seed for this round, and returns how many are left. */
static size_t keep_active(family *families, size_t count, size_t round) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (round < families[i].rounds) {
            families[kept++] = families[i];
        } else {
            free(families[i].settings);
        }
    }
    return kept;
}

static void add_family(trial_order *order, const family *members, const seed_list *seeds,
                       size_t round, size_t shard) {
    size_t first = order->count;
    for (size_t i = 0; i < members->count; i++) {
        size_t setting = members->settings[i];
        if (round >= seeds[setting].count) {
            continue;
        }
        uint64_t seed = seeds[setting].items[round];
        bool joins = order->count > first && order->items[order->count - 1].seed == seed;
        *ARRAY_PUSH(order->items, order->count) = (ordered_trial){setting, seed, shard, joins};
    }
}

trial_order order_trials(const plan *experiment, const seed_list *seeds, size_t shard_count) {
    AUTO_FREE family *families = gather_families(experiment, seeds);
    size_t rounds = 0;
    for (size_t i = 0; i < experiment->setting_count; i++) {
        if (families[i].rounds > rounds) {
            rounds = families[i].rounds;
        }
    }
    size_t whole_rounds = rounds - (rounds % shard_count);

    trial_order order = {0};
    size_t count = keep_active(families, experiment->setting_count, 0);
    size_t dealt = 0;
    for (size_t round = 0; count > 0; count = keep_active(families, count, ++round)) {
        size_t mirrored = round % 2;
        for (size_t position = 0; position < count; position++) {
            size_t turn = (round - mirrored + (mirrored ? count - 1 - position : position)) % count;
            size_t shard = (round < whole_rounds ? round : dealt++) % shard_count;
            add_family(&order, &families[turn], seeds, round, shard);
        }
    }
    return order;
}
