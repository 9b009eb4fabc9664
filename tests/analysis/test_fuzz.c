/* Damaged CSV files, records and plans give tables or a message, and never a crash. Run it under
 * the sanitizers. ABLATE_FUZZ_ROUNDS asks for a longer run. */
#include "analysis/rig.h"
#include "analysis/sources.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "render/print.h"

#include <ablate/random.h>
#include <string.h>

#define VERSION1 ABLATE_SOURCE_DIR "/tests/analysis/version1"

static uint64_t count_rounds(void) {
    const char *asked = getenv("ABLATE_FUZZ_ROUNDS");
    int64_t turns = 400;
    assert_true(!asked || number_parse_int(asked, &turns));
    return (uint64_t)turns;
}

static size_t pick(ablate_key *key, size_t count) {
    *key = ablate_random_bits(*key, 0);
    return ablate_random_below(*key, 1, (uint32_t)count);
}

/* Copies `clean` with a few runs of bytes dropped, or replaced by a byte or a telling word. */
static text damage(const char *clean, ablate_key key) {
    static const char *const words[] = {
        "\n", "\r",       "\"",       "'",       ",",
        ";",  ".",        " ",        "=",       "+",
        "-",  "#",        "\\",       "0",       "{",
        "}",  "e9",       "e308",     "e-320",   "nan",
        "%s", "\xff\xfe", "\xc2\xa0", "\\u0000", "99999999999999999999"};
    const size_t length = strlen(clean);
    const size_t edits = 1 + pick(&key, 4);
    text damaged = {0};
    for (size_t at = 0; at < length;) {
        if (pick(&key, length) >= edits) {
            text_add_char(&damaged, clean[at++]);
        } else if (pick(&key, 4) == 0) {
            text_add_char(&damaged, (char)pick(&key, 256));
        } else {
            text_add(&damaged, pick(&key, 4) ? words[pick(&key, COUNT_OF(words))] : "");
            at += pick(&key, 4);
        }
    }
    return damaged;
}

/* Some file systems wait for the disk when a file is overwritten. */
static void write_anew(const char *path, const text *content) {
    (void)remove(path);
    write_bytes(path, text_string(content), content->length);
}

static void assert_prints(const results *subject, uint64_t round) {
    const grid_format format = (grid_format)(round % (GRID_JSON + 1));
    char *printed = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&printed, &size);
    ablate_error error;
    assert_int_equal(print_tables(out, subject, &(print_request){format}, &error), ABLATE_OK);
    assert_int_equal(fflush(out), 0);
    json_t *data = json_loads(printed, 0, NULL);
    assert_true(format != GRID_JSON || json_is_array(json_object_get(data, "rows")));
    assert_true(!strchr(printed, '\x1b'));
    export_trials(out, subject);
    assert_int_equal(fclose(out), 0);
    json_decref(data);
    free(printed);
}

/* Returns whether the source was accepted. */
static bool tabulate(const char *path, uint64_t round) {
    sources read;
    ablate_error error;
    ablate_status status =
        sources_read(&read, &(sources_request){&path, 1, .older = round % 2}, &error);
    status = status ? status : print_check_request(read.results, &(print_request){0}, &error);
    if (status == ABLATE_OK) {
        assert_prints(read.results, round);
    } else {
        assert_int_equal(status, ABLATE_BAD_INPUT);
        assert_contains(error.message, path);
    }
    sources_free(&read);
    return status == ABLATE_OK;
}

