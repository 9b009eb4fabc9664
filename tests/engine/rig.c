#include "rig.h"

#include "base/file.h"

#include <string.h>

void check_near(double value, double expected, double tolerance, const char *file, int line) {
    if (!(fabs(value - expected) <= tolerance)) {
        print_error("%.9g is not within %.3g of %.9g\n", value, tolerance, expected);
        _fail(file, line);
    }
}

enum { STRIPES_COUNT = STRIPES_TRAIN + STRIPES_TEST, MOST_CHANNELS = 8 };

typedef struct stripes {
    int64_t height, width, channels, classes;
    uint8_t *pixels;
    int32_t labels[STRIPES_COUNT];
    float mean[MOST_CHANNELS], deviation[MOST_CHANNELS];
} stripes;

int32_t stripes_label(int64_t image, int64_t classes) {
    return (int32_t)ablate_random_below(1, (uint64_t)image, (uint32_t)classes);
}

static ablate_status load_stripes(void *state, const char *folder, ablate_data *data,
                                  ablate_error *error) {
    (void)folder;
    (void)error;
    stripes *self = state;
    const int64_t row = self->width * self->channels;
    const int64_t image = self->height * row;
    self->pixels = memory_new(STRIPES_COUNT, (size_t)image);
    for (int64_t i = 0; i < STRIPES_COUNT * image; i++) {
        const int64_t label = stripes_label(i / image, self->classes);
        const bool light = i % image / row / (label + 1) % 2 == 1;
        self->labels[i / image] = (int32_t)label;
        self->pixels[i] = (uint8_t)((light ? 120 : 0) + ablate_random_below(2, (uint64_t)i, 128));
    }
    for (int i = 0; i < MOST_CHANNELS; i++) {
        self->mean[i] = STRIPES_MEAN;
        self->deviation[i] = STRIPES_DEVIATION;
    }
    *data->shape =
        (ablate_data_shape){ABLATE_DATA_IMAGES,   (int32_t)self->classes,  (int32_t)self->height,
                            (int32_t)self->width, (int32_t)self->channels, self->mean,
                            self->deviation};
    *data->train = (ablate_split){STRIPES_TRAIN, self->pixels, self->labels};
    *data->test = (ablate_split){STRIPES_TEST, self->pixels + STRIPES_TRAIN * image,
                                 self->labels + STRIPES_TRAIN};
    return ABLATE_OK;
}

static void destroy_stripes(void *state) {
    free(((stripes *)state)->pixels);
}

static const ablate_dataset stripes_hooks = {.load = load_stripes};

static const ablate_plugin stripes_entry = {
    ABLATE_DATASET(stripes_hooks),
    .name = "stripes",
    .options = (const ablate_option[]){{ABLATE_OPTION(stripes, height, INT), .preset = "12"},
                                       {ABLATE_OPTION(stripes, width, INT), .preset = "12"},
                                       {ABLATE_OPTION(stripes, channels, INT), .preset = "3"},
                                       {ABLATE_OPTION(stripes, classes, INT), .preset = "3"},
                                       {0}},
    .state_size = sizeof(stripes),
    .destroy = destroy_stripes,
};

static void expect_ok(ablate_status status, const ablate_error *error) {
    if (status != ABLATE_OK) {
        fail_msg("%s", error->message);
    }
}

/* Found from the program, so that a build tree still works after it has been copied. */
static char *build_path(const char *path) {
    char *program = path_of_program();
    char *home = path_folder(program);
    char *found = string_printf("%s/../../%s", home, path);
    free(home);
    free(program);
    return found;
}

void rig_add_plugins(registry *plugins, const char *path) {
    char *folder = build_path(path);
    ablate_error error;
    expect_ok(registry_add_folder(plugins, folder, &error), &error);
    free(folder);
}

registry *rig_registry(void) {
    registry *plugins = registry_new();
    char *shipped = build_path("plugins");
    strings kinds = file_list(shipped);
    ablate_error error;
    for (size_t i = 0; i < kinds.count; i++) {
        char *folder = path_join(shipped, kinds.items[i]);
        expect_ok(registry_add_folder(plugins, folder, &error), &error);
        free(folder);
    }
    expect_ok(registry_add(plugins, &stripes_entry, "stripes", &error), &error);
    strings_free(&kinds);
    free(shipped);
    return plugins;
}

