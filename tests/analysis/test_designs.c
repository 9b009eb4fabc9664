/* Factorials, selection rules, retuning, and what a run asks of the analysis. */
#include "analysis/rig.h"
#include "base/members.h"
#include "base/memory.h"

#define TWO_SEEDS RIG_COMMAND "[experiment]\nseeds = 2\nmetric = accuracy\n"

enum { FRESH = 100, MOST_SETTINGS = 8 };

/* The names of the marked settings must be `expected`, with "; " between them. */
static void assert_marked(const rig *run, const bool *marks, const char *expected) {
    const json_t *settings = json_object_get(run->stored, "settings");
    text names = {0};
    for (size_t i = 0; i < json_array_size(settings); i++) {
        if (marks[i]) {
            text_printf(&names, "%s%s", names.length ? "; " : "",
                        member_text(json_array_get(settings, i), "name"));
        }
    }
    assert_string_equal(text_string(&names), expected);
    text_free(&names);
}

static void assert_finalists(rig *run, const char *expected) {
    bool chosen[MOST_SETTINGS];
    decide_finalists(chosen, rig_design(run), run->store);
    assert_marked(run, chosen, expected);
}

static void a_factorial_recovers_effects_and_interactions(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "[ablation]\ndesign = factorial\noff = command.a, command.b\n"
                                 "[setting.outside]\ncommand.lr = 9\n");
    rig_add(&run, "baseline", 0, 10, 20, 30);
    rig_add(&run, "no-command.a", 0, 9, 19, NAN);
    rig_add(&run, "no-command.b", 0, 8, 18, 28);
    rig_add(&run, "no-command.a+no-command.b", 0, 4, 12, 0);
    rig_add(&run, "outside", 0, 99, 77, 55);
    const json_t *effects = rig_data(&run, "effects");
    assert_int_equal(json_array_size(effects), 3);
    assert_near(number_in(row_named(effects, "no-command.a"), "effect"), -3, 1e-12);
    assert_near(number_in(row_named(effects, "no-command.b"), "effect"), -4, 1e-12);
    const json_t *both = row_named(effects, "no-command.a \u00d7 no-command.b");
    assert_near(number_in(both, "n"), 2, 0);
    assert_near(number_in(both, "effect"), -4, 1e-12);
    assert_near(number_in(both, "se"), 1, 1e-12);
    assert_near(number_in(both, "ci_high"), -4 + 12.7062, 1e-4);
    assert_contains(rig_text(&run), "Main effects and interactions");
    rig_close(&run);
}

static void add_one_in_is_compared_with_the_bare_setting(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "[ablation]\ndesign = add-one-in\noff = command.a, command.b\n");
    rig_add(&run, "bare", 0, 10, 12);
    rig_add(&run, "only-command.a", 0, 11, 14);
    rig_add(&run, "only-command.b", 0, 15, 18);
    const json_t *rows = rig_data(&run, "rows");
    assert_string_equal(member_text(json_array_get(rows, 0), "setting"), "bare");
    assert_near(number_in(json_array_get(rows, 1), "diff"), 5.5, 1e-12);
    assert_near(number_in(json_array_get(rows, 2), "diff"), 1.5, 1e-12);
    rig_close(&run);
}

static void a_winner_is_confirmed_on_seeds_that_did_not_pick_it(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "[sweep]\ncommand.lr = 1, 2, 4\n[select]\nconfirm = 100..101\n");
    rig_add(&run, "command.lr=1", 0, 90, 91);
    rig_add(&run, "command.lr=2", 0, 92, 93);
    rig_add(&run, "command.lr=4", 0, 99, NAN);
    assert_finalists(&run, "command.lr=2");
    rig_add(&run, "command.lr=2", FRESH, 70, 71);
    assert_finalists(&run, "command.lr=2");
    assert_near(number_in(row_named(rig_data(&run, "rows"), "command.lr=2"), "mean"), 92.5, 0);
    assert_near(number_in(row_named(rig_data(&run, "fresh"), "command.lr=2"), "mean"), 70.5, 0);
    assert_contains(rig_text(&run), "On fresh seeds: accuracy");
    rig_close(&run);
}

static void add_validated(rig *run, const char *setting, double test, double validation) {
    for (uint64_t seed = 0; seed < 2; seed++) {
        rig_add_trial(run, (trial_record){setting, .seed = seed},
                      (trial_metric[]){{"accuracy", test}, {"val_loss", validation}, {0}});
    }
}

