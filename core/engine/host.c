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

static ablate_tensor scratch(ablate_trial *trial, const char *name, ablate_tensor shape) {
    training *self = training_of(trial);
    shape.data = NULL;
    if (self->status != ABLATE_OK) {
        return shape;
    }
    ablate_error cause;
    ablate_status status = ABLATE_OK;
    if (self->phase == PHASE_RUN) {
        status = ablate_fail(&cause, ABLATE_FAILED, "only setup may ask for memory");
    } else if (!is_sound(shape)) {
        status = ablate_fail(&cause, ABLATE_BAD_INPUT, "its shape is empty or too large");
    } else {
        status = pool_take(self->pool, &shape.data, ablate_tensor_bytes(shape), &cause);
    }
    if (status != ABLATE_OK) {
        char *message = string_printf("cannot allocate %s: %s", name, cause.message);
        training_fail(self, status, message);
        free(message);
        shape.data = NULL;
    }
    return shape;
}

static ablate_tensor state(ablate_trial *trial, const char *name, ablate_tensor shape) {
    training *self = training_of(trial);
    const ablate_tensor tensor = scratch(trial, name, shape);
    if (tensor.data) {
        char *owner = self->active ? instance_name(self->active) : string_copy("host");
        *ARRAY_PUSH(self->states, self->state_count) =
            (device_state){string_printf("%s: %s", owner, name), tensor, self->variant};
        free(owner);
    }
    return tensor;
}

static void *host_state(ablate_trial *trial, size_t bytes) {
    training *self = training_of(trial);
    if (self->phase == PHASE_RUN) {
        fail(trial, "only setup may ask for memory");
    }
    void *memory = memory_new(1, bytes);
    *ARRAY_PUSH(self->host_states, self->host_state_count) = (span){memory, bytes, self->active};
    return memory;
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
                                     .freeze = freeze};
    return &host;
}
