/* `probe` on the CPU, `table` on probe records, and an experiment's [minimum]. */
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "probe/record.h"
#include "support/support.h"

#include <math.h>
#include <stdlib.h>

#define assert_figure(row, name, expected)                                                         \
    assert_true(fabs(member_number(row, name) - (expected)) < 1e-9)

/* Takes over the process. */
static json_t *output_of(process result) {
    assert_status(result, 0);
    json_t *parsed = json_loads(result.out, 0, NULL);
    assert_non_null(parsed);
    process_free(&result);
    return parsed;
}

static void expect(process result, int status, const char *words) {
    assert_status(result, status);
    assert_contains(status == 0 ? result.out : result.err, words);
    process_free(&result);
}

static const json_t *row_of(const json_t *tables, const char *table, size_t index) {
    return json_array_get(json_object_get(tables, table), index);
}

static void the_cpu_is_probed_and_its_record_tabulated(void **state) {
    (void)state;
    json_t *record = output_of(run_ablate("probe", "--device=cpu", "--seconds=0.01", "--burn=0",
                                          "--format=json", "--out=probes/cpu.jsonl"));
    for (int check = 0; check < CHECK_COUNT; check++) {
        const bool runs = check == CHECK_MEMORY || check == CHECK_MATMUL || check == CHECK_TRAINING;
        assert_int_equal(record_verdict(record, (probe_check)check),
                         runs ? VERDICT_OK : VERDICT_SKIPPED);
    }
    assert_int_equal(json_dump_file(record, "printed.json", JSON_INDENT(2)), 0);
    json_t *tables = output_of(run_ablate("table", "probes", "printed.json", "--format=json"));
    const json_t *row = row_of(tables, "spread", 0);
    assert_figure(row, "n", 1);
    assert_figure(row, "median", member_number(record, "memory_gb_s"));
    assert_true(json_is_null(json_object_get(row, "max_min")));
    json_decref(tables);
    json_decref(record);
}

/* In the order of time: a 100, a 110, b 130, b invalid, c 120, a 105, a 90, a 95, a 100. */
static void write_placements(void) {
    static const struct {
        const char *host;
        int value;
    } placements[] = {{"a", 100}, {"a", 110}, {"b", 130}, {"b", 999}, {"c", 120},
                      {"a", 105}, {"a", 90},  {"a", 95},  {"a", 100}};
    text lines = {0};
    for (int i = 8; i >= 0; i--) {
        text_printf(&lines,
                    "{\"probe_version\":1,\"started_at\":%d,\"seconds\":10,\"host\":\"%s\","
                    "\"device\":\"H100\",\"device_count\":8,\"train_tflops\":%d,"
                    "\"checks\":{\"matmul\":{\"status\":\"%s\"}}}\n",
                    i, placements[i].host, placements[i].value, i == 3 ? "invalid" : "ok");
    }
    text_add(&lines, "{\"probe_version\":1,\"started_at\":20,\"ho\n");
    text_add(&lines, "{\"probe_version\":1,\"host\":\"d\",\"device\":\"T4\",\"started_at\":30,"
                     "\"train_tflops\":4}\n");
    write_file("p.jsonl", lines.data);
    text_free(&lines);
}

static void records_may_lie_in_a_log_or_an_array(void **state) {
    (void)state;
#define RECORD(time)                                                                               \
    "{\"probe_version\":1,\"started_at\":" #time ",\"host\":\"a\",\"train_tflops\":4}"
    static const char *const forms[] = {
        "Probing the machine.\n" RECORD(1) "\nProbing the machine.\n" RECORD(2),
        "[" RECORD(1) ",\n " RECORD(2) "]\n", "\ufeff" RECORD(1) "\r\n" RECORD(2)};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        write_file("p.jsonl", forms[i]);
        json_t *tables = output_of(run_ablate("table", "p.jsonl", "--format=json"));
        assert_figure(row_of(tables, "spread", 0), "n", 2);
        json_decref(tables);
    }
}

