/* What [ablation], [sweep] and [select] expand to. */
#include "plan/fixture.h"

#include <math.h>

static void leave_one_out_toggles_each_factor_alone(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[ablation]\noff = views, smooth, model.bias\non = slow\n"
                                 "[setting.Random Flip]\ntrick.flip.mode = random\n");
    expect_names(made, "baseline|no-views|no-smooth|no-model.bias|with-slow|Random Flip");
    assert_int_equal(made->settings[0].versus, NO_SETTING);
    expect_json(made->settings[0].changes, "{}");
    expect_json(made->settings[3].changes, "{'model.bias': false}");
    expect_json(made->settings[4].changes, "{'trick.slow.enabled': true}");
    expect_key(&made->settings[4], "trick.slow.every", "5");
    for (size_t i = 1; i < made->setting_count; i++) {
        assert_string_equal(made->settings[made->settings[i].versus].name, "baseline");
        assert_int_equal(made->settings[i].training, i == 1 ? 0 : i);
    }
    assert_int_equal(made->warnings.count, 0);
    plan_free(made);
}

static void add_one_in_starts_from_a_bare_recipe(void **state) {
    (void)state;
    plan *made =
        plan_of(ON_BASE "[ablation]\ndesign = add-one-in\noff = flip, smooth\non = slow\n");
    expect_names(made, "bare|only-flip|only-smooth|only-slow|baseline");
    assert_string_equal(made->reference, "bare");
    const plan_setting *only = setting_named(made, "only-smooth");
    expect_key(only, "trick.flip.enabled", "false");
    expect_key(only, "trick.smooth.amount", "0.1");
    expect_key(only, "trick.views.enabled", "true");
    assert_string_equal(made->settings[setting_named(made, "baseline")->versus].name, "bare");
    plan *plain = plan_of(ON_BASE);
    assert_true(
        json_equal(setting_named(made, "baseline")->definition, plain->settings->definition));
    plan_free(plain);
    plan_free(made);
}

static void a_factorial_has_every_combination(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[ablation]\ndesign = factorial\noff = flip, views\non = slow\n");
    expect_names(made, "baseline|no-flip|no-views|with-slow|no-flip+no-views|no-flip+with-slow|"
                       "no-views+with-slow|no-flip+no-views+with-slow");
    assert_int_equal(made->settings[5].toggled.count, 2);
    assert_string_equal(made->settings[5].toggled.items[1], "slow");
    expect_json(made->settings[5].changes,
                "{'trick.flip.enabled': false, 'trick.slow.enabled': true}");
    assert_int_equal(made->settings[7].training, 5);
    plan_free(made);
}

static void a_sweep_alone_has_no_baseline(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[sweep]\nmodel.widths = 1 2, 3 4\ntrain.epochs = 4..6 step 2\n");
    expect_names(made, "model.widths=1 2 train.epochs=4|model.widths=1 2 train.epochs=6|"
                       "model.widths=3 4 train.epochs=4|model.widths=3 4 train.epochs=6");
    assert_int_equal(made->settings[3].versus, NO_SETTING);
    expect_json(made->settings[2].point, "[[3, 4], 4.0]");
    assert_null(made->reference);
    assert_false(made->axes[0].ordered);
    assert_true(made->axes[1].ordered);
    plan_free(made);
}

static void each_arm_is_compared_at_the_same_point(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[ablation]\noff = smooth\non = slow\n"
                                 "[sweep]\ntrick.smooth.amount = 0.1, 0.3\ntrick.slow.every = 2\n");
    const plan_setting *off =
        setting_named(made, "no-smooth trick.smooth.amount=0.3 trick.slow.every=2");
    assert_string_equal(made->settings[off->versus].name,
                        "baseline trick.smooth.amount=0.3 trick.slow.every=2");
    expect_key(off, "trick.smooth.enabled", "false");
    expect_key(&made->settings[0], "trick.slow.enabled", "false");
    expect_key(&made->settings[4], "trick.slow.every", "2");
    plan_free(made);
}

