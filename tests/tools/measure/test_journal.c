/* What `ablate run` records beside its trials. */
#include "store/journal.h"
#include "tools/measure/rig.h"

#include <signal.h>
#include <sys/stat.h>
#include <time.h>

#define GAUGES                                                                                     \
    "power_limit_mw 700000\npower_mw 71500 650000\nuse_percent 97\nmemory_used_bytes 2097152\n"

/* For the caller to free. */
static char *beside_journal(const char *ending) {
    return journal_path(FOLDER, text_in(journal_of("run"), "writer"), ending);
}

static void assert_adds_up(const json_t *span) {
    double sum_s = 0;
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        assert_true(number_in(span, phase_field(phase)) > 0);
        sum_s += number_in(span, phase_field(phase));
    }
    assert_between(sum_s / number_in(span, "total_s"), 0.9999, 1.0001);
}

static void phases_add_up_to_the_first_result_and_to_the_end(void **state) {
    (void)state;
    write_experiment("");
    expect_ablate(0, "run", "study.ini", "--device=cpu");
    const json_t *journal = journal_of("run");
    const json_t *first = json_object_get(journal, "first_result");
    const json_t *whole = json_object_get(journal, "whole");
    assert_adds_up(first);
    assert_adds_up(whole);
    const json_t *records = records_in(FOLDER);
    const json_t *trial = json_array_get(records, 0);
    assert_between(number_in(first, "total_s"), number_in(trial, "since_start_s") - 1e-5,
                   number_in(json_array_get(records, 1), "since_start_s"));
    assert_between(number_in(first, "train_s") + number_in(first, "evaluation_s"),
                   number_in(trial, "train_s") - 1e-5, number_in(trial, "wall_s"));
    assert_true(number_in(whole, "train_s") > number_in(first, "train_s"));
    assert_int_equal(number_in(journal, "trials"), 3);
    assert_true(number_in(journal, "peak_memory_mib") > 0);
    assert_true(json_is_null(json_object_get(journal, "driver")));
    assert_string_not_equal(text_in(journal, "host_fingerprint"), "");
    assert_string_not_equal(text_in(json_object_get(journal, "build"), "backend"), "");

    expect_ablate(0, "run", "study.ini", "--device=cpu");
    assert_int_equal(json_array_size(rows_of_part("phases")), 2);
}

static void the_gpu_in_use_is_described_and_sampled(void **state) {
    (void)state;
    write_gauges(GAUGES);
    write_experiment("");
    expect_ablate(0, "run", "study.ini", "--device=mock", "--jobs=2");
    assert_string_equal(text_in(record_of(FOLDER, "baseline", 0), "device_uuid"), "GPU-0");
    const char *shown = expect_ablate(0, "table", FOLDER, "--part=phases")->out;
    assert_contains(shown, "driver 580.1");
    assert_contains(shown, "GPU-0: Mock GPU, power limit 700 W");
    char *path = beside_journal(".gpu.csv");
    char *samples = read_file(path);
    assert_contains(samples, "time,uuid,use_percent,memory_mib,power_w,clock_mhz,temperature_c\n");
    assert_contains(samples, ",GPU-0,97,2,71.5,,\n");
    assert_lacks(samples, "GPU-other");
    free(samples);
    free(path);
}

static bool has_journal(void *unused) {
    (void)unused;
    json_t *journals = journals_read(FOLDER, "run");
    const bool found = json_object_get(json_array_get(journals, 0), "gpus") != NULL;
    json_decref(journals);
    return found;
}

static void a_killed_run_keeps_its_journal_log_and_samples(void **state) {
    (void)state;
    write_gauges(GAUGES);
    write_script("if [ $2 = 6 ]; then sleep 60; fi; echo '{\"accuracy\": 1}'\n");
    const process started = start_ablate("run", "study.ini", "--sample-every=0.01");
    wait_until(has_journal, NULL);
    char *samples = beside_journal(".gpu.csv");
    await_lines(samples, 6);
    kill(started.pid, SIGKILL);
    expect_end(128 + SIGKILL, started);
    assert_contains(expect_ablate(0, "table", FOLDER, "--part=phases")->out, "was killed");
    char *path = beside_journal(".log");
    char *log = read_file(path);
    assert_between(strtod(log, NULL), (double)time(NULL) - 300, (double)time(NULL) + 1);
    assert_contains(log, " Running 4 trials");
    free(log);
    free(path);
    free(samples);
}

/* The mock opens its script when it starts, and a pipe that nobody writes to never opens. */
static void a_driver_that_hangs_holds_up_no_trial(void **state) {
    (void)state;
    assert_int_equal(mkfifo("nvml.txt", 0600), 0);
    write_study("", "");
    expect_ablate(0, "run", "study.ini");
    assert_int_equal(number_in(journal_of("run"), "trials"), 3);
    assert_null(json_object_get(journal_of("run"), "gpus"));
    expect_ablate(0, "run", "study.ini", "--seeds=4", "--sample-every=0");
    assert_non_null(json_object_get(journal_of("run"), "gpus"));
}

static void a_journal_that_cannot_be_saved_costs_no_trial(void **state) {
    (void)state;
    write_study("", "");
    write_file(FOLDER "/journals", "");
    assert_contains(expect_ablate(0, "run", "study.ini")->err, "cannot save the journal");
    assert_int_equal(count_records(FOLDER, NULL), 3);
}

static void damaged_and_later_journals_are_passed_over(void **state) {
    (void)state;
    write_file(FOLDER "/journals/a.jsonl",
               "{\"format_version\":1,\"kind\":\"run\",\"gpus\":[3],\"started_at\":1e300}\n[1]\n"
               "{\"first_result\":{\"total_s\":2,\"device\":\"\\u001b[2J\"},\"gpus\":7}\n{\"who");
    write_file(FOLDER "/journals/b.jsonl", "{\"format_version\":2,\"kind\":\"run\",\"whole\":{}}");
    assert_lacks(expect_ablate(0, "table", FOLDER, "--part=phases")->out, "\x1b");
    const json_t *rows = rows_of_part("phases");
    assert_int_equal(json_array_size(rows), 1);
    assert_int_equal(number_in(json_array_get(rows, 0), "total"), 2);
    assert_true(json_is_null(json_object_get(json_array_get(rows, 0), "train")));
    assert_contains(expect_ablate(2, "table", "a.csv", "--part=phases")->err, "run folder");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        rig_test(phases_add_up_to_the_first_result_and_to_the_end),
        rig_test(the_gpu_in_use_is_described_and_sampled),
        rig_test(a_killed_run_keeps_its_journal_log_and_samples),
        rig_test(a_driver_that_hangs_holds_up_no_trial),
        rig_test(a_journal_that_cannot_be_saved_costs_no_trial),
        rig_test(damaged_and_later_journals_are_passed_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