json_t *rig_config(void) {
    rig blank = {.config = json_object()};
    rig_set(&blank, "'dataset.name': 'stripes', 'model.name': 'airbench', 'model.widths': [8, 16],"
                    "'train.steps': 6, 'train.batch_size': 16,"
                    "'optimizer.filters.name': 'muon', 'optimizer.filters.lr': 0.2,"
                    "'optimizer.head.name': 'sgd', 'optimizer.head.lr': 0.2,"
                    "'optimizer.biases.name': 'sgd', 'optimizer.biases.lr': 0.02,"
                    "'optimizer.stem_bias.name': 'sgd', 'optimizer.stem_bias.lr': 0.02");
    return blank.config;
}

static device_spec spec_of(const char *name) {
    const char *kernels = string_after(name, "cuda") ? getenv("ABLATE_TEST_KERNELS") : NULL;
    return (device_spec){.name = name, .kernels = kernels, .threads = 1};
}

void rig_reopen(rig *self, const char *device_name) {
    ablate_error error;
    engine_close(self->engine);
    const device_spec spec = spec_of(device_name);
    expect_ok(engine_open(&self->engine, self->plugins, &spec, self->config, &error), &error);
}

static int open_rig(void **state) {
    rig *self = memory_new(1, sizeof *self);
    *self = (rig){.device_name = *state, .plugins = rig_registry(), .config = rig_config()};
    rig_reopen(self, self->device_name);
    *state = self;
    return 0;
}

static int close_rig(void **state) {
    rig *self = *state;
    engine_close(self->engine);
    json_decref(self->config);
    registry_close(self->plugins);
    free(self);
    return 0;
}

static bool has_device(const char *name) {
    registry *plugins = rig_registry();
    device found;
    ablate_error error;
    const device_spec spec = spec_of(name);
    const ablate_status status = device_open(&found, plugins, &spec, &error);
    if (status == ABLATE_BAD_INPUT) {
        printf("%s: skipped: %s\n", name, error.message);
    }
    device_close(&found);
    registry_close(plugins);
    return status != ABLATE_BAD_INPUT;
}

static int run_on(const char *device_name, const struct CMUnitTest *tests, size_t count) {
    struct CMUnitTest *rigged = memory_new(count, sizeof *rigged);
    for (size_t i = 0; i < count; i++) {
        rigged[i] = (struct CMUnitTest){tests[i].name, tests[i].test_func, open_rig, close_rig,
                                        (void *)device_name};
    }
    printf("%s:\n", device_name);
    const int failures = _cmocka_run_group_tests(device_name, rigged, count, NULL, NULL);
    free(rigged);
    return failures;
}

int rig_run_tests(const struct CMUnitTest *tests, size_t count) {
    enum { SKIPPED = 77 };
    const char *asked = getenv("ABLATE_TEST_DEVICE");
    if (asked && !has_device(asked)) {
        return SKIPPED;
    }
    return run_on(asked ? asked : "cpu", tests, count) != 0;
}

bool rig_on_cpu(const rig *self) {
    return string_equal(self->device_name, "cpu");
}

void rig_set(rig *self, const char *format, ...) {
    text object = {0};
    va_list arguments;
    va_start(arguments, format);
    text_add_char(&object, '{');
    text_vprintf(&object, format, arguments);
    text_add_char(&object, '}');
    va_end(arguments);
    for (char *quote = strchr(object.data, '\''); quote; quote = strchr(quote, '\'')) {
        *quote = '"';
    }
    json_t *changes = json_loads(object.data, 0, NULL);
    assert_non_null(changes);
    json_object_update(self->config, changes);
    json_decref(changes);
    text_free(&object);
}

/* The context travels as an option, since plugins have no other way in. */
typedef union test_trick {
    int64_t address;
    void *context;
} test_trick;

