#include "data/reader.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "loader/compatibility.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

char *data_folder(void) {
    const char *chosen = getenv("ABLATE_DATA");
    if (chosen && chosen[0]) {
        return string_copy(chosen);
    }
    /* The XDG specification has relative paths ignored. */
    const char *cache = getenv("XDG_CACHE_HOME");
    if (cache && cache[0] == '/') {
        return path_join(cache, "ablate");
    }
    const char *home = getenv("HOME");
    return path_join(home && home[0] ? home : ".", ".cache/ablate");
}

static ablate_status check_image_shape(const ablate_data_shape *shape, const char *name,
                                       ablate_error *error) {
    if (shape->classes < 2 || shape->channels < 1 || shape->height < 1 ||
        shape->height > INT16_MAX || shape->width < 1 || shape->width > INT16_MAX || !shape->mean ||
        !shape->deviation) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give images with a size, means and deviations, in two "
                           "classes or more",
                           name);
    }
    for (int32_t channel = 0; channel < shape->channels; channel++) {
        const float deviation = shape->deviation[channel];
        if (!isfinite(shape->mean[channel]) || !isfinite(deviation) || deviation <= 0) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "dataset %s: channel %d needs a finite mean and a deviation above 0",
                               name, channel);
        }
    }
    return ABLATE_OK;
}

static ablate_status check_shape(const dataset *self, ablate_error *error) {
    const ablate_data_shape *shape = &self->shape;
    const char *name = self->source.plugin->entry.name;
    const ablate_data_kind declared = data_kind_of(self->source.plugin);
    if (shape->kind != declared) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give %s, or name another kind among its hooks", name,
                           data_kind_name(declared));
    }
    if (declared == ABLATE_DATA_VECTORS && (shape->features < 1 || shape->classes < 2)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give vectors with features, in two classes or more",
                           name);
    }
    if (declared == ABLATE_DATA_TOKENS &&
        (shape->context < 1 || shape->classes < 2 || shape->classes > UINT16_MAX + 1 ||
         self->train.count < 1 || self->test.count < 0)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give training sequences with a context, from a "
                           "vocabulary of 2 to %d tokens",
                           name, UINT16_MAX + 1);
    }
    return declared == ABLATE_DATA_IMAGES ? check_image_shape(shape, name, error) : ABLATE_OK;
}

static ablate_status check_split(const dataset *self, const ablate_split *split, const char *part,
                                 ablate_error *error) {
    const char *name = self->source.plugin->entry.name;
    /* So that one index reaches every row of both splits of vectors. */
    const int32_t most = self->shape.kind == ABLATE_DATA_VECTORS ? INT32_MAX / 2 : INT32_MAX;
    if (split->count < 1 || split->count > most || !split->inputs || !split->labels) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "dataset %s must give 1 to %d labelled %s examples", name, most, part);
    }
    for (int64_t i = 0; i < split->count; i++) {
        if (split->labels[i] < 0 || split->labels[i] >= self->shape.classes) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "dataset %s: %s example %" PRId64 " has the label %d, not 0 to %d",
                               name, part, i, split->labels[i], self->shape.classes - 1);
        }
    }
    return ABLATE_OK;
}

static ablate_status check_content(const dataset *self, ablate_error *error) {
    TRY(check_shape(self, error));
    if (self->shape.kind == ABLATE_DATA_TOKENS) {
        return ABLATE_OK;
    }
    TRY(check_split(self, &self->train, "training", error));
    return check_split(self, &self->test, "test", error);
}

static int compare_hashes(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* By content, so that copies and links show too. */
static int64_t count_leaked(const dataset *self) {
    const ablate_data_shape *shape = &self->shape;
    const size_t bytes =
        shape->kind == ABLATE_DATA_VECTORS
            ? (size_t)shape->features * sizeof(float)
            : (size_t)shape->height * (size_t)shape->width * (size_t)shape->channels;
    const size_t count = (size_t)self->train.count;
    AUTO_FREE uint64_t *hashes = memory_new(count, sizeof *hashes);
    for (size_t i = 0; i < count; i++) {
        hashes[i] = XXH3_64bits((const char *)self->train.inputs + i * bytes, bytes);
    }
    qsort(hashes, count, sizeof *hashes, compare_hashes);
    int64_t leaked = 0;
    for (size_t i = 0; i < (size_t)self->test.count; i++) {
        const uint64_t hash = XXH3_64bits((const char *)self->test.inputs + i * bytes, bytes);
        leaked += bsearch(&hash, hashes, count, sizeof hash, compare_hashes) != NULL;
    }
    return leaked;
}

/* Published splits are what they are, and drawn ones are not there yet. */
static void warn_of_leak(dataset *self) {
    const ablate_dataset *hooks = &self->source.plugin->hooks.dataset;
    if (self->shape.kind == ABLATE_DATA_TOKENS || hooks->draw ||
        (hooks->source && hooks->source(self->source.state))) {
        return;
    }
    const int64_t leaked = count_leaked(self);
    const size_t used = strlen(self->remarks);
    if (leaked) {
        (void)snprintf(self->remarks + used, sizeof self->remarks - used,
                       "\nwarning: %" PRId64 " of the %" PRId64 " test examples are the same as "
                       "training examples, so the test results are too good\n",
                       leaked, self->test.count);
    }
}

ablate_status dataset_read(dataset *self, const char *folder, ablate_error *error) {
    const plugin *source = self->source.plugin;
    ablate_data data = {.shape = &self->shape, .train = &self->train, .test = &self->test};
    const ablate_status status =
        source->hooks.dataset.load(self->source.state, folder, &data, error);
    (void)snprintf(self->remarks, sizeof self->remarks, "%.*s", (int)sizeof data.remarks - 1,
                   data.remarks);
    TRY(status ? status : check_content(self, error));
    warn_of_leak(self);
    return ABLATE_OK;
}

ablate_status dataset_draw(dataset *self, uint64_t seed, ablate_error *error) {
    TRY(self->source.plugin->hooks.dataset.draw(self->source.state, seed, error));
    return check_content(self, error);
}

void dataset_free(dataset *self) {
    plugin_instance_destroy(&self->source);
    *self = (dataset){0};
}
