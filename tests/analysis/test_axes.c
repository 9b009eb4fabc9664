/* What each value of an axis is worth, and how a wide random search is shown. */
#include "analysis/axis_effects.h"
#include "analysis/rig.h"
#include "base/members.h"
#include "base/memory.h"
#include "loader/option.h"

#include <ablate/random.h>
#include <string.h>

#define ONE_SEED RIG_COMMAND "[experiment]\nseeds = 1\n"

static double key_of(const json_t *setting, const char *key) {
    const json_t *value = json_object_get(json_object_get(setting, "config"), key);
    return json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
}

/* Accuracy gains 1 for each unit of lr and 0.5 from a, give or take 0.01. Time is as the steps.
 * `alter` may change the trial and its time. */
static rig rig_search(const char *experiment,
                      void (*alter)(trial_record *, double *, const json_t *, size_t)) {
    rig run = rig_open(experiment);
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(json_object_get(run.stored, "settings"), i, setting) {
        const double noise = ablate_random_uniform(ablate_random_key(0, "noise"), i) - 0.5;
        const double accuracy = 90 + key_of(setting, "command.lr") +
                                (0.5 * key_of(setting, "command.a")) + (0.02 * noise);
        trial_record trial = {.setting = member_text(setting, "name"), .device = "usual"};
        double seconds = key_of(setting, "command.steps") * (1 + (0.002 * noise));
        if (alter) {
            alter(&trial, &seconds, setting, i);
        }
        rig_add_trial(&run, trial,
                      (trial_metric[]){{"accuracy", accuracy}, {"train_s", seconds}, {0}});
    }
    return run;
}

static const json_t *row_of(const json_t *rows, const char *axis, const char *value) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        char *own = option_value_text(json_object_get(row, "value"));
        const bool found = string_equal(member_text(row, "axis"), axis) && string_equal(own, value);
        free(own);
        if (found) {
            return row;
        }
    }
    fail_msg("there is no row for %s = %s", axis, value);
    return NULL;
}

#define SEARCH                                                                                     \
    ONE_SEED "[sweep]\nsamples = 60\ncommand.lr = 3, 1, 3, 2\ncommand.a = true, false\n"           \
             "command.steps = 100, 150, 200\ncommand.b & command.c = true & false, false & 7, "    \
             "true & 7, false & false\n"

static void finds_the_worth_of_each_value(void **state) {
    (void)state;
    rig run = rig_search(SEARCH, NULL);
    const json_t *rows = rig_data(&run, "axes");
    assert_int_equal(json_array_size(rows), 3 + 2 + 3 + 4);
    assert_ptr_equal(json_array_get(rows, 0), row_of(rows, "command.lr", "3"));
    assert_undefined(json_array_get(rows, 0), "diff");
    const json_t *row = row_of(rows, "command.lr", "1");
    assert_near(number_in(row, "reference"), 3, 0);
    assert_near(number_in(row, "diff"), -2, 0.01);
    assert_true(number_in(row, "p") < number_in(row, "p_holm") && number_in(row, "p_holm") < 1e-9);
    assert_near(number_in(row_of(rows, "command.a", "false"), "diff"), -0.5, 0.01);
    assert_near(number_in(row_of(rows, "command.steps", "150"), "time_percent"), 50, 0.2);
    assert_near(number_in(row_of(rows, "command.b & command.c", "true & 7"), "diff"), 0, 0.01);

    assert_contains(rig_text(&run), "The model is additive");
    for (grid_format format = GRID_TEXT; format <= GRID_JSON; format++) {
        assert_contains(rig_print(&run, (print_request){format, PART_AXES}), "command.steps");
    }
    assert_lacks(rig_print(&run, (print_request){GRID_CSV}), "time_percent");
    rig_close(&run);
}

static void upset_times(trial_record *trial, double *seconds, const json_t *setting, size_t index) {
    const bool on = key_of(setting, "command.a") > 0;
    trial->shared = on && index % 3 == 0;
    trial->device = on && index % 3 == 1 ? "rare" : trial->device;
    *seconds *= (on && index % 3 < 2) || index == 5 || index == 11 ? 10 : 1;
}

static void times_ignore_shared_foreign_and_slow_trials(void **state) {
    (void)state;
    rig run = rig_search(SEARCH, upset_times);
    const json_t *rows = rig_data(&run, "axes");
    assert_near(number_in(row_of(rows, "command.a", "false"), "time_percent"), 0, 0.2);
    assert_near(number_in(row_of(rows, "command.steps", "200"), "time_percent"), 100, 0.4);
    rig_close(&run);
}

static void fail_the_first_value(trial_record *trial, double *seconds, const json_t *setting,
                                 size_t index) {
    (void)index;
    trial->status = key_of(setting, "command.lr") == 3 ? TRIAL_DIVERGED : TRIAL_OK;
    *seconds *= trial->status == TRIAL_OK ? 1 : 0.1;
}