static void retuning_chooses_on_validation_data(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "[ablation]\noff = command.a\n[sweep]\ncommand.lr = 1, 4\n"
                                 "[select]\nretune = true\nby = val_loss\nconfirm = 100..101\n");
    add_validated(&run, "baseline command.lr=1", 90, 0.1);
    add_validated(&run, "baseline command.lr=4", 99, 0.2);
    add_validated(&run, "no-command.a command.lr=1", 99, 0.4);
    add_validated(&run, "no-command.a command.lr=4", 90, 0.3);
    assert_finalists(&run,
                     "baseline command.lr=1; baseline; no-command.a command.lr=4; no-command.a");

    rig_add(&run, "baseline command.lr=1", FRESH, 94, 95);
    rig_add(&run, "no-command.a command.lr=4", FRESH, 93, 93);
    rig_add(&run, "baseline", FRESH, 93, 94);
    rig_add(&run, "no-command.a", FRESH, 80, 82);
    assert_int_equal(json_array_size(rig_data(&run, "rows")), 4);
    const json_t *fresh = rig_data(&run, "fresh");
    assert_near(number_in(row_named(fresh, "no-command.a command.lr=4"), "diff"), -1.5, 1e-12);
    assert_near(number_in(row_named(fresh, "no-command.a"), "diff"), -12.5, 1e-12);
    assert_contains(rig_text(&run), "no-command.a  command.lr=4  2    93.00  -1.50  0.50");
    assert_contains(run.printed, "81.00  -12.50 \u00b1 0.50\n");
    rig_close(&run);
}

static void the_rule_picks_the_cheapest_within_the_margin(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "[sweep]\ncommand.steps = 400, 300, 200, 100\n[select]\n"
                                 "cheapest = command.steps\nrequire = accuracy >= 94\n"
                                 "margin = 0.15\nconfirm = 100..101\n");
    rig_add(&run, "command.steps=100", 0, 99, NAN);
    rig_add(&run, "command.steps=200", 0, 94.1, 94.1);
    assert_finalists(&run, "");
    assert_contains(rig_text(&run), "No setting meets the rule.");

    rig_add(&run, "command.steps=300", 0, 94.1, 94.2);
    rig_add(&run, "command.steps=400", 0, 95, 96);
    assert_finalists(&run, "command.steps=300");
    const json_t *candidates = rig_data(&run, "selection");
    for (size_t i = 0; i < 4; i++) {
        assert_int_equal(flag_in(json_array_get(candidates, i), "meets"), i >= 2);
        assert_int_equal(flag_in(json_array_get(candidates, i), "selected"), i == 2);
    }
    rig_add(&run, "command.steps=300", FRESH, 94.0, 94.1);
    assert_contains(rig_text(&run), "command.steps=300 does not meet the selection rule");
    rig_close(&run);
}

static void assert_imprecise(rig *run, size_t seed_count, const char *expected) {
    const plan *design = rig_design(run);
    for (size_t i = 0; i < design->setting_count; i++) {
        design->settings[i].seed_count = seed_count;
    }
    bool wanted[MOST_SETTINGS];
    decide_more_seeds(wanted, design, run->store,
                      seed_count == design->seeds.count + design->extra_seeds.count);
    assert_marked(run, wanted, expected);
}

static void seeds_are_wanted_until_each_difference_is_precise(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "target_se = 0.4\nmax_seeds = 12\n"
                                 "[ablation]\noff = command.a, command.b, command.c\n");
    rig_add(&run, "baseline", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12);
    rig_add(&run, "no-command.a", 0, 2, 3.01, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13);
    rig_add(&run, "no-command.b", 0, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13);
    rig_add(&run, "no-command.c", 0, NAN, NAN);
    assert_imprecise(&run, 1, "baseline; no-command.a; no-command.b");
    /* So few seeds may have a small SD by luck. */
    assert_imprecise(&run, 3, "baseline; no-command.a; no-command.b");
    assert_imprecise(&run, 5, "baseline; no-command.b");
    assert_imprecise(&run, 11, "baseline; no-command.b");
    assert_imprecise(&run, 12, "");
    rig_close(&run);
}

static void no_variance_is_no_precision(void **state) {
    (void)state;
    rig run = rig_open(TWO_SEEDS "target_se = 0.4\n[ablation]\noff = command.a\n");
    rig_add(&run, "baseline", 0, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99);
    rig_add(&run, "no-command.a", 0, 99, 99, 99, 99, 99, 99, 99, 99, 99, 99);
    assert_imprecise(&run, 10, "baseline; no-command.a");
    assert_false(flag_in(row_named(rig_data(&run, "rows"), "no-command.a"), "identical"));
    assert_contains(rig_text(&run), "no variance");
    rig_close(&run);

    run = rig_open(TWO_SEEDS "target_se = 0.4\n[ablation]\noff = command.a\n");
    rig_add(&run, "baseline", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
    rig_add(&run, "no-command.a", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
    assert_imprecise(&run, 9, "baseline; no-command.a");
    assert_imprecise(&run, 10, "");
    rig_close(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_factorial_recovers_effects_and_interactions),
        scratch_test(add_one_in_is_compared_with_the_bare_setting),
        scratch_test(a_winner_is_confirmed_on_seeds_that_did_not_pick_it),
        scratch_test(retuning_chooses_on_validation_data),
        scratch_test(the_rule_picks_the_cheapest_within_the_margin),
        scratch_test(seeds_are_wanted_until_each_difference_is_precise),
        scratch_test(no_variance_is_no_precision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
