/* Weights as safetensors, and predictions as NumPy arrays. Both formats are a padded text header,
 * followed by the numbers as they lie in a little-endian host's memory. */
#include "engine/training.h"

#include "base/file.h"
#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the saved files are little-endian");

enum { SAFETENSORS_ALIGNMENT = 8, NPY_ALIGNMENT = 64, NPY_PREFIX_BYTES = 10 };

static void save_file(training *self, const char *stem, saved_kind kind, const text *content) {
    AUTO_FREE char *path = saved_path(stem, kind);
    ablate_error error;
    training_fail(self, file_write(path, content, &error), error.message);
}

/* In an evaluation all replicas are equal, so the first is saved. */
static size_t replica_bytes(const ablate_param *param) {
    return ablate_tensor_bytes(ablate_tensor_at(param->value, 0));
}

/* Without the replica axis. */
static json_t *describe_param(const ablate_param *param, size_t offset) {

    json_t *shape = json_array();
    for (int32_t axis = 1; axis < param->value.rank; axis++) {
        (void)json_array_append_new(shape, json_integer(param->value.shape[axis]));
    }
    const size_t end = offset + replica_bytes(param);
    return json_pack("{s:s, s:o, s:[I, I]}", "dtype", "F32", "shape", shape, "data_offsets",
                     (json_int_t)offset, (json_int_t)end);
}

static char *describe_weights(const training *self) {
    AUTO_FREE char *config =
        json_dumps(self->job->configs[self->variant], JSON_COMPACT | JSON_SORT_KEYS);
    json_auto_t *header = json_pack("{s:{s:s, s:o}}", "__metadata__", "config", config, "seed",
                                    json_sprintf("%" PRIu64, self->job->seed));
    size_t offset = 0;
    for (size_t i = 0; i < self->param_count; i++) {
        const ablate_param *param = self->params[i];
        /* A model need not give each parameter a name of its own. */
        AUTO_FREE char *name = json_object_get(header, param->name)
                                   ? string_printf("%s#%zu", param->name, i)
                                   : string_copy(param->name);
        (void)json_object_set_new_nocheck(header, name, describe_param(param, offset));
        offset += replica_bytes(param);
    }
    return json_dumps(header, JSON_COMPACT);
}

void training_save_weights(training *self) {
    if (!save_wanted(self->job->save, SAVED_WEIGHTS)) {
        return;
    }
    AUTO_FREE char *header = describe_weights(self);
    if (!header) {
        training_fail(self, ABLATE_FAILED, "cannot save the weights: a name is not UTF-8");
        return;
    }
    const uint64_t padding = -strlen(header) % SAFETENSORS_ALIGNMENT;
    const uint64_t length = strlen(header) + padding;
    AUTO(text) content = {0};
    text_add_bytes(&content, &length, sizeof length);
    text_printf(&content, "%s%*s", header, (int)padding, "");

    AUTO_FREE float *weights = training_fetch(self, self->trial.weights);
    for (size_t i = 0; i < self->param_count; i++) {
        const ablate_param *param = self->params[i];
        text_add_bytes(&content, weights + param->offset, replica_bytes(param));
    }
    save_file(self, self->job->stems[self->variant], SAVED_WEIGHTS, &content);
}

static void save_logits(training *self, const char *stem, const float *logits, int64_t rows) {
    const int32_t classes = self->trial.data->classes;
    AUTO_FREE char *header = string_printf(
        "{'descr': '<f4', 'fortran_order': False, 'shape': (%" PRId64 ", %d)}", rows, classes);
    const size_t padding = -(NPY_PREFIX_BYTES + strlen(header) + 1) % NPY_ALIGNMENT;
    const uint16_t length = (uint16_t)(strlen(header) + padding + 1);
    AUTO(text) content = {0};
    text_add_bytes(&content, "\x93NUMPY\1\0", NPY_PREFIX_BYTES - sizeof length);
    text_add_bytes(&content, &length, sizeof length);
    text_printf(&content, "%s%*s\n", header, (int)padding, "");
    text_add_bytes(&content, logits, (size_t)(rows * classes) * sizeof *logits);
    save_file(self, stem, SAVED_PREDICTIONS, &content);
}

void training_save_predictions(training *self, const float *test_logits, const float *held_logits) {
    const engine_job *job = self->job;
    if (!save_wanted(job->save, SAVED_PREDICTIONS)) {
        return;
    }
    if (held_logits) {
        AUTO_FREE char *stem = string_printf("%s.val", job->stems[self->variant]);
        save_logits(self, stem, held_logits, self->data.validation.count);
    }
    save_logits(self, job->stems[self->variant], test_logits, self->data.test.count);
}