static void damaged_csv_files(void **state) {
    (void)state;
    static const char *const files[] = {
        "setting,seed,x\nbaseline,0,1.5\nno-a,0,2\nno-b,0,3\nno-a+no-b,0,4\nbaseline,1,1\nno-a,1,"
        "7\n"
        "no-b,1,2.25\nno-a+no-b,1,9\n",
        "Title\n\nSetting;Loss;train_s;device\nlr=1 w=8 8;1,5;2;a\nlr=2 w=8 8;1.200,5;3;b\n"
        "\"lr=1 w=4\";7;1;a\nlr=1 w=4;8;1;a\n",
        "setting,seed,status,x,stage\nbaseline k=1,0,ok,1,\nb k=1,0,diverged,,\nb k=2,0,ok,3,\n"
        "baseline,9,ok,1,fresh\nb,9,ok,2,fresh\nb k=2,9,ok,2,fresh\n",
        ",value,params_a,params_steps,params_seed,state\n0,1,x,1,0,COMPLETE\n1,2,x,2,0,COMPLETE\n"
        "2,,y,1,,FAIL\n3,4,y,2,0,RUNNING\n4,5,y,2,1,COMPLETE\n",
        "setting,seed,x\nbaseline workload=a steps=1,0,1\nbaseline workload=a steps=2,0,2\n"
        "b workload=a steps=1,0,1.5\nb workload=a steps=2,0,3\nb workload=c steps=2,0,3\n",
        "{\"config\":{\"a\":1,\"b\":{\"c\":[1]}},\"loss\":2,\"step\":5}\n\n"
        "{\"config\":{\"a\":2,\"b\":{\"c\":\"x\"}},\"loss\":NaN,\"step\":5}\n",
    };
    const uint64_t turns = 5 * count_rounds();
    uint64_t accepted = 0;
    for (uint64_t round = 0; round < turns; round++) {
        text content = damage(files[round % COUNT_OF(files)], ablate_random_key(round, "csv"));
        const char *path = *files[round % COUNT_OF(files)] == '{' ? "a.jsonl" : "a.csv";
        write_anew(path, &content);
        accepted += tabulate(path, round);
        text_free(&content);
    }
    assert_in_range(accepted, turns / 10, turns * 9 / 10);
}

/* Damage to a plan's bytes rarely gets past the JSON parser, so this replaces whole values. */
static json_t *damage_values(json_t *value, ablate_key *key) {
    static const char *const others[] = {"null",      "true",         "-1",           "1e308",
                                         "\"\"",      "\"baseline\"", "[]",           "[[]]",
                                         "[1,\"a\"]", "{}",           "\"factorial\""};
    if (pick(key, 60) == 0) {
        return json_loads(others[pick(key, COUNT_OF(others))], JSON_DECODE_ANY, NULL);
    }
    json_t *copy = json_copy(value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        (void)json_array_set_new(copy, i, damage_values(json_array_get(value, i), key));
    }
    const char *name = NULL;
    json_t *member = NULL;
    json_object_foreach(value, name, member) {
        (void)json_object_set_new(copy, name, damage_values(member, key));
    }
    return copy;
}

static void copy_damaged(const char *subfolder, ablate_key key) {
    char *folder = path_join(VERSION1, subfolder);
    strings names = file_list(folder);
    for (size_t i = 0; i < names.count; i++) {
        char *from = path_join(folder, names.items[i]);
        char *to = string_printf("run/%s/%s", subfolder, names.items[i]);
        char *clean = read_file(from);
        json_t *stored = json_loads(clean, 0, NULL);
        json_t *damaged = stored ? damage_values(stored, &key) : NULL;
        char *printed = json_dumps(damaged, JSON_ENCODE_ANY);
        text content = damage(printed ? "" : clean, key);
        text_add(&content, printed ? printed : "");
        write_anew(to, &content);
        text_free(&content);
        free(printed);
        json_decref(damaged);
        json_decref(stored);
        free(clean);
        free(to);
        free(from);
    }
    strings_free(&names);
    free(folder);
}

static void damaged_run_folders(void **state) {
    (void)state;
    const uint64_t turns = count_rounds();
    uint64_t accepted = 0;
    for (uint64_t round = 0; round < turns; round++) {
        copy_damaged("plans", ablate_random_key(round, "plans"));
        copy_damaged("trials", ablate_random_key(round, "trials"));
        accepted += tabulate("run", round);
    }
    assert_true(accepted > turns * 9 / 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(damaged_csv_files),
        scratch_test(damaged_run_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
