/* The layers that a network is made of, and what each computes. <ablate/net.h> builds them. */
#ifndef ABLATE_LAYER_H
#define ABLATE_LAYER_H

#include <ablate/activation.h>
#include <ablate/trial.h>

/* A node's result, which is known by the node's place in the graph. */
typedef int32_t ablate_value;

/* Fixed. Of a value, for one example. A vector is 1 x 1 x features, and a sequence of tokens
 * 1 x context x width. Each (y, x) is a "position". */
typedef struct ablate_shape {
    int32_t height, width, channels;
} ablate_shape;

enum { ABLATE_MAX_INPUTS = 3 };

/* x is the first input. `weights` and `bias` are optional wherever they are in brackets. */
typedef enum ablate_op {
    /* The standardised images, the vectors, or the tokens (1 x context x 1, for an embedding). */
    ABLATE_OP_INPUT = 1,
    /* `weights` [height][width][channels] as a value, which all examples share. It can only be the
     * second input of an add or a multiply, an input of a custom node, or be scaled first. */
    ABLATE_OP_PARAM,

    /* weights [channels][side][side][x's channels / groups] (bias), `stride`, zero `padding`. */
    ABLATE_OP_CONV,
    /* At each position: weights [channels][x's channels] (bias). */
    ABLATE_OP_LINEAR,
    /* Rows of weights [vocabulary][channels]. x is the input. */
    ABLATE_OP_EMBEDDING,

    /* The norms: (weights) (x - mean) / sqrt(variance + epsilon) + (bias), both [channels].
     * For each channel, over examples and positions. `running` [2][channels] has the mean and the
     * unbiased variance: running = keep running + (1 - keep) the batch's. */
    ABLATE_OP_BATCH_NORM,
    /* For each example and each of `groups` runs of channels, over those and the positions. */
    ABLATE_OP_GROUP_NORM,
    /* For each position and each of `groups` runs of channels, over those. */
    ABLATE_OP_LAYER_NORM,
    /* Likewise, with the mean taken as 0. */
    ABLATE_OP_RMS_NORM,

    ABLATE_OP_ACTIVATION,
    /* Of two inputs. The result has x's shape. The second is broadcast: over the positions if it
     * has one, and over the channels if it has one. */
    ABLATE_OP_ADD,
    ABLATE_OP_MULTIPLY,
    /* factor x + offset */
    ABLATE_OP_SCALE,
    /* In training, x / (1 - rate) where `ablate_dropout_keeps`, and 0 elsewhere. */
    ABLATE_OP_DROPOUT,

    /* Over windows of `side`, `stride` apart, as far as they fit; `side` 0: over all positions.
     * Of equal maxima the first wins. `padding` never wins, and counts as 0 in a mean. */
    ABLATE_OP_MAX_POOL,
    ABLATE_OP_MEAN_POOL,
    /* All of x as a vector, in the order [y][x][channel]. */
    ABLATE_OP_FLATTEN,

    /* Rotary positions. In each of `groups` heads of 2 h channels, the pair (j, j + h) turns by the
     * angle (y width + x) base^(-j / h). */
    ABLATE_OP_ROPE,
    /* Of queries, keys and values of one shape, in `groups` heads, over an example's positions.
     * Scores are scaled by 1 / sqrt(a head's channels). On tokens it is causal. */
    ABLATE_OP_ATTENTION,

    /* Ends the graph. x has the logits: a vector, or a sequence with the next tokens as targets. */
    ABLATE_OP_CROSS_ENTROPY,

    /* A plugin's own. */
    ABLATE_OP_CUSTOM,
} ablate_op;

/* fp32 tensors [examples][height][width][channels]. An input that all examples share has 1 as its
 * first side. With several replicas there is a call for each. */
typedef struct ablate_custom_call {
    ablate_tensor inputs[ABLATE_MAX_INPUTS], output;
    ablate_tensor output_grad, input_grads[ABLATE_MAX_INPUTS]; /* for `backward` */
    bool training;
    ablate_key key; /* of this call alone; its backward pass gets the same */
} ablate_custom_call;

/* A layer that a plugin computes itself, with the tensor ops or kernels of its own. */
typedef struct ablate_custom_layer {
    void *state;
    ablate_trial *trial;
    /* Writes `output`. */
    void (*forward)(void *state, ablate_trial *trial, const ablate_custom_call *call);
    /* Writes each of `input_grads`, and may overwrite `output_grad`. The inputs and the output are
     * those of the forward pass. */
    void (*backward)(void *state, ablate_trial *trial, const ablate_custom_call *call);
} ablate_custom_layer;

/* A field that the op does not name is 0. Several nodes may have the same parameter. */
typedef struct ablate_node {
    const char *name;
    ablate_op op;
    int32_t input_count;
    ablate_value inputs[ABLATE_MAX_INPUTS];
    bool is_shared; /* all examples have the same value: it is a parameter, perhaps scaled */

    int32_t side, stride, padding, groups;
    ablate_activation activation;
    /* A linear map on vectors: to what a GPU may round its operands. On images and tokens it has
     * 16 bits. */
    ablate_precision precision;
    bool fp8; /* a 3x3 convolution of stride, padding and groups 1: some passes may have 8 bits */
    bool per_example; /* dropout keeps or drops whole examples */
    float epsilon, keep, factor, offset, rate;
    double base;

    const ablate_param *weights, *bias, *running;
    const ablate_custom_layer *custom;
} ablate_node;

/* A node draws from this key in a step, whatever other nodes there are. */
static inline ablate_key ablate_node_salt(const ablate_node *node) {
    return ablate_random_key(0, node->name);
}

/* `key` is ablate_random_bits(the pass's key, the node's salt). `i` counts the elements of the
 * step's batch as [example][y][x][channel], or its examples. Four share a draw. */
ABLATE_ANYWHERE static inline bool ablate_dropout_keeps(ablate_key key, uint64_t i, float rate) {
    const uint64_t bits = ablate_random_bits(key, i / 4) >> (16 * (i % 4));
    return (float)(bits & 0xffffU) >= rate * 65536;
}

#endif