static void ranges_are_counted_in_integers(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"train.batch_size = 4..7", "[4, 5, 6, 7]"},
        {"train.batch_size = 9..4 step 2", "[9, 7, 5]"},
        {"train.batch_size = 256..2048 log 4", "[256, 512, 1024, 2048]"},
        {"train.batch_size = 1..10 log 3, 64", "[1, 3, 10, 64]"},
        {"train.batch_size = 64,128,256,", "[64, 128, 256]"},
        {"train.epochs = 0.1..0.7 step 0.2", "[0.1, 0.3, 0.5, 0.7]"},
        {"train.epochs = 1..2 linear 5", "[1.0, 1.25, 1.5, 1.75, 2.0]"},
        {"train.epochs = 1e-3..1e-1 LOG 5", "[0.001, 0.00316, 0.01, 0.0316, 0.1]"},
        {"optimizer.body.schedule.top = -0.3..0.1 step 0.1", "[-0.3, -0.2, -0.1, 0.0, 0.1]"},
        {"optimizer.body.lr = 0,0.5", "[0.0, 0.5]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *content = string_printf(ON_BASE "[sweep]\n%s\n", cases[i][0]);
        plan *made = plan_of(content);
        expect_json(made->axes[0].values, cases[i][1]);
        plan_free(made);
        free(content);
    }
    plan *made = plan_of(ON_BASE "[sweep]\noptimizer.body.lr = 0..1 step 0.01\n");
    assert_int_equal(made->setting_count, 101);
    for (size_t i = 0; i <= 100; i++) {
        assert_true(json_real_value(json_array_get(made->settings[i].point, 0)) == (double)i / 100);
    }
    plan_free(made);
}

static void keys_move_together(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[sweep]\noptimizer.body.lr & optimizer.head.lr = 1, 2\n"
                                 "train.batch_size & train.steps = 5 & 9, 10..20 step 10 & 2..1\n");
    assert_int_equal(made->setting_count, 6);
    assert_string_equal(made->settings[5].name, "optimizer.body.lr=2 optimizer.head.lr=2 "
                                                "train.batch_size=20 train.steps=1");
    expect_json(made->axes[1].values, "[[5, 9], [10, 2], [20, 1]]");
    expect_json(made->axes[1].labels, "['5 & 9', '10 & 2', '20 & 1']");
    plan_free(made);
}

#define SEARCH                                                                                     \
    ON_BASE "[sweep]\nsamples = 400\noptimizer.body.lr = 1e-4..1 log\ntrain.batch_size = 1..4\n"   \
            "optimizer.body.momentum = 0..1\ntrick.flip.mode = alternating, random\n"

static double share_below(const plan *made, const char *key, double bound) {
    size_t count = 0;
    for (size_t i = 0; i < made->setting_count; i++) {
        count += json_number_value(json_object_get(made->settings[i].config, key)) < bound;
    }
    return (double)count / (double)made->setting_count;
}

static void a_random_search_is_seeded_and_can_grow(void **state) {
    (void)state;
    plan *made = plan_of(SEARCH);
    assert_int_equal(made->setting_count, 400);
    assert_true(share_below(made, "optimizer.body.lr", 1e-4) == 0);
    assert_true(fabs(share_below(made, "optimizer.body.lr", 1e-2) - 0.5) < 0.08);
    assert_true(fabs(share_below(made, "optimizer.body.momentum", 0.25) - 0.25) < 0.08);
    assert_true(fabs(share_below(made, "train.batch_size", 4) - 0.75) < 0.08);
    assert_true(share_below(made, "train.batch_size", 5) == 1);
    plan *fewer = plan_with(SEARCH, "sweep.samples=3");
    plan *other = plan_with(SEARCH, "sweep.samples=3|sweep.sample_seed=1");
    for (size_t i = 0; i < 3; i++) {
        assert_string_equal(fewer->settings[i].name, made->settings[i].name);
        assert_string_not_equal(other->settings[i].name, made->settings[i].name);
    }
    plan_free(other);
    plan_free(fewer);
    plan_free(made);
}

