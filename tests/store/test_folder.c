#include "base/file.h"
#include "base/memory.h"
#include "stats/near.h"
#include "store/store.h"
#include "store/stored_plan.h"
#include "store/trial_writer.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#define RECORD(seed, status, rest)                                                                 \
    "{\"format_version\":1,\"setting\":\"a\",\"identity\":\"i\",\"seed\":" #seed                   \
    ",\"status\":\"" status "\"" rest "}"

static records_store *read_run(void) {
    records_store *store = records_store_new();
    ablate_error error;
    assert_int_equal(records_read_folder(store, "run", &error), ABLATE_OK);
    return store;
}

static trial_writer *open_run(void) {
    trial_writer *writer = NULL;
    ablate_error error;
    assert_int_equal(trial_writer_open(&writer, "run", &error), ABLATE_OK);
    return writer;
}

static double result_of(const records_store *store, uint64_t seed) {
    const trial_record *trial = records_find(store, "i", seed);
    assert_non_null(trial);
    return trial_metric_value(trial, "x");
}

static void a_record_comes_back_as_written(void **state) {
    (void)state;
    const trial_metric metrics[] = {{"x", 0.1 + 0.2}, {"seed", 3}, {"nan", NAN}, {"a\"b", -1e300}};
    const trial_record written = {.setting = "\u03b2 \"q\"\n",
                                  .identity = "i",
                                  .seed = INT64_MAX,
                                  .status = TRIAL_TIMEOUT,
                                  .shared = true,
                                  .cause = "bad \xff byte",
                                  .device = "gpu",
                                  .host = "node",
                                  .metrics = metrics,
                                  .metric_count = COUNT_OF(metrics)};
    ablate_error error;
    trial_writer *writer = open_run();
    json_t *facts = json_pack("{s:s, s:s, s:s}", "log", "a.log", "x", "clash", "status", "ok");
    assert_int_equal(trial_writer_append(writer, &written, facts, &error), ABLATE_OK);
    assert_int_equal(trial_writer_close(writer, &error), ABLATE_OK);
    json_decref(facts);

    records_store *store = read_run();
    assert_near(result_of(store, INT64_MAX), 0.1 + 0.2, 0);
    const trial_record *read = records_at(store, 0);
    assert_string_equal(read->setting, written.setting);
    assert_string_equal(read->cause, "bad \\xff byte");
    assert_string_equal(read->device, "gpu");
    assert_string_equal(read->host, "node");
    assert_int_equal(read->status, TRIAL_TIMEOUT);
    assert_true(read->shared && read->ended_at > 1e9);
    assert_int_equal(read->metric_count, 3);
    assert_near(trial_metric_value(read, "metric.seed"), 3, 0);
    assert_near(trial_metric_value(read, "a\"b"), -1e300, 0);
    records_store_free(store);
}

static void a_file_cut_at_any_byte_keeps_its_whole_records(void **state) {
    (void)state;
    const char first[] = RECORD(0, "ok", ",\"x\":1") "\n";
    const char both[] = RECORD(0, "ok", ",\"x\":1") "\n" RECORD(1, "ok", ",\"x\":25");
    for (size_t length = strlen(first); length <= strlen(both); length++) {
        write_bytes("run/trials/a.jsonl", both, length);
        records_store *store = read_run();
        assert_int_equal(records_count(store), length == strlen(both) ? 2 : 1);
        assert_int_equal(records_damaged(store), 0);

        /* The writer goes on, and the reader catches up. */
        ablate_error error;
        write_file("run/trials/a.jsonl", both);
        assert_int_equal(records_read_folder(store, "run", &error), ABLATE_OK);
        assert_int_equal(records_count(store), 2);
        assert_near(result_of(store, 1), 25, 0);
        records_store_free(store);
    }
}

static void passes_over_damage_and_unknown_fields(void **state) {
    (void)state;
    const char *lines[] = {
        "not json\n\n",
        RECORD(0, "ok", ",\"x\":1,\"later\":{\"a\":[1]},\"word\":\"w\",\"none\":null") "\r\n",
        "{\"format_version\":1,\"setting\":\"a\",\"ide" RECORD(1, "ok", ",\"x\":2") "\n",
        RECORD(-1, "ok", "") "\n",
        RECORD(2, "fine", "") "\n",
    };
    text content = {0};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        text_add(&content, lines[i]);
    }
    write_file("run/trials/a.jsonl", text_string(&content));
    write_file("run/plans/torn.json", "{\"format_version\": 1, \"sett");
    records_store *store = read_run();
    assert_int_equal(records_count(store), 2);
    assert_int_equal(records_at(store, 0)->metric_count, 1);
    assert_near(result_of(store, 1), 2, 0);
    assert_int_equal(records_damaged(store), 4);
    records_store_free(store);
    text_free(&content);
}

