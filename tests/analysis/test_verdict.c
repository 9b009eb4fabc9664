/* Speed-ups, workloads, the winner, and tables for a paper. */
#include "analysis/rig.h"
#include "base/members.h"
#include "base/memory.h"
#include "render/figures.h"

#include <ablate/random.h>
#include <string.h>

#define ARMS                                                                                       \
    RIG_COMMAND "[experiment]\nmetric = loss\nseeds = 3\n"                                         \
                "[setting.fast]\ncommand.a = false\nlabel = Fast & good\n"                         \
                "[setting.slow]\ncommand.b = false\n"
#define LENGTHS "[sweep]\ncommand.steps = 100, 200, 400, 800\n"
#define RETUNED "command.lr = 1, 2\n[select]\nretune = true\nby = loss\nconfirm = 10..12\n"
#define WORKLOADS                                                                                  \
    "[workload.text]\ncommand.c = true\n[workload.images]\nlabel = CIFAR-10\ncommand.c = false\n"  \
    "experiment.metric = accuracy\n"

/* The loss is linear in the logarithm of the length. `fast` needs half the steps, or on images a
 * third, and each takes 1.5 times as long. Short runs want a rate of 2, and long ones 1. */
static void add_trials(rig *run, const plan_setting *setting, uint64_t first_seed) {
    const bool fast = string_equal(setting->arm, "fast");
    const double steps = json_number_value(plan_value(setting, "command.steps"));
    const double rate = json_number_value(plan_value(setting, "command.lr"));
    const double pace = fast ? 2 + (double)setting->workload : 1;
    const double loss = 12 - log2(steps * pace) + string_equal(setting->arm, "slow") +
                        (run->design->retune && rate != 1 + (steps < 300));
    for (uint64_t seed = first_seed; seed < first_seed + 3; seed++) {
        const double noise = 0.01 * ((double)(seed - first_seed) - 1) * (fast ? -1 : 1);
        rig_add_trial(run, (trial_record){.setting = setting->name, .seed = seed},
                      (trial_metric[]){{"loss", loss + noise},
                                       {"accuracy", 100 - loss - noise},
                                       {"train_s", steps * (fast ? 0.015 : 0.01)},
                                       {fast ? GENERAL_OPS : NULL, 2},
                                       {0}});
    }
}

static rig run_all(const char *experiment) {
    rig run = rig_open(experiment);
    const plan *design = rig_design(&run);
    for (size_t i = 0; i < design->setting_count; i++) {
        add_trials(&run, &design->settings[i], 0);
    }
    bool *chosen = memory_new(design->setting_count, sizeof *chosen);
    decide_finalists(chosen, design, run.store);
    for (size_t i = 0; i < design->setting_count; i++) {
        if (chosen[i]) {
            add_trials(&run, &design->settings[i], 10);
        }
    }
    free(chosen);
    return run;
}

static void a_speedup_is_in_steps_and_in_seconds(void **state) {
    (void)state;
    const char *const experiments[] = {ARMS LENGTHS, ARMS LENGTHS RETUNED};
    for (size_t i = 0; i < 2; i++) {
        rig run = run_all(experiments[i]);
        const json_t *rows = rig_data(&run, "speedup");
        const json_t *fast = json_array_get(rows, 1);
        assert_string_equal(member_text(fast, "arm"), "fast");
        assert_near(number_in(fast, "length"), 400, 1e-3);
        assert_near(number_in(fast, "seconds"), 6, 1e-3);
        assert_near(number_in(fast, "ratio"), 2, 1e-5);
        assert_near(number_in(fast, "seconds_ratio"), 8.0 / 6, 1e-5);
        /* The paired differences have an SD of 0.02, and t is 4.303. */
        assert_near(log2(number_in(fast, "ci_high") / 2), 4.303 * 0.02 / sqrt(3), 0.004);
        assert_near(number_in(json_array_get(rows, 0), "ratio"), 1, 0);
        assert_undefined(json_array_get(rows, 2), "ratio");
        assert_contains(rig_text(&run), "slow         > 800   < 1.00\u00d7");
        assert_contains(run.printed, "6.00\u2020");
        assert_true(!strstr(run.printed, "own best point, measured on fresh seeds") == !i);

        const double target = 12 - log2(300);
        json_t *data =
            json_loads(rig_print(&run, (print_request){GRID_JSON, .target = &target}), 0, NULL);
        rows = json_object_get(data, "speedup");
        assert_near(number_in(json_array_get(rows, 0), "length"), 300, 1e-3);
        assert_near(number_in(json_array_get(rows, 2), "ratio"), 0.5, 1e-5);
        json_decref(data);
        rig_close(&run);
    }
}

