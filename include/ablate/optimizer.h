/* Optimizers: one instance trains one of the model's parameter groups. */
#ifndef ABLATE_OPTIMIZER_H
#define ABLATE_OPTIMIZER_H

#include <ablate/trial.h>

typedef struct ablate_group {
    const char *name;
    const ablate_param *const *params;
    int32_t param_count;
    /* The whole group as two vectors with zeros in their gaps, so that an element-wise rule is one
     * op. `update` may overwrite the gradients, but leaves the gaps zero. */
    ablate_tensor weights;
    ablate_tensor grads;
    double peak_lr; /* the section's `lr`, which the host owns, as it does the schedule */
    double lr;      /* this step's */
} ablate_group;

typedef struct ablate_optimizer {
    /* Optional. */
    ablate_status (*setup)(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error);
    /* Optional. For each seed, after the tricks' `after_init`. */
    void (*reset)(void *state, ablate_trial *trial, const ablate_group *group);
    void (*update)(void *state, ablate_trial *trial, const ablate_group *group);
    /* Optional, for methods that evaluate other weights than they train. They run outside the
     * tricks' hooks of the same names. */
    void (*enter_eval)(void *state, ablate_trial *trial, const ablate_group *group);
    void (*leave_eval)(void *state, ablate_trial *trial, const ablate_group *group);
    /* Optional. In each step, for all groups before any group's `update`; see `step_sum`. */
    void (*before_update)(void *state, ablate_trial *trial, const ablate_group *group);

    /* Optional, for state in memory that the host has not allocated. `save` gives it as bytes for a
     * checkpoint, which last until the next call. `restore` gets them back, after `reset`. */
    ablate_status (*save)(void *state, const void **bytes, size_t *count, ablate_error *error);
    ablate_status (*restore)(void *state, const void *bytes, size_t count, ablate_error *error);
    /* How much of the device's memory that state takes once the training has ended. */
    size_t (*own_bytes)(void *state);
} ablate_optimizer;

#define ABLATE_OPTIMIZER(table) ABLATE_PLUGIN_OF(ABLATE_KIND_OPTIMIZER, table)

#endif
