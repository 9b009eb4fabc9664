#include "base/file.h"
#include "base/memory.h"
#include "loader/registry.h"
#include "support/support.h"

#include <string.h>

typedef struct every_type {
    bool flag;
    int64_t count;
    double rate;
    int mode;
    const char *label;
    ablate_ints sizes;
    ablate_reals weights;
} every_type;

static const char *const modes[] = {"slow", "fast", NULL};

static const ablate_option every_option[] = {
    {ABLATE_OPTION(every_type, flag, BOOL), .preset = "yes"},
    {ABLATE_OPTION(every_type, count, INT), .min = 1, .max = 9},
    {ABLATE_OPTION(every_type, rate, REAL), .preset = "0.5"},
    {ABLATE_OPTION(every_type, mode, CHOICE), .preset = "fast", .choices = modes},
    {ABLATE_OPTION(every_type, label, TEXT), .preset = "plain"},
    {ABLATE_OPTION(every_type, sizes, INTS), .preset = "1 2"},
    {ABLATE_OPTION(every_type, weights, REALS), .preset = "0.5, 1.5"},
    {0},
};

static const ablate_trick hooks = {.priority = 5, .prediction_only = true};

static const ablate_plugin whole = {ABLATE_TRICK(hooks), .name = "whole", .options = every_option,
                                    .state_size = sizeof(every_type)};

static void options_reach_the_state(void **state) {
    (void)state;
    registry *plugins = registry_new();
    ablate_error error;
    assert_int_equal(registry_add(plugins, &whole, "memory", &error), ABLATE_OK);
    const plugin *source = registry_find(plugins, ABLATE_KIND_TRICK, "whole");
    plugin_instance instance;
    assert_int_equal(plugin_instantiate(&instance, source, NULL, "x.", &error), ABLATE_BAD_INPUT);
    assert_string_equal(error.message, "x.count is missing");

    json_t *config = json_pack("{s:i, s:s, s:[iii], s:i}", "x.count", 4, "x.label", "mine",
                               "x.sizes", 7, 8, 9, "y.rate", 3);
    assert_int_equal(plugin_instantiate(&instance, source, config, "x.", &error), ABLATE_OK);
    json_decref(config);
    const every_type *filled = instance.state;
    assert_true(filled->flag && filled->count == 4 && filled->rate == 0.5 && filled->mode == 1);
    assert_string_equal(filled->label, "mine");
    assert_true(filled->sizes.count == 3 && filled->sizes.values[2] == 9);
    assert_true(filled->weights.count == 2 && filled->weights.values[1] == 1.5);
    plugin_instance_destroy(&instance);
    registry_close(plugins);
}

/* An older plugin's structs are shorter. Exact heap copies let a sanitizer see an overread. */
static void an_older_plugin_is_padded_with_zeros(void **state) {
    (void)state;
    const size_t row_size = offsetof(ablate_option, min);
    char *rows = memory_new(3, row_size);
    memcpy(rows, &every_option[0], row_size);
    memcpy(rows + row_size, &every_option[1], row_size);
    ablate_plugin older = whole;
    older.size = offsetof(ablate_plugin, check);
    older.option_size = (uint32_t)row_size;
    older.options = (const ablate_option *)rows;
    older.hooks_size = offsetof(ablate_trick, prediction_only);
    void *entry = memcpy(memory_new(1, older.size), &older, older.size);

    registry *plugins = registry_new();
    ablate_error error;
    assert_int_equal(registry_add(plugins, entry, "memory", &error), ABLATE_OK);
    const plugin *copy = registry_at(plugins, 0);
    assert_int_equal(copy->hooks.trick.priority, 5);
    assert_false(copy->hooks.trick.prediction_only);
    assert_string_equal(copy->entry.options[1].name, "count");
    assert_true(copy->entry.options[1].max == 0 && !copy->entry.options[2].name);
    registry_close(plugins);
    free(entry);
    free(rows);
}