static void retuning_adds_untuned_arms_and_fresh_seeds(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[dataset]\nvalidation = 10\n[ablation]\noff = flip\n"
                                 "[sweep]\ntrain.epochs = 1, 2\n[select]\nretune = yes\n");
    expect_names(made, "baseline train.epochs=1|baseline train.epochs=2|baseline|"
                       "no-flip train.epochs=1|no-flip train.epochs=2|no-flip");
    const plan_setting *untuned = setting_named(made, "no-flip");
    assert_true(untuned->untuned && !untuned->point && !untuned->seeds.count);
    assert_string_equal(made->settings[untuned->versus].name, "baseline");
    expect_key(untuned, "train.epochs", "8");
    expect_seeds(&made->fresh_seeds, "1000000..1000002");
    assert_string_equal(made->objective.by, "val_accuracy");
    plan_free(made);
}

static void no_seed_serves_two_stages(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "seeds = 999998, 5\ntarget_se = 0.02\nmax_seeds = 5\n"
                                 "[sweep]\ntrain.epochs = 1, 2\n[select]\nconfirm = 2\n");
    expect_seeds(&made->fresh_seeds, "1000000..1000001");
    expect_seeds(&made->extra_seeds, "999999, 1000002..1000003");
    plan_free(made);
    made = plan_of(ON_BASE "[setting.apart]\nseeds = 1000000..1000001\n[select]\nconfirm = 2\n");
    expect_seeds(&made->settings[1].seeds, "1000000..1000001");
    expect_seeds(&made->fresh_seeds, "1000002..1000003");
    plan_free(made);
}

/* Run folders keep this form for ever. */
static void the_json_form_is_stable(void **state) {
    (void)state;
    plan *made = plan_of("[experiment]\nseeds = 2\nmetric = Err\ngoal = min\ntarget = 3\n"
                         "[command]\nrun = t {seed} {n} {x}\nn = 1\nx = on\n"
                         "[ablation]\noff = command.x\n[sweep]\ncommand.n = 10\n"
                         "[select]\ncheapest = command.n\nrequire = Err <= 2.44\nmargin = 0.15\n"
                         "confirm = 7..8\n");
    json_t *whole = plan_to_json(made);
    assert_int_equal(json_object_del(whole, "path"), 0);
    assert_int_equal(json_array_remove(json_object_get(whole, "settings"), 0), 0);
    expect_json(
        whole,
        "{'plan_version': 1, 'name': 'a', 'seeds': [0, 1], 'extra_seeds': [], 'fresh_seeds': "
        "[7, 8], 'target_se': null, 'metric': 'Err', 'goal': 'min', 'target': 3.0, 'select': "
        "{'by': null, 'retune': false, 'rule': {'cheapest': 'command.n', 'margin': 0.15, 'metric': "
        "'Err', 'relation': '<=', 'bound': 2.44}}, 'design': 'leave-one-out', 'reference': "
        "'baseline', 'factors': [{'name': 'command.x', 'key': 'command.x', 'label': "
        "'no-command.x'}], 'sweep': {'random': false, 'axes': [{'name': 'command.n', 'keys': "
        "['command.n'], 'values': [10], 'labels': ['10'], 'ordered': true, 'log': false}]}, "
        "'settings': [{'name': 'no-command.x command.n=10', 'arm': 'no-command.x', 'config': "
        "{'command.run': 't {seed} {n} {x}', 'command.n': 10, 'command.x': false}, 'changes': "
        "{'command.x': false, 'command.n': 10}, 'versus': 'baseline command.n=10', 'toggled': "
        "['command.x'], 'untuned': false, 'point': [10], 'seeds': null}]}");
    json_decref(whole);
    plan_free(made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(leave_one_out_toggles_each_factor_alone),
        PLAN_TEST(add_one_in_starts_from_a_bare_recipe),
        PLAN_TEST(a_factorial_has_every_combination),
        PLAN_TEST(a_sweep_alone_has_no_baseline),
        PLAN_TEST(each_arm_is_compared_at_the_same_point),
        PLAN_TEST(ranges_are_counted_in_integers),
        PLAN_TEST(keys_move_together),
        PLAN_TEST(a_random_search_is_seeded_and_can_grow),
        PLAN_TEST(retuning_adds_untuned_arms_and_fresh_seeds),
        PLAN_TEST(no_seed_serves_two_stages),
        PLAN_TEST(the_json_form_is_stable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