static void the_spread_keeps_hosts_and_types_of_machine_apart(void **state) {
    (void)state;
    write_placements();
    process result = run_ablate("table", "p.jsonl", "--format=json");
    assert_contains(result.err, "p.jsonl:10: left out a damaged");
    json_t *tables = output_of(result);
    const json_t *row = row_of(tables, "spread", 0);
    assert_string_equal(member_or_empty(row, "machine"), "8 x H100");
    assert_figure(row, "n", 8);
    assert_figure(row, "hosts", 3);
    assert_figure(row, "median", 102.5);
    assert_figure(row, "p90_p10", 123 / 93.5);
    assert_figure(row, "max_min", 130.0 / 90);
    assert_figure(row, "within_host", 110.0 / 90);
    assert_figure(row, "between_hosts", 1.3);
    assert_string_equal(member_or_empty(row_of(tables, "spread", 1), "machine"), "T4");
    assert_figure(row_of(tables, "retry", 0), "threshold", 102.5);
    json_decref(tables);
    expect(run_ablate("table", "p.jsonl"), 0, "Left out as invalid: 1 of 10");
    expect(run_ablate("table", "p.jsonl", "--format=csv"), 0, "machine,figure,n,hosts,");
    expect(run_ablate("table", "p.jsonl", "--format=csv", "--attempts=2"), 0, "up to 2 attempts");
}

static void retries_stop_at_the_threshold_the_cap_or_the_budget(void **state) {
    (void)state;
    write_placements();
    /* The jobs: 100 110 130, invalid 120, 105 90 95; the last placement settles none. */
    json_t *tables = output_of(
        run_ablate("table", "p.jsonl", "--format=json", "--target=120", "--attempt-cost=0.3"));
    const json_t *without = row_of(tables, "retry", 0);
    const json_t *with = row_of(tables, "retry", 1);
    assert_figure(without, "jobs", 3);
    assert_figure(without, "mean", 102.5);
    assert_figure(without, "invalid", 1);
    assert_figure(without, "cost", 0.3);
    assert_figure(with, "mean", 115);
    assert_figure(with, "reached", 2);
    assert_figure(with, "attempts", 8.0 / 3);
    assert_figure(with, "repeated_hosts", 3);
    assert_figure(with, "hosts", 3);
    assert_figure(with, "probe_s", 80.0 / 3);
    assert_figure(with, "cost", 0.8);
    json_decref(tables);
    /* Now: 100 110, 130, invalid 120, 105 90, 95 100. */
    tables = output_of(run_ablate("table", "p.jsonl", "--format=json", "--target=120",
                                  "--attempt-cost=0.3", "--retry-budget=0.7"));
    assert_figure(row_of(tables, "retry", 1), "jobs", 5);
    assert_figure(row_of(tables, "retry", 1), "mean", 110);
    json_decref(tables);
}

static void bad_input_is_refused(void **state) {
    (void)state;
    write_placements();
    write_file("new.json", "{\"probe_version\": 2, \"host\": \"a\"}");
    write_file("trials.csv", "setting,loss\na,1\n");
    expect(run_ablate("table", "new.json"), 2, "new.json:1: a probe record of version 2");
    expect(run_ablate("table", "trials.csv", "p.jsonl"), 2, "trials.csv: holds no probe records");
    expect(run_ablate("table", "p.jsonl", "--metric=train_tflop"), 2, "mean 'train_tflops'");
    expect(run_ablate("table", "p.jsonl", "--retry-budget=1"), 2, "needs --attempt-cost");
    expect(run_ablate("probe", "--minimum=600"), 2, "FIGURE=NUMBER");
    expect(run_ablate("probe", "--device=cpu:0,cpu:0"), 2, "different devices");
    expect(run_ablate("probe", "--device=cpu:0,cpu:1"), 2, "no device cpu:1");
    expect(run_ablate("probe", "--out=p.jsonl/below"), 2, "cannot save");
}

static void an_experiment_starts_only_on_a_machine_that_reaches_its_minimum(void **state) {
    (void)state;
    write_file("e.ini", "[experiment]\nseeds = 1\n[command]\nrun = echo '{\"loss\": 1}'\n"
                        "[minimum]\npcie_generation = 5\n");
    expect(run_ablate("run", "e.ini", "--device=cpu"), 2, "pcie_generation was not measured");
    assert_false(file_is_folder("runs"));
    expect(run_ablate("check", "e.ini", "--set=minimum.matmul_tflop=1"), 2, "matmul_tflops");
    process result = run_ablate("run", "e.ini", "--device=cpu", "--set=minimum.pcie_generation=0",
                                "--set=minimum.memory_gb_s=1e-6");
    assert_contains(result.err, "memory_gb_s");
    assert_lacks(result.out, "memory_gb_s");
    expect(result, 0, "baseline");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_cpu_is_probed_and_its_record_tabulated),
        scratch_test(records_may_lie_in_a_log_or_an_array),
        scratch_test(the_spread_keeps_hosts_and_types_of_machine_apart),
        scratch_test(retries_stop_at_the_threshold_the_cap_or_the_budget),
        scratch_test(bad_input_is_refused),
        scratch_test(an_experiment_starts_only_on_a_machine_that_reaches_its_minimum),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