static void failures_are_counted_where_they_fell(void **state) {
    (void)state;
    rig run = rig_search(SEARCH, fail_the_first_value);
    const json_t *rows = rig_data(&run, "axes");
    const json_t *row = row_of(rows, "command.lr", "3");
    assert_true(number_in(row, "n") == 0 && number_in(row, "failed") > 0);
    assert_undefined(row, "diff");
    assert_near(number_in(row_of(rows, "command.lr", "2"), "diff"), 1, 0.02);
    assert_contains(rig_text(&run), "The largest share is at command.lr = 3:");
    rig_close(&run);
}

static void an_interval_is_cut_at_its_quartiles(void **state) {
    (void)state;
    rig run = rig_search(ONE_SEED "[sweep]\nsamples = 40\ncommand.lr = 0.1..4.1\n", NULL);
    const json_t *rows = rig_data(&run, "axes");
    assert_int_equal(json_array_size(rows), 4);
    for (size_t i = 1; i < 4; i++) {
        assert_contains(member_text(json_array_get(rows, i), "value"), "..");
        assert_near(number_in(json_array_get(rows, i), "n"), 10, 1);
        assert_near(number_in(json_array_get(rows, i), "diff"), (double)i, 0.7);
    }
    rig_close(&run);
}

static void each_arm_of_a_grid_has_a_fit_on_request(void **state) {
    (void)state;
    rig run = rig_search(ONE_SEED "[ablation]\noff = command.a\n"
                                  "[sweep]\ncommand.lr = 2, 1\ncommand.steps = 1, 2, 3\n",
                         NULL);
    const json_t *rows = rig_data(&run, "axes");
    assert_int_equal(json_array_size(rows), 10);
    assert_string_equal(member_text(json_array_get(rows, 6), "arm"), "no-command.a");
    assert_near(number_in(json_array_get(rows, 6), "diff"), -1, 0.02);
    assert_lacks(rig_text(&run), "is worth");
    rig_close(&run);
}

/* Calibration */

enum { SIMULATIONS = 500, SEEDS = 3, ONE_IN = 10 };

/* No axis has an effect of its own. But the first two interact, which more seeds do not average
 * away; the third triples the noise; and each seed has its luck. */
static void simulate(results *subject, ablate_key key) {
    uint64_t draws = SEEDS;
    for (size_t i = 0; i < subject->setting_count; i++) {
        results_setting *setting = &subject->settings[i];
        setting->excluded = ablate_random_below(ablate_random_bits(key, draws++), 0, ONE_IN) != 0;
        const bool agree =
            json_equal(json_array_get(setting->point, 0), json_array_get(setting->point, 1));
        const double sd = json_number_value(json_array_get(setting->point, 2)) == 1 ? 0.3 : 0.1;
        for (size_t j = 0; j < SEEDS && !setting->excluded; j++) {
            ((trial_metric *)setting->trials[STAGE_MAIN].items[j]->metrics)->value =
                (agree ? 0.1 : -0.1) + (sd * ablate_random_normal(key, draws++)) +
                (0.2 * ablate_random_normal(key, j));
        }
    }
}

/* Each search draws about 58 of a grid's 576 points. */
static void false_alarms_stay_rare_where_axes_interact(void **state) {
    (void)state;
    rig run = rig_open(RIG_COMMAND "d = 1\ne = 1\n[experiment]\nseeds = 3\n[sweep]\n"
                                   "command.a = true, false\ncommand.b = true, false\n"
                                   "command.lr = 1..4\ncommand.c = true, false\n"
                                   "command.steps = 1..3\ncommand.d = 1..3\ncommand.e = 1, 2\n");
    const json_t *settings = json_object_get(run.stored, "settings");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        rig_add(&run, member_text(json_array_get(settings, i), "name"), 0, 0, 0, 0);
    }
    results *subject = results_new(rig_design(&run), run.store);
    double tests = 0;
    double misses = 0;
    double alarms = 0;
    for (uint64_t i = 0; i < SIMULATIONS; i++) {
        simulate(subject, ablate_random_key(i, "axes"));
        comparisons found = {subject, {"accuracy"}, .timed_device = ""};
        found.main.analysis = analysis_new(subject, found.metric, STAGE_MAIN);
        axis_effects fits = axis_effects_estimate(&found);
        bool alarm = false;
        for (size_t j = 0; j < fits.items[0].levels.count; j++) {
            const axis_effect *row = &fits.items[0].rows[j];
            tests += !isnan(row->difference.p);
            misses += row->difference.ci_low > 0 || row->difference.ci_high < 0;
            alarm |= row->p_holm < STATS_ALPHA;
        }
        alarms += alarm;
        axis_effects_free(&fits);
        comparisons_free(&found);
    }
    print_message("intervals that miss: %.2f%%; tables with any false alarm: %.2f%%\n",
                  100 * misses / tests, 100 * alarms / SIMULATIONS);
    assert_near(tests, 11 * SIMULATIONS, 10);
    assert_near(misses / tests, 0.045, 0.012);
    assert_near(alarms / SIMULATIONS, 0.035, 0.03);
    results_free(subject);
    rig_close(&run);
}

/* Through the program */

#define LONG_KEY "a_key_whose_name_is_so_long_that_nobody_would_care_to_read_it_in_every_row"

