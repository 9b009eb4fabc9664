#include "run/fixture.h"
#include "run/prices.h"
#include "store/journal.h"
#include "store/trial_writer.h"

#include <math.h>
#include <unistd.h>

#define HEADING "[prices]\ndate = 2030-01-02\ncurrency = EUR\n"
#define run_study(status, ...) expect_ablate(status, "run", "study.ini", __VA_ARGS__)

static int enter(void **state) {
    const int failed = scratch_enter(state);
    write_file("prices.ini", HEADING "[device.Fast GPU]\nper_hour = '1800'\n");
    setenv("ABLATE_PRICES", "prices.ini", 1);
    write_study("", ABLATION);
    return failed;
}

#define cost_test(function) cmocka_unit_test_setup_teardown(function, enter, scratch_leave)

static void add_trial(trial_writer *writer, const char *setting, uint64_t seed, const char *device,
                      double wall_s, double since_start_s) {
    const trial_metric metrics[] = {
        {"accuracy", 90}, {"wall_s", wall_s}, {"since_start_s", since_start_s}};
    const trial_record trial = {setting,
                                setting,
                                seed,
                                .device = device,
                                .ended_at = (1000.0 * (double)(seed + 1)) + since_start_s,
                                .metrics = metrics,
                                .metric_count = COUNT_OF(metrics)};
    ablate_error error;
    assert_int_equal(trial_writer_append(writer, &trial, NULL, &error), ABLATE_OK);
}

static void add_journal(const char *path, const char *fields) {
    ablate_error error;
    json_t *journal = json_loads(fields, 0, NULL);
    json_object_update_missing_new(journal,
                                   json_pack("{s:i, s:s}", "format_version", 1, "kind", "run"));
    assert_int_equal(journal_add(path, journal, &error), ABLATE_OK);
}

/* A run of 10 s with three workers on two priced GPUs, and a killed one on an unpriced GPU. */
static void write_history(void) {
    json_t *plan =
        json_loads(expect_ablate(0, "check", "study.ini", "--format=json")->out, 0, NULL);
    for (size_t i = 0; i < 2; i++) {
        json_t *setting = json_array_get(json_object_get(plan, "settings"), i);
        json_object_set(setting, "identity", json_object_get(setting, "name"));
    }
    trial_writer *writer = NULL;
    ablate_error error;
    assert_int_equal(trial_writer_open(&writer, FOLDER, &error), ABLATE_OK);
    assert_int_equal(trial_writer_store_plan(writer, plan, &error), ABLATE_OK);
    json_decref(plan);
    add_trial(writer, "baseline", 0, "Fast GPU", 2, 3);
    add_trial(writer, "no-command.trick", 0, "Fast GPU", 4, 7);
    add_trial(writer, "baseline", 1, "Fast GPU 2", 20, 25);
    assert_int_equal(trial_writer_close(writer, &error), ABLATE_OK);
    add_journal(FOLDER "/journals/a.jsonl",
                "{\"started_at\": 1000, \"whole\": {\"total_s\": 10}, \"devices\": ["
                "{\"id\": \"0\", \"name\": \"Fast GPU\"}, {\"id\": \"1\", \"name\": \"Fast GPU\"},"
                "{\"id\": \"0\", \"name\": \"Fast GPU\"}], \"first_result\": {\"total_s\": 3,"
                "\"identity\": \"baseline\", \"seed\": 0, \"device\": \"Fast GPU\"}}");
    add_journal(FOLDER "/journals/b.jsonl",
                "{\"started_at\": 2000, \"devices\": [{\"id\": \"0\", \"name\": \"Fast GPU 2\"}]}");
}

static const char *cost_table(void) {
    return expect_ablate(0, "table", FOLDER, FOLDER, "--part=cost", "--format=csv")->out;
}

static void the_table_prices_each_device_by_its_own_name(void **state) {
    (void)state;
    write_history();
    const char *table = cost_table();
    assert_contains(table, "Fast GPU,first result,3,1.5");
    assert_contains(table, "Fast GPU,one trial,3,1.5");
    assert_contains(table, "Fast GPU,100 trials,301,150.5");
    assert_contains(table, "Fast GPU,whole experiment,20,10");
    assert_contains(table, "Fast GPU 2,first result,,\n");
    assert_contains(table, "Fast GPU 2,whole experiment,25,\n");
    assert_contains(table, "all,whole experiment,45,\n");
    assert_contains(expect_ablate(0, "table", FOLDER, "--part=cost")->out, "2030-01-02");
}

static void a_real_run_fills_every_cell(void **state) {
    (void)state;
    write_file("prices.ini", HEADING "[device.auto]\nper_second = 1\n");
    run_study(0, "--seeds=2");
    assert_contains(cost_table(), "auto,whole experiment,");
    assert_lacks(cost_table(), ",\n");
}

static void check_estimates_from_earlier_trials(void **state) {
    (void)state;
    assert_lacks(expect_ablate(0, "check", "study.ini")->out, "earlier trials");
    write_history();
    const char *notes = expect_ablate(0, "check", "study.ini", "--seeds=100")->out;
    assert_contains(notes, "10 min");
    assert_contains(notes, "300.50 EUR");

    write_study("", ABLATION "[setting.new]\ncommand.rate = 0.7\n");
    json_t *plan = json_loads(
        expect_ablate(0, "check", "study.ini", "--seeds=10", "--format=json")->out, 0, NULL);
    const json_t *estimates = json_object_get(plan, "estimates");
    assert_true(number_in(json_array_get(estimates, 0), "seconds") == 1 + (10 * (2 + 4 + 3)));
    assert_true(number_in(json_array_get(estimates, 0), "guessed_settings") == 1);
    assert_true(json_is_null(json_object_get(json_array_get(estimates, 1), "cost")));
    json_decref(plan);
}

