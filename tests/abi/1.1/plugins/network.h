/* The Ladder network's parameters and buffers, and the passes through them. */
#ifndef ABLATE_LADDER_NETWORK_H
#define ABLATE_LADDER_NETWORK_H

#include <ablate/ops/ladder.h>
#include <ablate/trial.h>

/* The hidden layers, the inputs and the classes. */
enum { MAX_LEVELS = sizeof(((ablate_ints *)0)->values) / sizeof(int64_t) + 2 };

/* Level 0 has only its combinators, and only the top has a gain. */
typedef struct level_params {
    const ablate_param *encoder; /* from the level below */
    const ablate_param *decoder; /* to the level below */
    const ablate_param *shift, *gain, *calibration;
    const ablate_param *weights, *biases; /* of the combinators */
} level_params;

typedef struct network {
    const ablate_ladder_ops *ops;
    ablate_device *device;
    ablate_ladder_pass training;
    int top;
    level_params params[MAX_LEVELS];
    ablate_ladder_level levels[MAX_LEVELS];
    /* The encoder's and then the decoder's between levels 0 and 1, and so on upwards. */
    ablate_ladder_matrix matrices[2 * (MAX_LEVELS - 1)];
} network;

/* `self` comes with its ops, device and the settings of `training`. */
void network_declare(network *self, ablate_trial *trial, const ablate_ints *widths);
void network_draw_weights(const network *self, const ablate_trial *trial);
/* Points the levels and matrices to their parameters. A frozen one gets no gradient. */
void network_bind(network *self);

/* Between this level and the one below. */
static inline int encoder_matrix(int depth) {
    return 2 * (depth - 1);
}

static inline int decoder_matrix(int depth) {
    return 2 * (depth - 1) + 1;
}

/* After the op `load`: everything else that a step needs, with no argument that changes from one
 * step to the next. */
void network_backpropagate(const network *self, float *losses, const float *targets);

/* One stream of inputs without noise. For `share`, see the op `infer`. `logits` may be NULL. */
void network_infer(const network *self, float *logits, const ablate_batch *batch, float share);

#endif