static void the_first_success_counts_in_any_order_of_files(void **state) {
    (void)state;
    const char *early = RECORD(0, "ok", ",\"x\":1,\"ended_at\":10") "\n" //
        RECORD(1, "crashed", ",\"ended_at\":10") "\n"                    //
        RECORD(2, "crashed", ",\"ended_at\":10") "\n";
    const char *late = RECORD(0, "ok", ",\"x\":2,\"ended_at\":20") "\n" //
        RECORD(1, "ok", ",\"x\":3,\"ended_at\":20") "\n"                //
        RECORD(2, "diverged", ",\"ended_at\":20") "\n";
    for (int swapped = 0; swapped <= 1; swapped++) {
        write_file("run/trials/a.jsonl", swapped ? late : early);
        write_file("run/trials/b.jsonl", swapped ? early : late);
        write_file("run/trials/copy of a.jsonl", swapped ? late : early);
        records_store *store = read_run();
        assert_int_equal(records_count(store), 3);
        assert_near(result_of(store, 0), 1, 0);
        assert_near(result_of(store, 1), 3, 0);
        assert_int_equal(records_find(store, "i", 2)->status, TRIAL_DIVERGED);
        assert_null(records_find(store, "another identity", 0));
        records_store_free(store);
    }
}

static void refuses_a_newer_format(void **state) {
    (void)state;
    write_file("run/trials/a.jsonl", "{\"format_version\":2}\n");
    records_store *store = records_store_new();
    ablate_error error;
    assert_int_equal(records_read_folder(store, "run", &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "run/trials/a.jsonl: written by a newer ablate");
    records_store_free(store);
}

static void a_write_without_room_leaves_no_part_behind(void **state) {
    (void)state;
    ablate_error error;
    trial_writer *writer = open_run();
    trial_record trial = {.setting = "a", .identity = "i"};
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    (void)signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){150, usual.rlim_max}), 0);
    const ablate_status first = trial_writer_append(writer, &trial, NULL, &error);
    trial.seed = 1;
    const ablate_status second = trial_writer_append(writer, &trial, NULL, &error);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
    assert_int_equal(first, ABLATE_OK);
    assert_int_equal(second, ABLATE_FAILED);
    assert_contains(error.message, "cannot save results");

    trial.seed = 2;
    assert_int_equal(trial_writer_append(writer, &trial, NULL, &error), ABLATE_OK);
    char *path = string_printf("run/trials/%s.jsonl", trial_writer_name(writer));
    char *content = read_file(path);
    assert_lacks(content, "\"seed\":1");
    assert_int_equal(trial_writer_close(writer, &error), ABLATE_OK);
    records_store *store = read_run();
    assert_int_equal(records_count(store), 2);
    records_store_free(store);
    free(content);
    free(path);
}

static json_t *plan_with(double rate) {
    return json_pack("{s:[{s:{s:i, s:f}}, {s:{s:i, s:f, s:b}}]}", "settings", "config", "epochs", 8,
                     "lr", 0.1, "config", "epochs", 8, "lr", rate, "tta", true);
}

static void the_plan_stored_last_is_the_newest(void **state) {
    (void)state;
    const double rates[] = {0.2, 0.3, 0.2};
    for (size_t i = 0; i < COUNT_OF(rates); i++) {
        ablate_error error;
        json_t *plan = plan_with(rates[i]);
        trial_writer *writer = open_run();
        assert_int_equal(trial_writer_store_plan(writer, plan, &error), ABLATE_OK);
        assert_int_equal(trial_writer_close(writer, &error), ABLATE_OK);

        records_store *store = read_run();
        assert_int_equal(json_array_size(records_plans(store)), i == 0 ? 1 : 2);
        const json_t *newest = records_newest_plan(store, "run");
        const json_t *stored = json_array_get(json_object_get(newest, "settings"), 1);
        const json_t *given = json_array_get(json_object_get(plan, "settings"), 1);
        json_t *config = stored_setting_object(newest, stored, "config");
        assert_true(json_equal(config, json_object_get(given, "config")));
        assert_null(json_object_get(json_object_get(stored, "config"), "epochs"));
        json_decref(config);
        json_decref(plan);
        records_store_free(store);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_record_comes_back_as_written),
        scratch_test(a_file_cut_at_any_byte_keeps_its_whole_records),
        scratch_test(passes_over_damage_and_unknown_fields),
        scratch_test(the_first_success_counts_in_any_order_of_files),
        scratch_test(refuses_a_newer_format),
        scratch_test(a_write_without_room_leaves_no_part_behind),
        scratch_test(the_plan_stored_last_is_the_newest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
