/* Models: a network, its loss and its gradients, built from a back end's op families. */
#ifndef ABLATE_MODEL_H
#define ABLATE_MODEL_H

#include <ablate/trial.h>

typedef struct ablate_model {
    /* The parameter groups, ending with NULL. Each needs an [optimizer.NAME] section. */
    const char *const *groups;
    /* Whether the model reads `batch->inputs`. Otherwise it reads `batch->images`, and gathers. */
    bool needs_inputs;

    /* Declares the parameters and allocates. */
    ablate_status (*setup)(void *state, ablate_trial *trial, ablate_error *error);
    /* Draws the weights for `trial->seed`. They are zero before. */
    void (*init)(void *state, ablate_trial *trial);
    /* Optional. The weights have changed since the last pass: renews the model's copies of them. */
    void (*refresh)(void *state, ablate_trial *trial);
    /* Forward and backward. Overwrites the gradient of every parameter that is not frozen, and
     * `losses` [count] with each example's loss in nats. */
    void (*backpropagate)(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch);
    /* logits [count][classes], in evaluation mode. */
    void (*predict)(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch);
} ablate_model;

#define ABLATE_MODEL(table) ABLATE_PLUGIN_OF(ABLATE_KIND_MODEL, table)

#endif
