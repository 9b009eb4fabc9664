/* A release's trials end as they did then: from the start and from its checkpoints, with today's
 * plugins and with its own. */
#include "engine/rig.h"

#include "base/file.h"

#include <string.h>

#define RELEASE ABLATE_SOURCE_DIR "/tests/release/abi-1.1"
#define INPUTS ABLATE_SOURCE_DIR "/tests/release/inputs"

static const char *const trials[] = {"airbench", "ladder", "mlp", "transformer"};

/* Copies the checkpoint here, and returns its header. */
static json_t *take_checkpoint(const char *name) {
    char *path = string_printf(RELEASE "/%s.checkpoint", name);
    copy_file("trial.checkpoint", path);
    char *bytes = read_file(path);
    uint32_t length = 0;
    memcpy(&length, bytes + 12, sizeof length);
    json_t *header = json_loadb(bytes + 16, length, 0, NULL);
    assert_non_null(header);
    free(bytes);
    free(path);
    return header;
}

static void find_inputs(json_t *config) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(config, key, value) {
        if (json_is_string(value) && json_string_value(value)[0] == '/') {
            char *path = path_join(INPUTS, path_name(json_string_value(value)));
            json_string_set(value, path);
            free(path);
        }
    }
}

/* Processors differ in OpenBLAS's last bits, and a GPU has 16-bit activations. */
static void assert_as_released(const rig *self, const engine_result *result, const char *name) {
    char *path = string_printf(RELEASE "/%s.json", name);
    json_t *printed = json_load_file(path, 0, NULL);
    const json_t *row = json_array_get(json_object_get(printed, "rows"), 0);
    for (const char *const *metric = (const char *const[]){"loss", "train_loss", NULL}; *metric;
         metric++) {
        const double expected = json_number_value(json_object_get(row, *metric));
        print_message("%s: %s\n", name, *metric);
        assert_near(metric_of(result, *metric), expected,
                    expected * (rig_on_cpu(self) ? 1e-4 : 0.05));
    }
    json_decref(printed);
    free(path);
}

static void check_trial(rig *self, const char *name) {
    json_t *header = take_checkpoint(name);
    json_decref(self->config);
    self->config = json_incref(json_object_get(header, "config"));
    find_inputs(self->config);
    engine_result result = rig_train(self);
    assert_as_released(self, &result, name);

    if (rig_on_cpu(self)) {
        checkpointing kept = {.path = "trial.checkpoint",
                              .identity = json_string_value(json_object_get(header, "identity")),
                              .every_s = INFINITY};
        const json_t *config = self->config;
        const engine_job job = {.configs = &config, .config_count = 1, .checkpoint = &kept};
        ablate_error error = {""};
        (void)engine_train(self->engine, &job, &result, &error);
        assert_string_equal(error.message, "");
        assert_true(kept.resumed_s > 0);
        assert_as_released(self, &result, name);
    }
    json_decref(header);
}

static void check_trials(rig *self, bool with_transformer) {
    for (size_t i = 0; i < COUNT_OF(trials); i++) {
        const bool has_data = !string_equal(trials[i], "ladder") ||
                              file_is_folder("/usr/share/datasets/fashion-mnist");
        if (has_data && (with_transformer || !string_equal(trials[i], "transformer"))) {
            check_trial(self, trials[i]);
        }
    }
}

static void todays_plugins_train_and_resume(void **state) {
    check_trials(*state, true);
}

static void the_released_plugins_train_and_resume(void **state) {
    rig *self = *state;
    registry *todays = self->plugins;
    self->plugins = registry_new();
    rig_add_plugins(self->plugins, "tests/abi/1.1");
    assert_non_null(registry_find(self->plugins, ABLATE_KIND_MODEL, "airbench"));
    rig_add_plugins(self->plugins, "plugins/backends");
    for (size_t i = 0; i < registry_count(todays); i++) {
        const plugin *other = registry_at(todays, i);
        ablate_error error;
        if (other->entry.kind != ABLATE_KIND_BACKEND &&
            !registry_find(self->plugins, other->entry.kind, other->entry.name)) {
            assert_int_equal(registry_add(self->plugins, &other->entry, other->path, &error),
                             ABLATE_OK);
        }
    }
    rig_reopen(self, self->device_name);
    const char *kernels = getenv("ABLATE_TEST_KERNELS"); /* the released transformer needs bf16 */
    check_trials(self, !kernels || !string_equal(kernels, "general"));
    engine_close(self->engine);
    self->engine = NULL;
    registry_close(self->plugins);
    self->plugins = todays;
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(todays_plugins_train_and_resume),
                                       cmocka_unit_test(the_released_plugins_train_and_resume)};
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