static const char wide_search[] =
    "[experiment]\nseeds = 1\n[command]\n"
    "run = sh -c 'echo \"{\\\"score\\\": $1.$2}\"' {" LONG_KEY "} {x} {y} {z} {seed}\n"
    "x = 1\ny = 1\nz = 1\n" LONG_KEY " = a\n"
    "[sweep]\nsamples = 32\ncommand.x = 3, 1, 2\ncommand.y & command.z = 1 & 2, 3 & 4, 5 & 6, 7 & "
    "8\n"
    "command." LONG_KEY " = \"off\", \"a ; b\", \"c # d\"\n";

/* For the caller to free. */
static char *output_of(process result) {
    assert_status(result, 0);
    char *out = string_copy(result.out);
    process_free(&result);
    return out;
}

static size_t count_in(const char *whole, const char *part) {
    size_t count = 0;
    for (const char *at = strstr(whole, part); at; at = strstr(at + 1, part)) {
        count++;
    }
    return count;
}

#define assert_count(part, expected, ...)                                                          \
    do {                                                                                           \
        char *printed = output_of(run_ablate(__VA_ARGS__));                                        \
        assert_int_equal(count_in(printed, part), expected);                                       \
        free(printed);                                                                             \
    } while (0)

/* The printed sections, pasted over the recipe, give the configuration that the label has. */
static void check_pasted_winner(const char *tables) {
    const char *start = strstr(tables, "\n; point-");
    assert_non_null(start);
    char *label = string_slice(start + 3, strcspn(start + 3, ","));
    char *pasted = string_printf("[experiment]\nextends = wide.ini%.*s\n",
                                 (int)(strstr(start, "\n\n") - start), start);
    write_file("pasted.ini", pasted);
    char *expected =
        output_of(run_ablate("check", "wide.ini", "--setting", label, "--format", "json"));
    char *found =
        output_of(run_ablate("check", "pasted.ini", "--setting", "baseline", "--format", "json"));
    assert_string_equal(found, expected);
    assert_contains(found, "\"command.x\": 3");
    free(found);
    free(expected);
    free(pasted);
    free(label);
}

static void check_refusal(const char *condition, const char *part, const char *message) {
    process result = run_ablate("table", "out", "--where", condition, "--part", part);
    assert_status(result, 2);
    assert_contains(result.err, message);
    process_free(&result);
}

static void check_conditions(void) {
    assert_count(",command.x,", 0, "table", "out", "--where", "command.x=3.0", "--format", "csv");
    assert_count(",command.x,", 2, "table", "out", "--where", "command.x!=3", "--format", "csv");
    assert_count("command.z,", 2, "table", "out", "--where", "command.z > 2", "--where",
                 "command.y=1,3,7", "--format", "csv");
    assert_count("Only points with command.z<=4 count", 1, "table", "out", "--where",
                 "command.z<=4");
    check_refusal("command.xx=1", "all", "did you mean 'command.x'");
    check_refusal("command.x=4", "all", "no point has the value '4'");
    check_refusal("command.x>3", "axes", "no point meets");
    check_refusal("command.x<a", "axes", "needs a number");
    check_refusal("command.x", "axes", "is not KEY=VALUE");
    check_refusal("command.x=1", "settings", "for --part axes only");
}

static void a_wide_search_is_readable(void **state) {
    (void)state;
    write_file("wide.ini", wide_search);
    assert_count("\npoint-", 10 + 1, "check", "wide.ini");
    assert_count(LONG_KEY "=", 32, "check", "wide.ini", "--full");
    assert_count(LONG_KEY "=", 32, "check", "wide.ini", "--format", "csv");

    process ran = run_ablate("run", "wide.ini", "--out", "out");
    assert_status(ran, 0);
    assert_contains(ran.err, "point-32, seed 0: score");
    assert_lacks(ran.out, LONG_KEY "=");
    assert_contains(ran.out, "the best 10 of 32");
    check_pasted_winner(ran.out);
    process_free(&ran);

    assert_count("| point-", 3, "table", "out", "--rows", "3", "--format", "markdown");
    assert_count(LONG_KEY "=", 32, "table", "out", "--full");
    assert_count("minus point-5;", 1, "table", "out", "--baseline", "point-5");
    assert_count("point-", 0, "table", "out", "--baseline", "point-5", "--format", "json");
    check_conditions();

    char *exported = output_of(run_ablate("export", "out"));
    write_file("trials.csv", exported);
    free(exported);
    assert_count(",command.y & command.z,", 4, "table", "trials.csv", "--part", "axes", "--format",
                 "csv");

    free(output_of(run_ablate("report", "out")));
    char *page = read_file("out/report.html");
    assert_contains(page, "What each value is worth");
    free(page);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(finds_the_worth_of_each_value),
        scratch_test(times_ignore_shared_foreign_and_slow_trials),
        scratch_test(failures_are_counted_where_they_fell),
        scratch_test(an_interval_is_cut_at_its_quartiles),
        scratch_test(each_arm_of_a_grid_has_a_fit_on_request),
        scratch_test(false_alarms_stay_rare_where_axes_interact),
        scratch_test(a_wide_search_is_readable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
