#include "tools/measure/rig.h"

int rig_enter(void **state) {
    const int failed = built_in_enter(state);
    setenv("ABLATE_PLUGIN_PATH", "mine:" MOCK_BACKEND_FOLDER, 1);
    setenv("LD_LIBRARY_PATH", MOCK_NVML_FOLDER, 1);
    setenv("MOCK_NVML", "nvml.txt", 1);
    unsetenv("MOCK_FAULT");
    unsetenv("MOCK_GPUS");
    return failed;
}

void write_gauges(const char *lines) {
    char *script = string_printf("driver 580.1\ngpu GPU-other\npower_mw 1\n"
                                 "gpu GPU-0\nname Mock GPU\n%s",
                                 lines);
    write_file("nvml.txt", script);
    free(script);
}

void write_script(const char *script) {
    write_file("trial.sh", script);
    write_file("study.ini", "[experiment]\nseeds = 5..6\nmetric = accuracy\n[command]\n"
                            "run = sh trial.sh {trick} {seed}\ntrick = true\n" ABLATION);
}

const json_t *journal_of(const char *kind) {
    static json_t *journals;
    json_decref(journals);
    journals = journals_read(FOLDER, kind);
    assert_true(json_array_size(journals) > 0);
    return json_array_get(journals, json_array_size(journals) - 1);
}

const json_t *rows_of_part(const char *part) {
    static json_t *table;
    json_decref(table);
    table = json_loads(expect_ablate(0, "table", FOLDER, "--format=json", "--part", part)->out, 0,
                       NULL);
    return json_object_get(table, "rows");
}

void check_between(double value, double low, double high, const char *file, int line) {
    if (!(value >= low && value <= high)) {
        print_error("%g is not between %g and %g\n", value, low, high);
        _fail(file, line);
    }
}