static void each_workload_has_its_own_metric_and_best(void **state) {
    (void)state;
    rig run = run_all(ARMS LENGTHS RETUNED WORKLOADS);
    const json_t *cells = rig_data(&run, "workloads");
    assert_int_equal(json_array_size(cells), 6);
    for (size_t i = 0; i < 6; i++) {
        const json_t *cell = json_array_get(cells, i);
        assert_string_equal(member_text(cell, "metric"), i < 3 ? "loss" : "accuracy");
        assert_int_equal(flag_in(cell, "best"), i % 3 == 1);
        assert_true(flag_in(cell, "fresh"));
    }
    assert_near(number_in(json_array_get(cells, 4), "mean"), 88 + log2(2400), 1e-9);
    assert_near(number_in(json_array_get(cells, 4), "speedup_geomean"), sqrt(6), 1e-5);
    assert_undefined(json_array_get(cells, 2), "speedup_geomean");
    assert_int_equal(json_array_size(json_object_get(run.data, "rows")), 48);
    assert_contains(rig_text(&run), "study on CIFAR-10: accuracy, higher is better");
    assert_contains(run.printed,
                    "Fast & good  1.356 \u00b1 0.010*  99.229 \u00b1 0.010*     2.45\u00d7");
    rig_close(&run);
}

static void arms_with_spaces_of_their_own_meet_at_their_best(void **state) {
    (void)state;
    rig run = run_all(ARMS "sweep.command.steps = 300, 600\n" LENGTHS);
    assert_contains(rig_text(&run), "Each arm at its best point: loss");
    const json_t *slow = json_array_get(rig_data(&run, "workloads"), 2);
    assert_string_equal(member_text(slow, "point"), "slow command.steps=600");
    assert_near(number_in(slow, "diff"), 1 + log2(800.0 / 600), 1e-9);
    rig_close(&run);
}

static void a_pick_on_the_test_data_is_said(void **state) {
    (void)state;
    write_file("a.csv", "setting,accuracy,val_accuracy\na,90,91\nb,91,90\n");
    process ran = run_ablate("table", "a.csv");
    assert_contains(ran.out, "picked by accuracy, on the test data");
    process_free(&ran);
    ran = run_ablate("table", "a.csv", "--metric", "val_accuracy");
    assert_lacks(ran.out, "test data");
    process_free(&ran);

    write_file("a.ini", "[experiment]\nextends = recipes/mlp.ini\n[sweep]\ntrain.epochs = 1, 2\n"
                        "[select]\nconfirm = 2\n");
    ran = run_ablate("check", "a.ini");
    assert_contains(ran.err, "give 'by = val_accuracy'");
    process_free(&ran);
}

static void retuning_on_one_fresh_seed_is_warned_of(void **state) {
    (void)state;
    write_file("a.ini", "[experiment]\nextends = recipes/mlp.ini\nseeds = 1\n[dataset]\n"
                        "validation = 100\n[setting.sgd]\noptimizer.*.name = sgd\n[sweep]\n"
                        "optimizer.*.lr = 0.01, 0.1\n[select]\nretune = true\n");
    process ran = run_ablate("check", "a.ini");
    assert_contains(ran.err, "a.ini:11: the winners get one fresh seed");
    process_free(&ran);
    ran = run_ablate("check", "a.ini", "--seeds", "2");
    assert_status(ran, 0);
    assert_lacks(ran.err, "fresh seed");
    process_free(&ran);
}

static void the_best_is_never_picked_across_data_sets(void **state) {
    (void)state;
    write_file("a.csv", "optimizer,dataset,seed,acc\nsgd,easy,0,99\nsgd,easy,1,99.1\n"
                        "adam,easy,0,98\nadam,easy,1,98.2\nsgd,hard,0,50\nsgd,hard,1,51\n"
                        "adam,hard,0,70\nadam,hard,1,72\n");
    process ran = run_ablate("table", "a.csv", "--by", "optimizer,dataset", "--format", "json");
    json_t *data = json_loads(ran.out, 0, NULL);
    const json_t *rows = json_object_get(data, "rows");
    assert_true(flag_in(row_named(rows, "optimizer=sgd dataset=easy"), "best"));
    assert_true(flag_in(row_named(rows, "optimizer=adam dataset=hard"), "best"));
    const json_t *last = json_array_get(json_object_get(data, "workloads"), 3);
    assert_string_equal(member_text(last, "setting"), "optimizer=adam");
    assert_string_equal(member_text(last, "workload"), "hard");
    assert_true(flag_in(last, "best"));
    json_decref(data);
    process_free(&ran);
}