static void expect_refusal(const ablate_plugin *entry, const char *cause) {
    registry *plugins = registry_new();
    ablate_error error;
    assert_int_equal(registry_add(plugins, entry, "my.so", &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "my.so: ");
    assert_contains(error.message, cause);
    assert_int_equal(registry_count(plugins), 0);
    registry_close(plugins);
}

static void faulty_descriptors_are_refused(void **state) {
    (void)state;
    static const ablate_optimizer idle = {0};
    static const ablate_option bad_preset[] = {
        {ABLATE_OPTION(every_type, rate, REAL), .preset = "2", .max = 1}, {0}};
    expect_refusal(&(ablate_plugin){.name = "bare"}, "must start with ABLATE_TRICK");
    expect_refusal(&(ablate_plugin){ABLATE_TRICK(hooks), .name = "My Trick"}, "lower-case");
    expect_refusal(&(ablate_plugin){ABLATE_OPTIMIZER(idle), .name = "idle"}, "must provide update");
    ablate_plugin faulty = whole;
    faulty.abi_minor++;
    expect_refusal(&faulty, "built for plugin ABI");
    faulty = whole;
    faulty.state_size--;
    expect_refusal(&faulty, "option 'weights' lies outside the state");
    faulty.options = bad_preset;
    expect_refusal(&faulty, "option 'rate' has a preset");
}

static void back_ends_load_only_on_demand(void **state) {
    (void)state;
    write_file("backends/broken.so", "not a shared object");
    registry *plugins = registry_new();
    ablate_error error;
    assert_int_equal(registry_add_folder(plugins, "backends", &error), ABLATE_OK);
    assert_contains(registry_backend_path(plugins, "broken"), "/backends/broken.so");
    const plugin *backend = NULL;
    assert_int_equal(registry_load_backend(&backend, plugins, "broken", &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "broken.so: file too short");
    assert_int_equal(registry_load_backend(&backend, plugins, "brokn", &error), ABLATE_BAD_INPUT);
    assert_contains(error.message, "did you mean 'broken'?");
    registry_close(plugins);
}

static void expect_plugins(const char *path, const char *argument, int status, const char *part) {
    assert_int_equal(setenv("ABLATE_PLUGIN_PATH", path, 1), 0);
    process result = run_ablate("plugins", argument);
    assert_status(result, status);
    assert_contains(status ? result.err : result.out, part);
    process_free(&result);
}

static void the_path_adds_plugins_but_never_the_working_directory(void **state) {
    (void)state;
    copy_file("good.so", SAMPLES "good.so");
    copy_file("plugins/tricks/good.so", SAMPLES "good.so");
    copy_file("mine/good.so", SAMPLES "good.so");
    expect_plugins("::absent:", "sample", 2, "unknown plugin 'sample'");
    expect_plugins("mine:./mine", "sample", 0, "a number from 0 to 2");
    expect_plugins("mine", "trick.sample", 0, "A trick from outside");
    expect_plugins("mine", "smaple", 2, "did you mean 'sample'?");
    expect_plugins("mine", "--format=csv", 0, "trick,sample,A trick from outside");
    expect_plugins("mine", "--format=json", 0, "\"name\": \"sample\"");
}

static void a_users_plugin_takes_the_place_of_a_shipped_one(void **state) {
    (void)state;
    copy_file("mine/a.so", ABLATE_BUILD_DIR "/plugins/tricks/cutout.so");
    copy_file("yours/b.so", ABLATE_BUILD_DIR "/plugins/tricks/cutout.so");
    copy_file("backends/cpu.so", ABLATE_BUILD_DIR "/plugins/backends/cpu.so");
    expect_plugins("mine", "cutout", 0, "/mine/a.so");
    process result = run_ablate("check", "demo");
    assert_status(result, 0);
    assert_contains(result.err, "/mine/a.so takes the place of the shipped trick 'cutout'.");
    process_free(&result);
    expect_plugins("mine:yours", "cutout", 2, "b.so: duplicate name");

    char *own = path_absolute("backends/cpu.so");
    expect_plugins("backends", "cpu", 0, own);
    free(own);
}

static void faulty_files_are_refused(void **state) {
    (void)state;
    copy_file("abi/a.so", SAMPLES "other_abi.so");
    copy_file("symbol/a.so", SAMPLES "no_symbol.so");
    copy_file("twice/a.so", SAMPLES "good.so");
    copy_file("twice/b.so", SAMPLES "good.so");
    write_file("text/a.so", "");
    expect_plugins("abi", NULL, 2, "abi/a.so: built for plugin ABI 7.");
    expect_plugins("symbol", NULL, 2, "lacks the symbol ablate_entry");
    expect_plugins("twice", NULL, 2, "b.so: duplicate name: there is already a trick 'sample', in");
    expect_plugins("text", NULL, 2, "cannot load the plugin");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_reach_the_state),
        cmocka_unit_test(an_older_plugin_is_padded_with_zeros),
        cmocka_unit_test(faulty_descriptors_are_refused),
        scratch_test(back_ends_load_only_on_demand),
        scratch_test(the_path_adds_plugins_but_never_the_working_directory),
        scratch_test(a_users_plugin_takes_the_place_of_a_shipped_one),
        scratch_test(faulty_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
