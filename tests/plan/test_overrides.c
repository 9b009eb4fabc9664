/* Which value wins, and what a configuration holds. */
#include "plan/fixture.h"
#include "plan/recipe.h"

static void a_configuration_has_every_default_and_its_type(void **state) {
    (void)state;
    plan *made = plan_of("[dataset]\nname = digits\n[model]\nname = line\n"
                         "[train]\nsteps = 1e3\nbatch_size = 10\n"
                         "[optimizer.head]\nname = plain\nlr = 1\nschedule.warmup = 2epoch\n"
                         "[trick.flip]\n[trick.slow]\nenabled = off\nevery = 2\n");
    expect_names(made, "baseline");
    expect_json(made->settings[0].config,
                "{'dataset.name': 'digits', 'dataset.train_limit': 0, 'dataset.test_limit': 0, "
                "'dataset.validation': 0, 'dataset.file': '', 'model.name': 'line', "
                "'train.steps': 1000, 'train.batch_size': 10, "
                "'train.last_batch': 'drop', 'train.whole_epochs': false, 'train.workers': 1, "
                "'optimizer.head.name': 'plain', "
                "'optimizer.head.lr': 1.0, 'optimizer.head.schedule': 'constant', "
                "'optimizer.head.freeze_after': 'never', 'optimizer.head.momentum': 0.9, "
                "'optimizer.head.schedule.warmup': '2 epochs', "
                "'optimizer.head.schedule.start': 0.0, 'optimizer.head.schedule.floor': 0.0, "
                "'optimizer.head.schedule.until': '100%', 'trick.flip.enabled': true, "
                "'trick.flip.mode': 'alternating', 'trick.slow.enabled': false}");
    expect_seeds(&made->seeds, "0..4");
    plan_free(made);
}

static void later_layers_win_and_designs_are_not_inherited(void **state) {
    (void)state;
    plan *made = plan_with(
        ON_BASE "[dataset]\ntest_limit = 1\ntrain_limit = 110\nvalidation = 1\n"
                "[setting.s]\ndataset.train_limit = 130\ndataset.validation = 3\n"
                "[sweep]\ndataset.validation = 4\n",
        "dataset.test_limit=9|dataset.test_limit=2|dataset.train_limit=120|dataset.validation=2");
    expect_names(made, "baseline dataset.validation=4|s dataset.validation=4");
    expect_key(&made->settings[0], "train.batch_size", "100");
    expect_key(&made->settings[0], "dataset.train_limit", "120");
    expect_key(&made->settings[1], "dataset.test_limit", "2");
    expect_key(&made->settings[1], "dataset.train_limit", "130");
    expect_key(&made->settings[1], "dataset.validation", "4");
    expect_seeds(&made->seeds, "0..2");
    expect_seeds(&made->fresh_seeds, "");
    plan_free(made);
}

static void steps_and_epochs_replace_each_other(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[train]\nsteps = 7\n[setting.s]\ntrain.epochs = 0.5\n");
    expect_key(&made->settings[0], "train.epochs", NULL);
    expect_key(&made->settings[0], "train.steps", "7");
    expect_key(&made->settings[1], "train.epochs", "0.5");
    expect_key(&made->settings[1], "train.steps", NULL);
    plan_free(made);
}

static void a_swapped_plugin_drops_only_the_options_that_it_lacks(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[setting.optimizer]\noptimizer.body.name = plain\n"
                                 "[setting.schedule]\noptimizer.body.schedule = constant\n"
                                 "[setting.model]\nmodel.name = line\n");
    expect_key(setting_named(made, "optimizer"), "optimizer.body.rounds", NULL);
    expect_key(setting_named(made, "optimizer"), "optimizer.body.momentum", "0.7");
    expect_key(setting_named(made, "schedule"), "optimizer.body.schedule.top", NULL);
    expect_key(setting_named(made, "model"), "model.widths", NULL);
    expect_key(setting_named(made, "model"), "optimizer.body.lr", NULL);
    plan_free(made);
    expect_refusal(ON_BASE "[setting.s]\noptimizer.body.name = plain\noptimizer.body.rounds = 3\n",
                   "", "a.ini:5: unknown key 'optimizer.body.rounds'");
    expect_refusal(ON_BASE "[optimizer.body]\nronds = 3\n", "optimizer.body.name=plain",
                   "a.ini:4: unknown key 'optimizer.body.ronds'");
}

static void an_option_turns_a_trick_on(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[trick.smooth]\nenabled = no\n"
                                 "[setting.back]\ntrick.smooth.amount = 0.3\n"
                                 "[setting.short]\ntrick.smooth = on\ntrick.flip.mode = random\n");
    expect_key(&made->settings[0], "trick.smooth.amount", NULL);
    expect_json(made->settings[1].changes,
                "{'trick.smooth.amount': 0.3, 'trick.smooth.enabled': true}");
    expect_json(made->settings[2].changes,
                "{'trick.smooth.enabled': true, 'trick.flip.mode': 'random'}");
    expect_key(&made->settings[2], "trick.smooth.amount", "0.1");
    plan_free(made);
}