static void the_best_wins_on_the_seeds_that_are_shared(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[experiment]\nseeds = 3\n[sweep]\ncommand.lr = 1, 2\n"
                                   "[select]\nconfirm = 10..11\n");
    (void)json_object_set_new(run.stored, "extra_seeds", json_pack("[i]", 3));
    rig_add(&run, "command.lr=1", 0, 80, 81, 82, 90);
    rig_add(&run, "command.lr=2", 0, 81, 82.1, 82.9);
    assert_true(flag_in(row_named(rig_data(&run, "rows"), "command.lr=2"), "best"));
    bool chosen[2];
    decide_finalists(chosen, rig_design(&run), run.store);
    assert_true(!chosen[0] && chosen[1]);
    rig_close(&run);
}

static void a_name_tells_which_way_is_better(void **state) {
    (void)state;
    const char *const lower[] = {"valLoss",
                                 "MSELoss",
                                 "top1Err",
                                 "val_loss2",
                                 "1-accuracy",
                                 "accuracy_drop",
                                 "neg_log_likelihood",
                                 "trainTime"};
    const char *const higher[] = {
        "neg_mean_squared_error", "negLoss", "-loss", "testAccuracy", "mAP", "BLEU4", "acc1", "F1",
        "error_reduction"};
    for (size_t i = 0; i < COUNT_OF(lower); i++) {
        assert_int_equal(metric_goal_of_name(lower[i]), GOAL_MIN);
    }
    for (size_t i = 0; i < COUNT_OF(higher); i++) {
        assert_int_equal(metric_goal_of_name(higher[i]), GOAL_MAX);
    }
    assert_int_equal(metric_goal_of_name("glossary"), GOAL_UNKNOWN);
    write_file("a.csv", "setting,neg_log_loss\na,-1\nb,-2\n");
    process ran = run_ablate("table", "a.csv");
    assert_contains(ran.out, "Higher is taken to be better for neg_log_loss");
    process_free(&ran);
}

static void equal_settings_are_rarely_told_from_their_best(void **state) {
    (void)state;
    enum { TABLES = 600, SETTINGS = 20, SEEDS = 5 };
    rig run = rig_open(RIG_COMMAND "[experiment]\nseeds = 5\n[sweep]\ncommand.lr = 1..20\n");
    const plan *design = rig_design(&run);
    for (size_t i = 0; i < SETTINGS; i++) {
        rig_add(&run, design->settings[i].name, 0, 0, 0, 0, 0, 0);
    }
    results *subject = results_new(design, run.store);
    size_t claims = 0;
    for (uint64_t table = 0; table < TABLES; table++) {
        for (size_t i = 0; i < (size_t)SETTINGS * SEEDS; i++) {
            ((trial_metric *)records_at(run.store, i)->metrics)->value =
                ablate_random_normal(ablate_random_key(table, "equal"), i);
        }
        comparisons found = comparisons_new(subject, (metric){"accuracy"}, NAN);
        bool claim = false;
        for (size_t i = 0; i < SETTINGS; i++) {
            const comparison_row *row = &found.main.rows[i];
            claim |= comparison_resolved(&row->comparison) || !(row->rank.best || row->rank.tie);
        }
        claims += claim;
        comparisons_free(&found);
    }
    assert_in_range(claims, TABLES * 2 / 100, TABLES * 65 / 1000);
    results_free(subject);
    rig_close(&run);
}

static void a_collapsed_seed_is_flagged(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[experiment]\nmetric = accuracy\nseeds = 5\ntarget = 93\n"
                                   "[ablation]\noff = command.a\n");
    rig_add(&run, "baseline", 0, 94, 94.1, 93.9, 94.2, 93.8);
    rig_add(&run, "no-command.a", 0, 94, 94.2, 10, 94.1, 93.7);
    const json_t *rows = rig_data(&run, "rows");
    assert_near(number_in(row_named(rows, "baseline"), "outliers"), 0, 0);
    assert_near(number_in(row_named(rows, "no-command.a"), "outliers"), 1, 0);
    assert_contains(rig_text(&run), "no-command.a: seed 2 gave 10");
    assert_contains(run.printed,
                    "5 good seeds cannot exclude that up to 45% of all seeds collapse");
    rig_close(&run);
}