static void a_bad_price_file_is_refused_with_its_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {HEADING "[device.a]\nper_hour = 2,49\n", "prices.ini:5: per_hour"},
        {HEADING "[device.a]\nper_hour = -1\n", "prices.ini:5: per_hour"},
        {HEADING "[device.a]\nper_huor = 1\n", "per_hour"},
        {HEADING "[device.a]\nper_hour = 1\n[device.A]\nper_hour = 2\n", "prices.ini:6:"},
        {HEADING "[H100]\n", "[device.H100]"},
        {"[prices]\ncurrency = EUR\n", "a date"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file("prices.ini", cases[i][0]);
        assert_contains(run_study(2, "--budget=1EUR")->err, cases[i][1]);
    }
}

static double seconds_bought(const char *written, const char *device, size_t count) {
    budget limit;
    ablate_error error;
    double seconds = 0;
    assert_int_equal(budget_parse(&limit, written, &error), ABLATE_OK);
    const strings devices = {(char *[]){(char *)device, (char *)device}, count};
    assert_int_equal(budget_seconds(&seconds, &limit, &devices, &error), ABLATE_OK);
    budget_free(&limit);
    return seconds;
}

static void a_sum_pays_for_every_device(void **state) {
    (void)state;
    assert_true(isinf(seconds_bought(NULL, "unpriced", 1)));
    assert_true(seconds_bought("2 min", "unpriced", 2) == 120);
    assert_true(seconds_bought("6 eur", "Fast GPU", 1) == 12);
    assert_true(seconds_bought("6EUR", "Fast GPU", 2) == 6);
    setenv("ABLATE_PRICES", ABLATE_BUILD_DIR "/prices.ini", 1);
    assert_true(fabs(seconds_bought("$1.097", "NVIDIA H100 80GB HBM3", 1) - 1000) < 1e-6);
}

static void a_budget_that_cannot_be_kept_is_refused(void **state) {
    (void)state;
    assert_contains(run_study(2, "--budget=0")->err, "above 0");
    assert_contains(run_study(2, "--budget=5USD")->err, "EUR");
    assert_contains(run_study(2, "--budget=5EUR", "--device=cpu")->err, "[device.cpu]");
    assert_int_not_equal(access("runs", F_OK), 0);
}

static void a_run_stops_at_its_budget_and_the_next_continues(void **state) {
    (void)state;
    write_file("prices.ini", HEADING "[device.auto]\nper_second = 1000\n");
    assert_contains(run_study(3, "--seeds=3", "--budget=0.001EUR")->err, "6 trials left");
    assert_int_equal(count_records(FOLDER, NULL), 0);

    /* However slow the machine, these are too many; and all that start are recorded. */
    run_study(3, "--seeds=20000", "--jobs=2", "--budget=1s");
    assert_int_equal(count_records(FOLDER, NULL), count_lines("calls"));
    run_study(0, "--seeds=3", "--budget=1h");
    run_study(0, "--seeds=3", "--budget=0.001EUR");
}

static void one_device_can_be_asked_for(void **state) {
    (void)state;
    write_history();
    const char *table = expect_ablate(0, "table", FOLDER, "--part=cost", "--device=gpu 2")->out;
    assert_contains(table, "Fast GPU 2  whole experiment");
    assert_lacks(table, "10.00");
}

static void the_report_has_the_bill(void **state) {
    (void)state;
    write_history();
    add_journal(FOLDER "/journals/c.jsonl", "{\"kind\": \"energy\", \"settings\": ["
                                            "{\"setting\": \"<baseline>\", \"trial_j\": 123}]}");
    expect_ablate(0, "report", FOLDER);
    char *page = read_file(FOLDER "/report.html");
    assert_contains(page, "<td>whole experiment<td class='n'>20.00<td class='n'>10.00");
    assert_contains(page, "<h3>phases");
    assert_contains(page, "<td>&#60;baseline&#62;<td class='n'>123<td class='n'>n/a");
    assert_lacks(page, "<h3>timing");
    free(page);

    write_file("prices.ini", "[device.Fast GPU]\nper_hour = much\n");
    assert_contains(expect_ablate(0, "report", FOLDER)->err, "prices.ini:2");
    page = read_file(FOLDER "/report.html");
    assert_lacks(page, "<h3>Cost");
    assert_contains(page, "<h3>phases");
    free(page);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cost_test(the_table_prices_each_device_by_its_own_name),
        cost_test(a_real_run_fills_every_cell),
        cost_test(check_estimates_from_earlier_trials),
        cost_test(a_bad_price_file_is_refused_with_its_line),
        cost_test(a_sum_pays_for_every_device),
        cost_test(a_budget_that_cannot_be_kept_is_refused),
        cost_test(a_run_stops_at_its_budget_and_the_next_continues),
        cost_test(one_device_can_be_asked_for),
        cost_test(the_report_has_the_bill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