void rig_add_trick(rig *self, const char *name, const ablate_trick *hooks, void *context) {
    static const ablate_option options[] = {{ABLATE_OPTION(test_trick, address, INT)}, {0}};
    const ablate_plugin entry = {ABLATE_TRICK(*hooks), .name = name, .options = options,
                                 .state_size = sizeof(test_trick)};
    ablate_error error;
    expect_ok(registry_add(self->plugins, &entry, name, &error), &error);
    rig_set(self, "'trick.%s.enabled': true, 'trick.%s.address': %lld", name, name,
            (long long)(intptr_t)context);
}

void *context_of(const void *state) {
    return ((const test_trick *)state)->context;
}

ablate_status rig_try(rig *self, engine_result *result, ablate_error *error) {
    const json_t *config = self->config;
    const engine_job job = {.configs = &config, .config_count = 1, .seed = self->seed};
    return engine_train(self->engine, &job, result, error);
}

engine_result rig_train(rig *self) {
    engine_result result;
    ablate_error error;
    expect_ok(rig_try(self, &result, &error), &error);
    return result;
}

void rig_assert_refused(rig *self, ablate_status status, const char *words) {
    engine_result result;
    ablate_error error = {""};
    /* Bad input is found without training. */
    const ablate_status found = status == ABLATE_BAD_INPUT
                                    ? engine_preflight(self->engine, self->config, &error)
                                    : rig_try(self, &result, &error);
    assert_contains(error.message, words);
    assert_int_equal(found, status);
}

double metric_of(const engine_result *result, const char *name) {
    for (size_t i = 0; i < result->metric_count; i++) {
        if (string_equal(result->metrics[i].name, name)) {
            return result->metrics[i].value;
        }
    }
    return NAN;
}

void *fetch(const ablate_trial *trial, ablate_tensor tensor) {
    void *host = memory_new(ablate_tensor_bytes(tensor), 1);
    ablate_download(trial, host, tensor);
    return host;
}

const ablate_param *param_of(const ablate_trial *trial, const char *name) {
    int32_t i = 0;
    while (i < trial->param_count - 1 && !string_equal(trial->params[i]->name, name)) {
        i++;
    }
    assert_string_equal(trial->params[i]->name, name);
    return trial->params[i];
}

strings rig_optimizers(const rig *self) {
    strings all = registry_names(self->plugins, ABLATE_KIND_OPTIMIZER);
    strings names = {0};
    for (size_t i = 0; i < all.count; i++) {
        if (!string_equal(all.items[i], "torch")) {
            strings_add(&names, all.items[i]);
        }
    }
    strings_free(&all);
    return names;
}

void rig_set_groups(rig *self, const char *groups, const char *optimizer) {
    strings names = string_split(groups, " ");
    for (size_t i = 0; i < names.count; i++) {
        rig_set(self, "'optimizer.%s.name': '%s', 'optimizer.%s.lr': 0.01", names.items[i],
                optimizer, names.items[i]);
        rig_set(self, "'optimizer.%s.schedule': 'linear'", names.items[i]);
    }
    strings_free(&names);
}

void rig_use_transformer(rig *self) {
    text story = {0};
    for (uint64_t i = 0; i < 400; i++) {
        text_add_char(&story, (char)('a' + ablate_random_below(1, i, 26)));
    }
    write_file("story.txt", story.data);
    text_free(&story);
    json_object_del(self->config, "model.widths");
    rig_set(self, "'dataset.name': 'tokens', 'dataset.path': 'story.txt', 'dataset.context': 16,"
                  "'dataset.test_share': 0.2, 'model.name': 'transformer', 'model.width': 64,"
                  "'model.heads': 1, 'model.depth': 1, 'train.batch_size': 4");
    rig_set_groups(self, "hidden embedding gains", "adamw");
}

int rig_run_tests_in_scratch(const struct CMUnitTest *tests, size_t count) {
    void *scratch = NULL;
    if (scratch_enter(&scratch) != 0) {
        return 1;
    }
    setenv("ABLATE_DATA", "data", 1);
    const int failed = rig_run_tests(tests, count);
    return scratch_leave(&scratch) ? 1 : failed;
}