static void the_verdict_s_tables_flag_a_collapsed_seed(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[experiment]\nmetric = accuracy\nseeds = 5\n[ablation]\n"
                                   "off = command.a\n[sweep]\ncommand.steps = 100, 200\n");
    rig_add(&run, "baseline command.steps=100", 0, 92, 92.1, 91.9, 92.2, 91.8);
    rig_add(&run, "baseline command.steps=200", 0, 94, 94.1, 93.9, 94.2, 93.8);
    rig_add(&run, "no-command.a command.steps=100", 0, 93, 93.2, 10, 93.1, 92.7);
    rig_add(&run, "no-command.a command.steps=200", 0, 95, 95.2, 95, 95.1, 94.7);
    assert_contains(rig_text(&run), "no-command.a has 1 outlying trial");
    assert_lacks(run.printed, "baseline has");
    rig_close(&run);
}

/* The search's model, or a validation metric, may have picked a point without the best mean. */
static void an_export_s_speedup_is_of_the_confirmed_points(void **state) {
    (void)state;
    text csv = {0};
    text_add(&csv, "setting,seed,stage,accuracy\n");
    for (int i = 0; i < 4; i++) {
        const char *arm = i / 2 ? "fast" : "baseline";
        const int steps = 100 << (i % 2);
        const int accuracy = 80 + (2 * (i % 2)) + (i / 2);
        text_printf(&csv, "%s command.steps=%d command.lr=1,0,main,70\n", arm, steps);
        text_printf(&csv, "%s command.steps=%d command.lr=2,0,main,%d\n", arm, steps, accuracy + 9);
        text_printf(&csv, "%s command.steps=%d command.lr=1,10,fresh,%d\n", arm, steps, accuracy);
        text_printf(&csv, "%s command.steps=%d,10,fresh,60\n", arm, steps);
    }
    write_file("a.csv", csv.data);
    text_free(&csv);
    process ran = run_ablate("table", "a.csv", "--part", "speedup");
    assert_contains(ran.out, "\u2265 82");
    assert_contains(ran.out, "measured on fresh seeds");
    process_free(&ran);
}

static void a_general_kernel_marks_the_time_and_is_no_result(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[experiment]\nseeds = 2\n[ablation]\noff = command.a\n");
    for (uint64_t i = 0; i < 4; i++) {
        rig_add_trial(&run, (trial_record){i / 2 ? "no-command.a" : "baseline", .seed = i % 2},
                      (trial_metric[]){{GENERAL_OPS, i < 2 ? 0 : 3 + (double)i},
                                       {"gain", (double)(i % 2)},
                                       {"train_s", 2},
                                       {0}});
    }
    const json_t *rows = rig_data(&run, "rows");
    assert_string_equal(member_text(run.data, "metric"), "gain");
    assert_false(flag_in(row_named(rows, "baseline"), "general_kernel"));
    assert_true(flag_in(row_named(rows, "no-command.a"), "general_kernel"));
    assert_true(flag_in(row_named(rows, "no-command.a"), "identical"));
    assert_contains(rig_text(&run), "2.00\u2020  identical");
    assert_contains(run.printed,
                    "rather than the trick's own cost; 'ablate bench FILE' shows which");
    rig_close(&run);
}

