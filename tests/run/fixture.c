#include "run/fixture.h"

#include "base/number.h"

#include <string.h>

void write_study(const char *more_words, const char *more) {
    char *content = string_printf("[experiment]\nseeds = 3\nmetric = accuracy\n"
                                  "[command]\nrun = '%s' {seed} {trick} {rate} %s\n"
                                  "trick = true\nrate = 0.1\n%s",
                                  MOCK_TRAINER, more_words, more);
    write_file("study.ini", content);
    free(content);
}

const process *expect(process subject, int status, const char *file, int line) {
    static process ended;
    process_free(&ended);
    ended = subject;
    if (!ended.out) {
        process_wait(&ended);
    }
    check_status(&ended, status, file, line);
    /* A worker's faults do not show in the runner's status. */
    check_contains(ended.err, "Sanitizer", false, file, line);
    return &ended;
}

static strings lines_of(const char *path) {
    char *content = file_is_regular(path) ? read_file(path) : string_copy("");
    strings lines = string_split(content, "\n");
    free(content);
    return lines;
}

static int by_end(const void *a, const void *b) {
    double first = number_in(*(json_t *const *)a, "ended_at");
    double second = number_in(*(json_t *const *)b, "ended_at");
    return (first > second) - (first < second);
}

const json_t *records_in(const char *folder) {
    static json_t *records;
    json_t **found = NULL;
    size_t count = 0;
    char *trials = path_join(folder, "trials");
    strings names = file_list(trials);
    for (size_t i = 0; i < names.count; i++) {
        char *path = path_join(trials, names.items[i]);
        strings lines = lines_of(path);
        for (size_t line = 0; line < lines.count; line++) {
            json_t *record = json_loads(lines.items[line], 0, NULL);
            if (record) {
                *ARRAY_PUSH(found, count) = record;
            }
        }
        strings_free(&lines);
        free(path);
    }
    if (found) {
        qsort((void *)found, count, sizeof(json_t *), by_end);
    }
    json_decref(records);
    records = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(records, found[i]);
    }
    free((void *)found);
    strings_free(&names);
    free(trials);
    return records;
}

const json_t *record_of(const char *folder, const char *setting, int seed) {
    const json_t *records = records_in(folder);
    for (size_t i = json_array_size(records); i-- > 0;) {
        const json_t *record = json_array_get(records, i);
        if (string_equal(text_in(record, "setting"), setting) &&
            number_in(record, "seed") == seed) {
            return record;
        }
    }
    fail_msg("no record of %s, seed %d", setting, seed);
    return NULL;
}

size_t count_records(const char *folder, const char *setting) {
    const json_t *records = records_in(folder);
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(records); i++) {
        count += !setting || string_equal(text_in(json_array_get(records, i), "setting"), setting);
    }
    return count;
}

static const json_t *rows_of(const char *folder) {
    static json_t *table;
    process printed = run_ablate("table", folder, "--format", "json");
    assert_status(printed, 0);
    json_decref(table);
    table = json_loads(printed.out, 0, NULL);
    process_free(&printed);
    assert_true(json_array_size(json_object_get(table, "rows")) > 0);
    return json_object_get(table, "rows");
}

const json_t *row_of(const char *folder, const char *setting) {
    const json_t *rows = rows_of(folder);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        if (string_equal(text_in(json_array_get(rows, i), "setting"), setting)) {
            return json_array_get(rows, i);
        }
    }
    fail_msg("no row for %s", setting);
    return NULL;
}

char *table_of(const char *folder) {
    static const char *const columns[] = {"n",  "failed", "n_pairs", "mean",
                                          "sd", "diff",   "se",      "p"};
    const json_t *rows = rows_of(folder);
    text table = {0};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        text_add(&table, text_in(row, "setting"));
        for (size_t column = 0; column < COUNT_OF(columns); column++) {
            text_printf(&table, " %.17g", json_number_value(json_object_get(row, columns[column])));
        }
        text_add_char(&table, '\n');
    }
    return text_take(&table);
}

void assert_table(const char *folder, char *expected) {
    char *table = table_of(folder);
    assert_string_equal(table, expected);
    free(table);
    free(expected);
}

char *log_of(const char *folder, const json_t *record) {
    char *path = path_join(folder, text_in(record, "log"));
    char *content = read_file(path);
    free(path);
    return content;
}

const char *text_in(const json_t *object, const char *key) {
    const char *value = json_string_value(json_object_get(object, key));
    if (!value) {
        fail_msg("no text '%s'", key);
    }
    return value ? value : "";
}

double number_in(const json_t *object, const char *key) {
    if (!json_is_number(json_object_get(object, key))) {
        fail_msg("no number '%s'", key);
    }
    return json_number_value(json_object_get(object, key));
}

size_t count_lines(const char *path) {
    strings lines = lines_of(path);
    size_t count = lines.count;
    strings_free(&lines);
    return count;
}

typedef struct awaited_lines {
    const char *path;
    size_t count;
} awaited_lines;

static bool has_lines(void *argument) {
    const awaited_lines *awaited = argument;
    return count_lines(awaited->path) >= awaited->count;
}

void await_lines(const char *path, size_t count) {
    wait_until(has_lines, &(awaited_lines){path, count});
}

void assert_file(const char *path, const char *expected) {
    char *content = read_file(path);
    assert_string_equal(content, expected);
    free(content);
}

size_t count_living(void) {
    strings pids = lines_of("pids");
    size_t living = 0;
    for (size_t i = 0; i < pids.count; i++) {
        char *path = string_printf("/proc/%s/stat", pids.items[i]);
        text facts = {0};
        ablate_error ignored;
        /* In a container, nobody may be there to reap an orphan. */
        living += file_read(&facts, path, 4096, &ignored) == ABLATE_OK &&
                  !strstr(text_string(&facts), ") Z ");
        text_free(&facts);
        free(path);
    }
    strings_free(&pids);
    return living;
}

static bool none_living(void *unused) {
    (void)unused;
    return count_living() == 0;
}

void await_none_living(void) {
    wait_until(none_living, NULL);
}

pid_t noted_pid(size_t line) {
    strings pids = lines_of("pids");
    int64_t pid = 0;
    assert_true(line < pids.count && number_parse_int(pids.items[line], &pid) && pid > 1);
    strings_free(&pids);
    return (pid_t)pid;
}
