/* A network that a device has compiled, and the passes that take a batch through it. */
#ifndef ABLATE_NET_PROGRAM_H
#define ABLATE_NET_PROGRAM_H

#include "net/network.h"

typedef struct network_program {
    const network *source;
    const ablate_trial *trial;
    const ablate_graph_ops *ops;
    ablate_graph graph;
    ablate_program *compiled;
    ablate_node_state *states; /* of the pass at hand */

    /* The caller sets `memory`, of `memory_bytes`, and `weights_changed` when they have. */
    size_t memory_bytes;
    void *memory;
    bool weights_changed;

    /* For a check of gradients to change. */
    int64_t fp8_steps;
    bool skips_backward;
} network_program;

/* For the trial's device, batch size and replicas. The network is bound, and like `self` it must
 * not move. `self` must be freed whatever the outcome. */
ablate_status program_compile(network_program *self, const network *source,
                              const ablate_trial *trial, bool unfused, ablate_error *error);
/* Accepts a zeroed one. */
void program_free(network_program *self);

/* Enqueues the forward and backward passes of `trial->step`. losses [count]. ABLATE_BAD_INPUT if
 * the batch's images are too small. */
ablate_status program_train(network_program *self, ablate_tensor losses, const ablate_batch *batch,
                            ablate_error *error);
/* The first replica stands for all. `out` gets the logits; for tokens, the losses. */
ablate_status program_evaluate(network_program *self, ablate_tensor out, const ablate_batch *batch,
                               ablate_error *error);

/* The first of the passes into which a batch is cut, without its losses and logits. */
ablate_status program_first_pass(ablate_pass *pass, network_program *self,
                                 const ablate_batch *batch, bool training, ablate_error *error);

/* Of the layers, how many run on kernels that are not tuned. */
int32_t program_count_general(const network_program *self);

#endif