static void columns_are_chosen_and_ordered(void **state) {
    (void)state;
    rig run = run_all(ARMS);
    print_request request = {
        GRID_CSV, .columns = string_split("time,accuracy:diff,mean_sd,n,command.a", ",")};
    assert_contains(rig_print(&run, request),
                    "setting,train_s,accuracy diff,loss mean \u00b1 sd,n,command.a\n");
    assert_contains(run.printed, "slow,1,-1,6.3561 \u00b1 0.0100,3,true\n");
    strings_free(&request.columns);

    request = (print_request){.columns = string_split("acuracy", ",")};
    results *subject = results_new(rig_design(&run), run.store);
    ablate_error error;
    assert_int_equal(print_check_request(subject, &request, &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "did you mean 'accuracy'?");
    strings_free(&request.columns);
    results_free(subject);
    rig_close(&run);
}

/* TeX reports a table that is wider than the column. */
static void a_paper_s_tables_fit_one_column(void **state) {
    (void)state;
    text document = {0};
    text_add(&document, "\\documentclass[twocolumn]{article}\\usepackage{booktabs}\n"
                        "\\textwidth=448pt\\columnsep=10pt\\begin{document}\n");
    const char *const experiments[] = {ARMS, ARMS LENGTHS RETUNED, ARMS LENGTHS RETUNED WORKLOADS,
                                       ARMS LENGTHS "command.lr = 0.000125\n"};
    for (size_t i = 0; i < 2 * COUNT_OF(experiments); i++) {
        rig run = run_all(experiments[i / 2]);
        print_request request = {
            GRID_LATEX, .rows = 2, .paper = true,
            .columns = string_split(i % 2 ? "n,loss,accuracy,diff,se,interval,p,time" : "", ",")};
        assert_contains(rig_print(&run, request), "\\label{tab:study");
        assert_contains(run.printed, "\\caption{");
        assert_lacks(run.printed, "resizebox");
        text_printf(&document, "%s\\clearpage\n", run.printed);
        strings_free(&request.columns);
        rig_close(&run);
    }
    text_add(&document, "\\end{document}\n");
    assert_contains(document.data,
                    "chosen on other seeds. $\\Delta$: the difference from baseline. ");
    assert_contains(document.data, "Fast \\& good & 4.356 $\\pm$ 0.010 & $-$1.000 & ");
    write_file("paper.tex", document.data);
    text_free(&document);
    process typeset =
        process_run((const char *[]){"pdflatex", "-interaction=nonstopmode", "paper.tex", NULL});
    if (typeset.status == 127) {
        print_message("not typeset, since there is no pdflatex\n");
    } else {
        assert_status(typeset, 0);
        for (const char *at = typeset.out; (at = strstr(at, "Overfull \\hbox")); at++) {
            assert_non_null(
                memmem(at, strcspn(at, "\n") + 8, "\n[]\\OT1", 7)); /* a caption's line */
        }
    }
    process_free(&typeset);
}

static const figure *figure_named(const figures *drawn, figure_topic topic, const char *name) {
    for (size_t i = 0; i < drawn->of[topic].count; i++) {
        if (string_equal(drawn->of[topic].items[i].name, name)) {
            return &drawn->of[topic].items[i];
        }
    }
    fail_msg("there is no figure '%s'", name);
    return NULL;
}

static void the_report_draws_the_verdict(void **state) {
    (void)state;
    rig run = run_all(ARMS LENGTHS "samples = 4\nsearch = sobol\ncommand.lr = 1..9\n[select]\n"
                                   "retune = true\nby = loss\nconfirm = 10..12\n" WORKLOADS);
    results *subject = results_new(rig_design(&run), run.store);
    report shown = report_new(subject, &(print_request){0});
    figures drawn = figures_draw(&shown, (const char *[]){NULL});
    assert_contains(figure_named(&drawn, TOPIC_WORKLOADS, "workloads")->body.data, ">CIFAR-10<");
    assert_contains(figure_named(&drawn, TOPIC_SPEEDUP, "speedup")->body.data,
                    ">Fast &#38; good: ");
    assert_contains(figure_named(&drawn, TOPIC_SWEEP, "search.2")->title, "(study on CIFAR-10)");
    figures_free(&drawn);
    report_free(&shown);
    results_free(subject);
    rig_close(&run);
}

static void outliers_and_crowds_do_not_spoil_a_figure(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "[ablation]\noff = command.a\n");
    for (uint64_t seed = 0; seed < 30000; seed++) {
        rig_add(&run, "baseline", seed, seed == 7 ? 10 : 94 + ((double)(seed % 10) / 10));
    }
    results *subject = results_new(rig_design(&run), run.store);
    report shown = report_new(subject, &(print_request){0});
    figures drawn = figures_draw(&shown, (const char *[]){NULL});
    const figure *seeds = figure_named(&drawn, TOPIC_SEEDS, "seeds");
    assert_contains(seeds->body.data, ">94.4<");
    assert_contains(seeds->caption, "triangles");
    assert_true(seeds->body.length < 700000);
    figures_free(&drawn);
    report_free(&shown);
    results_free(subject);
    rig_close(&run);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_speedup_is_in_steps_and_in_seconds),
        scratch_test(each_workload_has_its_own_metric_and_best),
        scratch_test(arms_with_spaces_of_their_own_meet_at_their_best),
        scratch_test(a_pick_on_the_test_data_is_said),
        scratch_test(retuning_on_one_fresh_seed_is_warned_of),
        scratch_test(the_best_is_never_picked_across_data_sets),
        scratch_test(the_best_wins_on_the_seeds_that_are_shared),
        scratch_test(a_name_tells_which_way_is_better),
        scratch_test(equal_settings_are_rarely_told_from_their_best),
        scratch_test(a_collapsed_seed_is_flagged),
        scratch_test(the_verdict_s_tables_flag_a_collapsed_seed),
        scratch_test(an_export_s_speedup_is_of_the_confirmed_points),
        scratch_test(a_general_kernel_marks_the_time_and_is_no_result),
        scratch_test(columns_are_chosen_and_ordered),
        scratch_test(a_paper_s_tables_fit_one_column),
        scratch_test(the_report_draws_the_verdict),
        scratch_test(outliers_and_crowds_do_not_spoil_a_figure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
