#include "inspect/subject.h"

#include "base/memory.h"
#include "base/status.h"
#include "data/reader.h"
#include "plan/recipe.h"

#include <string.h>

enum { BATCHES = 64, MOST_BYTES = 256 << 20, STEPS = 100000 };

/* The stand-in for the data set */

typedef struct noise {
    int64_t classes, height, width, channels, features, context, count;
    uint64_t *examples;
    int32_t *labels;
    float *moments;
} noise;

#define SIZE_OPTION(field)                                                                         \
    { ABLATE_OPTION(noise, field, INT), .preset = "0" }

static const ablate_option noise_options[] = {
    SIZE_OPTION(classes),  SIZE_OPTION(height),  SIZE_OPTION(width), SIZE_OPTION(channels),
    SIZE_OPTION(features), SIZE_OPTION(context), SIZE_OPTION(count), {0},
};

static size_t example_bytes(const ablate_data_shape *shape) {
    return (size_t)shape->height * (size_t)shape->width * (size_t)shape->channels +
           (size_t)shape->features * sizeof(float);
}

static ablate_data_kind kind_of(const noise *self) {
    if (self->context) {
        return ABLATE_DATA_TOKENS;
    }
    return self->features ? ABLATE_DATA_VECTORS : ABLATE_DATA_IMAGES;
}

static ablate_status load_noise(void *state, const char *folder, ablate_data *data,
                                ablate_error *error) {
    (void)folder;
    noise *self = state;
    self->moments = memory_new(2 * (size_t)self->channels + 1, sizeof *self->moments);
    for (int64_t i = 0; i < 2 * self->channels; i++) {
        self->moments[i] = i < self->channels ? 0.5F : 0.29F;
    }
    *data->shape = (ablate_data_shape){kind_of(self),
                                       (int32_t)self->classes,
                                       (int32_t)self->height,
                                       (int32_t)self->width,
                                       (int32_t)self->channels,
                                       self->moments,
                                       self->moments + self->channels,
                                       (int32_t)self->features,
                                       (int32_t)self->context};
    const size_t words = (size_t)self->count * example_bytes(data->shape) / sizeof(uint64_t) + 1;
    self->examples = words < 4 * (size_t)MOST_BYTES ? malloc(words * sizeof(uint64_t)) : NULL;
    if (!self->examples) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "too little memory for such a batch");
    }
    for (size_t i = 0; i < words; i++) {
        const float pair[] = {self->features ? ablate_random_normal(1, i) : 0,
                              self->features ? ablate_random_normal(2, i) : 0};
        self->examples[i] = ablate_random_bits(0, i);
        if (self->features) {
            memcpy(&self->examples[i], pair, sizeof pair);
        }
    }
    self->labels = memory_new((size_t)self->count, sizeof *self->labels);
    for (int64_t i = 0; i < self->count; i++) {
        self->labels[i] = (int32_t)(i % self->classes);
    }
    *data->train = (ablate_split){self->count, self->examples, self->labels};
    *data->test = (ablate_split){1, self->examples, self->labels};
    return ABLATE_OK;
}

static ablate_status read_noise(void *state, const ablate_sequence_request *request,
                                ablate_error *error) {
    (void)error;
    const noise *self = state;
    for (int64_t row = 0; row < request->count; row++) {
        const ablate_key key = ablate_random_bits(0, (uint64_t)(request->first + row));
        for (int64_t i = 0; i <= self->context; i++) {
            request->rows[row][i] =
                (uint16_t)ablate_random_below(key, (uint64_t)i, (uint32_t)self->classes);
        }
    }
    return ABLATE_OK;
}

static void destroy_noise(void *state) {
    const noise *self = state;
    free(self->examples);
    free(self->labels);
    free(self->moments);
}

static ablate_status add_noise(const subject *self, ablate_error *error) {
    const ablate_dataset hooks = {.load = load_noise, .read = read_noise, .kind = self->data.kind};
    const ablate_plugin entry = {ABLATE_DATASET(hooks), .name = "stand_in_noise",
                                 .options = noise_options, .state_size = sizeof(noise),
                                 .destroy = destroy_noise};
    return registry_add(self->plugins, &entry, entry.name, error);
}

static void use_noise(const subject *self) {
    const char *key = NULL;
    json_t *value = NULL;
    void *next = NULL;
    json_object_foreach_safe(self->config, next, key, value) {
        if (string_after(key, "dataset.") || string_equal(key, "train.epochs")) {
            (void)json_object_del(self->config, key);
        }
    }
    const ablate_data_shape *data = &self->data;
    const int64_t fitting = MOST_BYTES / ((int64_t)example_bytes(data) * self->batch_size + 1) + 1;
    const int64_t count = self->batch_size * (fitting < BATCHES ? fitting : BATCHES);
    json_t *keys = json_pack("{s:s, s:i, s:i, s:i, s:i, s:i, s:i, s:I, s:I, s:i}", "dataset.name",
                             "stand_in_noise", "dataset.classes", data->classes, "dataset.height",
                             data->height, "dataset.width", data->width, "dataset.channels",
                             data->channels, "dataset.features", data->features, "dataset.context",
                             data->context, "dataset.count", (json_int_t)count, "train.batch_size",
                             (json_int_t)self->batch_size, "train.steps", STEPS);
    (void)json_object_update_new(self->config, keys);
}

/* The subject */

static ablate_status find_shape(ablate_data_shape *shape, const recipe *plan, ablate_error *error) {
    AUTO(dataset) data = {0};
    const ablate_dataset *hooks = &plan->dataset.plugin->hooks.dataset;
    ablate_status status = plugin_instantiate(&data.source, plan->dataset.plugin, plan->config,
                                              plan->dataset.prefix, error);
    if (status == ABLATE_OK &&
        !(hooks->outline && hooks->outline(data.source.state, &data.shape))) {
        AUTO_FREE char *folder = data_folder();
        status = dataset_read(&data, folder, error);
    }
    const ablate_data_shape *found = &data.shape;
    *shape = (ablate_data_shape){.kind = found->kind, .classes = found->classes};
    if (found->kind == ABLATE_DATA_IMAGES) {
        shape->height = found->height;
        shape->width = found->width;
        shape->channels = found->channels;
    } else if (found->kind == ABLATE_DATA_VECTORS) {
        shape->features = found->features;
    } else {
        shape->context = found->context;
    }
    return status;
}

ablate_status subject_open(subject *self, registry *plugins, const json_t *config,
                           ablate_error *error) {
    *self = (subject){plugins, json_deep_copy(config)};
    if (!json_object_get(config, "model.name")) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "this experiment has no built-in model");
    }
    AUTO(recipe) plan = {0};
    TRY(recipe_read(&plan, plugins, config, error));
    self->batch_size = plan.batch_size;
    self->workers = plan.workers;
    self->model = plan.model.plugin;
    return find_shape(&self->data, &plan, error);
}

void subject_free(subject *self) {
    json_decref(self->config);
}

ablate_status subject_inspect(subject *self, engine *trainer,
                              void (*look)(struct training *run, void *context), void *context,
                              ablate_error *error) {
    const ablate_status status = add_noise(self, error);
    use_noise(self);
    return status == ABLATE_OK ? engine_inspect(trainer, self->config, look, context, error)
                               : status;
}