static void a_trick_that_is_off_leaves_no_trace_in_the_definition(void **state) {
    (void)state;
    plan *silent = plan_of(ON_BASE);
    plan *spoken = plan_of(ON_BASE "[trick.slow]\nenabled = false\nevery = 9\n");
    assert_true(json_equal(silent->settings[0].definition, spoken->settings[0].definition));
    plan_free(spoken);
    plan_free(silent);
}

static void a_setting_can_stand_on_another_recipe(void **state) {
    (void)state;
    write_file("other/recipe.ini", "[experiment]\nextends = ../base.ini\nseeds = 9\n"
                                   "[dataset]\nfile = rows.bin\n[train]\nbatch_size = 7\n"
                                   "[optimizer.body]\nname = plain\n[trick.flip]\nenabled = no\n");
    plan *made = plan_with(ON_BASE "[dataset]\ntest_limit = 5\n[optimizer.body]\nrounds = 7\n"
                                   "[setting.other]\nextends = other/recipe.ini\n",
                           "train.epochs=1");
    const plan_setting *other = setting_named(made, "other");
    expect_key(other, "dataset.test_limit", "5");
    expect_key(other, "train.epochs", "1");
    expect_key(other, "optimizer.body.rounds", NULL);
    expect_seeds(&other->seeds, "0..2");
    char *changes = string_printf("{'dataset.file': '%s/other/rows.bin', 'train.batch_size': 7, "
                                  "'optimizer.body.name': 'plain', 'trick.flip.enabled': false}",
                                  made->folder);
    expect_json(other->changes, changes);
    free(changes);
    plan_free(made);
}

static void a_file_without_a_parent_is_replaced_whole(void **state) {
    (void)state;
    plan *made = plan_of(COMMAND "[setting.built-in]\nextends = base.ini\n");
    assert_non_null(made->settings[0].command);
    assert_null(made->settings[1].command);
    expect_key(&made->settings[1], "train.epochs", "8");
    plan_free(made);
}

static void seeds_are_a_count_a_range_or_a_list(void **state) {
    (void)state;
    static const char *const forms[][2] = {
        {"7", "0..6"},
        {"7..7", "7..7"},
        {"301 .. 306", "301..306"},
        {"5, 1,2 9..10", "5, 1..2, 9..10"},
        {"\"3, 8\"", "3, 8"},
        {"9223372036854775806..9223372036854775807", "9223372036854775806..9223372036854775807"},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        seed_list seeds = {0};
        ablate_error error;
        assert_int_equal(seeds_parse_flag(&seeds, forms[i][0], &error), ABLATE_OK);
        expect_seeds(&seeds, forms[i][1]);
        seed_list_free(&seeds);
    }
}

static void the_recipe_is_a_typed_view(void **state) {
    (void)state;
    plan *made = plan_of(ON_BASE "[optimizer.head]\nschedule.warmup = 23 %\nschedule.floor = 0.07\n"
                                 "freeze_after = 1.1 epochs\nschedule.until = 400 steps\n");
    registry *plugins = fixture_plugins();
    recipe typed;
    ablate_error error;
    assert_int_equal(recipe_read(&typed, plugins, made->settings[0].config, &error), ABLATE_OK);
    assert_int_equal(ablate_duration_steps(typed.length, 25, 0), 200);
    const recipe_group *head = &typed.groups[1];
    assert_string_equal(head->schedule.prefix, "optimizer.head.schedule.");
    assert_true(head->lr == 0.5 && head->floor == 0.07);
    assert_int_equal(ablate_duration_steps(head->warmup, 48, 476), 109);
    assert_int_equal(ablate_duration_steps(head->freeze_after, 50, 476), 55);
    assert_int_equal(ablate_duration_steps(head->until, 48, 476), 400);
    assert_int_equal(ablate_duration_steps(typed.groups[0].freeze_after, 48, 476), INT64_MAX);
    assert_int_equal(typed.trick_count, 3);
    assert_string_equal(typed.tricks[0].prefix, "trick.smooth.");
    assert_string_equal(typed.tricks[1].prefix, "trick.flip.");
    recipe_free(&typed);
    registry_close(plugins);
    plan_free(made);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(a_configuration_has_every_default_and_its_type),
        PLAN_TEST(later_layers_win_and_designs_are_not_inherited),
        PLAN_TEST(steps_and_epochs_replace_each_other),
        PLAN_TEST(a_swapped_plugin_drops_only_the_options_that_it_lacks),
        PLAN_TEST(an_option_turns_a_trick_on),
        PLAN_TEST(a_trick_that_is_off_leaves_no_trace_in_the_definition),
        PLAN_TEST(a_setting_can_stand_on_another_recipe),
        PLAN_TEST(a_file_without_a_parent_is_replaced_whole),
        cmocka_unit_test(seeds_are_a_count_a_range_or_a_list),
        PLAN_TEST(the_recipe_is_a_typed_view),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
