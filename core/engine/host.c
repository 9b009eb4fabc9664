/* The services that plugins reach through `trial->host`. */
#include "engine/training.h"

#include "base/memory.h"

static training *training_of(ablate_trial *trial) {
    return (training *)trial;
}

static void fail(ablate_trial *trial, const char *message) {
    training_fail(training_of(trial), ABLATE_FAILED, message);
}

/* Refuses negative sides, and products that could overflow. */
static bool is_sound(ablate_tensor shape) {
    if (shape.rank < 0 || shape.rank > ABLATE_MAX_RANK) {
        return false;
    }
    double count = 1;
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        count *= shape.shape[axis] > 0 ? (double)shape.shape[axis] : 0;
    }
    return count >= 1 && count < 0x1p56;
}

static bool in_setup(training *self, const char *asked_for) {
    if (self->phase == PHASE_RUN) {
        AUTO_FREE char *message = string_printf("only setup may ask for %s", asked_for);
        training_fail(self, ABLATE_FAILED, message);
    }
    return self->phase != PHASE_RUN;
}

/* "optimizer sgd of group head: velocity", for the caller to free. */
static char *full_name(const training *self, const char *name) {
    AUTO_FREE char *owner = instance_name(self->active);
    return string_printf("%s: %s", owner, name);
}

static ablate_tensor scratch(ablate_trial *trial, const char *name, ablate_tensor shape) {
    training *self = training_of(trial);
    const bool is_late = self->phase == PHASE_RUN;
    if (is_late || !is_sound(shape)) {
        AUTO_FREE char *message = string_printf("cannot allocate %s: %s", name,
                                                is_late ? "only setup may ask for memory"
                                                        : "its shape is empty or too large");
        training_fail(self, is_late ? ABLATE_FAILED : ABLATE_BAD_INPUT, message);
    }
    const ablate_tensor tensor = training_allocate(self, name, shape);
    if (tensor.data && self->active) {
        ((instance *)self->active)->device_bytes += pool_round(ablate_tensor_bytes(tensor));
    }
    return tensor;
}

static ablate_tensor state(ablate_trial *trial, const char *name, ablate_tensor shape) {
    training *self = training_of(trial);
    const ablate_tensor tensor = scratch(trial, name, shape);
    if (tensor.data) {
        *ARRAY_PUSH(self->states, self->state_count) =
            (named_tensor){full_name(self, name), tensor, self->variant};
    }
    return tensor;
}

static ablate_tensor step_sum(ablate_trial *trial, const char *name, ablate_tensor shape) {
    training *self = training_of(trial);
    AUTO_FREE char *shared =
        string_printf("%s: %s", self->active->instance.plugin->entry.name, name);
    size_t i = 0;
    while (i < self->step_sum_count && !string_equal(self->step_sums[i].name, shared)) {
        i++;
    }
    if (i == self->step_sum_count) {
        const named_tensor added = {string_copy(shared), scratch(trial, name, shape), ALL_VARIANTS};
        *ARRAY_PUSH(self->step_sums, self->step_sum_count) = added;
    } else if (ablate_tensor_bytes(self->step_sums[i].tensor) != ablate_tensor_bytes(shape)) {
        fail(trial, "a step_sum must have one size in all groups");
    }
    return self->step_sums[i].tensor;
}

static void plot(ablate_trial *trial, const char *name, ablate_tensor values) {
    training *self = training_of(trial);
    const instance *owner = self->active;
    if (in_setup(self, "a curve") && values.data) {
        char *column = string_printf(
            "%s.%s", owner->group ? owner->group : owner->instance.plugin->entry.name, name);
        *ARRAY_PUSH(self->plots, self->plot_count) = (named_tensor){column, values, self->variant};
    }
}

static void *host_state(ablate_trial *trial, size_t bytes) {
    training *self = training_of(trial);
    (void)in_setup(self, "memory");
    void *memory = memory_new(1, bytes);
    *ARRAY_PUSH(self->host_states, self->host_state_count) = (span){memory, bytes, self->active};
    return memory;
}

static void keep(ablate_trial *trial, const char *name, void *numbers, size_t bytes) {
    training *self = training_of(trial);
    if (in_setup(self, "numbers to be kept")) {
        *ARRAY_PUSH(self->kept, self->kept_count) =
            (span){numbers, bytes, self->active, full_name(self, name)};
    }
}

static void transient(ablate_trial *trial, const void *fields, size_t bytes) {
    training *self = training_of(trial);
    *ARRAY_PUSH(self->transients, self->transient_count) =
        (span){(void *)fields, bytes, self->active};
}

static const ablate_param *param(ablate_trial *trial, const char *name, ablate_role role,
                                 const char *group_name, ablate_tensor shape) {
    training *self = training_of(trial);
    if (self->phase != PHASE_MODEL_SETUP) {
        fail(trial, "only a model's setup may declare parameters");
        return NULL;
    }
    if (!is_sound(shape) || shape.rank == ABLATE_MAX_RANK) {
        training_fail(self, ABLATE_BAD_INPUT, "a parameter's shape is empty or too large");
        shape = ABLATE_SHAPE(1);
    }
    return params_declare(self, name, role, group_name, shape);
}

static void freeze(ablate_trial *trial, const ablate_param *target) {
    if (!target->frozen && target->grad.data) {
        trial->backend->zero(trial->device, target->grad.data, ablate_tensor_bytes(target->grad));
    }
    ((ablate_param *)target)->frozen = true;
}

static void metric(ablate_trial *trial, const char *name, double value) {
    training *self = training_of(trial);
    strings_add(self->metric_names, name);
    training_record(self, self->variant, self->metric_names->items[self->metric_names->count - 1],
                    value);
}

static void backpropagate(ablate_trial *trial) {
    training *self = training_of(trial);
    if (self->batch) {
        training_repeat_pass(self);
    } else {
        fail(trial, "only a trick's before_update may ask for another pass");
    }
}

static void renew_statistics(ablate_trial *trial, int64_t batches) {
    training *self = training_of(trial);
    const int64_t wanted = batches > 0 ? batches : INT64_MAX;
    self->batches_to_renew = wanted > self->batches_to_renew ? wanted : self->batches_to_renew;
}

static const void *extension(ablate_trial *trial, const char *name, uint32_t revision) {
    (void)trial;
    (void)name;
    (void)revision;
    return NULL;
}

const ablate_host *training_host(void) {
    static const ablate_host host = {.state = state,
                                     .scratch = scratch,
                                     .param = param,
                                     .metric = metric,
                                     .fail = fail,
                                     .extension = extension,
                                     .host_state = host_state,
                                     .transient = transient,
                                     .freeze = freeze,
                                     .keep = keep,
                                     .plot = plot,
                                     .step_sum = step_sum,
                                     .backpropagate = backpropagate,
                                     .renew_statistics = renew_statistics};
    return &host;
}
