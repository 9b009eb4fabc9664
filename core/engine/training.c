/* What all files of the engine do with a training: wait, read its clock, fail, record, allocate,
 * and call its tricks. */
#include "engine/training.h"

#include "base/clock.h"
#include "base/memory.h"

char *instance_name(const instance *self) {
    if (!self) {
        return string_copy("host");
    }
    const ablate_plugin *entry = &self->instance.plugin->entry;
    return string_printf("%s %s%s%s", plugin_kind_name(entry->kind), entry->name,
                         self->group ? " of group " : "", self->group ? self->group : "");
}

void training_fail(training *self, ablate_status status, const char *message) {
    if (status == ABLATE_OK || self->status != ABLATE_OK) {
        return;
    }
    AUTO_FREE char *culprit = self->active ? instance_name(self->active) : NULL;
    self->status = ablate_fail(&self->error, status, "%s%s%s", culprit ? culprit : "",
                               culprit ? ": " : "", message);
}

ablate_tensor training_allocate(training *self, const char *name, ablate_tensor shape) {
    shape.data = NULL;
    ablate_error cause;
    const ablate_status status =
        self->status == ABLATE_OK
            ? pool_take(self->pool, &shape.data, ablate_tensor_bytes(shape), &cause)
            : ABLATE_OK;
    if (status != ABLATE_OK) {
        AUTO_FREE char *message = string_printf("cannot allocate %s: %s", name, cause.message);
        training_fail(self, status, message);
        shape.data = NULL;
    }
    return shape;
}

bool training_reserve(training *self, ablate_tensor *spare, const char *name, ablate_tensor shape) {
    if (!spare->data) {
        *spare = training_allocate(self, name, shape);
    }
    return self->status == ABLATE_OK;
}

float *training_fetch(const training *self, ablate_tensor values) {
    float *host = memory_new(1, ablate_tensor_bytes(values));
    if (ablate_tensor_count(values) > 0) {
        ablate_download(&self->trial, host, values);
    }
    return host;
}

double training_sum(const training *self, ablate_tensor values) {
    AUTO_FREE float *host = training_fetch(self, values);
    double sum = 0;
    for (int64_t i = 0; i < ablate_tensor_count(values); i++) {
        sum += host[i];
    }
    return sum;
}

void training_wait(training *run) {
    const device *target = run->pool->device;
    ablate_error error;
    if (target->backend->wait(target->handle, &error) != ABLATE_OK) {
        training_fail(run, ABLATE_FAILED, error.message);
    }
}

double training_seconds(const training *run) {
    return clock_seconds() - run->started_at - run->paused_s;
}

static bool set_metric(engine_result *result, const char *name, double value) {
    size_t i = 0;
    while (i < result->metric_count && !string_equal(result->metrics[i].name, name)) {
        i++;
    }
    if (i == ENGINE_MAX_METRICS) {
        return false;
    }
    result->metrics[i] = (trial_metric){name, value};
    result->metric_count += i == result->metric_count;
    return true;
}

void training_record(training *self, size_t variant, const char *name, double value) {
    for (size_t i = 0; i < self->job->config_count; i++) {
        if ((variant == ALL_VARIANTS || variant == i) &&
            !set_metric(&self->results[i], name, value)) {
            training_fail(self, ABLATE_FAILED, "the trial has too many metrics");
        }
    }
}

void training_diverge(const training *self, size_t variant, const char *cause) {
    for (size_t i = 0; i < self->job->config_count; i++) {
        if (variant == ALL_VARIANTS || variant == i) {
            self->results[i].status = TRIAL_DIVERGED;
            (void)snprintf(self->results[i].cause, sizeof self->results[i].cause, "%s", cause);
        }
    }
}

typedef void (*trial_hook)(void *state, ablate_trial *trial);
typedef void (*batch_hook)(void *state, ablate_trial *trial, ablate_batch *batch);

void training_hooks(training *self, size_t hook_offset) {
    for (size_t i = 0; i < self->trick_count; i++) {
        const instance *trick = &self->tricks[i];
        const trial_hook hook =
            *(const trial_hook *)((const char *)trick_hooks(trick) + hook_offset);
        TRAINING_CALL(self, trick, hook, &self->trial);
    }
}

void training_batch_hooks(training *self, size_t hook_offset, ablate_batch *batch) {
    for (size_t i = 0; i < self->trick_count; i++) {
        const instance *trick = &self->tricks[i];
        const batch_hook hook =
            *(const batch_hook *)((const char *)trick_hooks(trick) + hook_offset);
        TRAINING_CALL(self, trick, hook, &self->trial, batch);
    }
}
