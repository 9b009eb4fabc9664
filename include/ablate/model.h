/* Models. Most describe their layers, and need only `groups` and `describe`. One that is not made
 * of layers computes its loss and its gradients itself, with a back end's op families. */
#ifndef ABLATE_MODEL_H
#define ABLATE_MODEL_H

#include <ablate/layer.h>

struct ablate_net;

typedef struct ablate_model {
    /* The parameter groups, ending with NULL. Each needs an [optimizer.NAME] section. Put the
     * hidden matrices first, or call them "hidden": `optimizer.hidden` then names them. */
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

    /* The kinds of data that the model takes, as a sum of 1 << kind. 0 stands for images. */
    uint32_t data_kinds;
    /* Whether each step also reads `batch->unlabelled`: examples from a shuffle of their own, of
     * all the inputs that the data set lets the learner see. */
    bool needs_unlabelled;
    /* Whether it can train several replicas, each on its own examples and its own loss. */
    bool has_replicas;
    /* Optional. Before each evaluation, after `refresh`, the training examples pass by once, in
     * shuffled, whole and unaugmented batches, so that the model can measure its statistics. */
    void (*calibrate)(void *state, ablate_trial *trial, const ablate_batch *batch, int64_t index,
                      int64_t batches);
    /* For tokens, in place of `predict`. losses [count], in evaluation mode. Here and in
     * `backpropagate`, a sequence's loss is the mean over its targets. */
    void (*score)(void *state, ablate_trial *trial, ablate_tensor losses,
                  const ablate_batch *batch);

    /* Builds the network from its input with <ablate/net.h>, and returns the logits. It may run
     * several times, and without a device. The host then does the work of the hooks above, but
     * calls `setup` and `init` after its own, if there are any. */
    ablate_value (*describe)(void *state, struct ablate_net *net, ablate_value input);
} ablate_model;

#define ABLATE_MODEL(table) ABLATE_PLUGIN_OF(ABLATE_KIND_MODEL, table)

#endif
