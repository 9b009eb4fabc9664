/* What the graph family's layers have in common. Each runs by itself, for one replica, on fp32
 * arrays [example][y][x][channel]. */
#ifndef ABLATE_CPU_GRAPH_NODE_H
#define ABLATE_CPU_GRAPH_NODE_H

#include "device.h"

#include <ablate/ops/graph.h>

typedef struct cpu_value {
    ablate_shape shape;
    int64_t examples; /* 1 if it is shared */
    float *data;
    float *grad; /* NULL: not wanted */
} cpu_value;

typedef struct cpu_call {
    ablate_device *device;
    const ablate_node *node;
    ablate_node_state state;
    const ablate_pass *pass;
    int64_t first_row; /* of the pass's tokens and losses */

    cpu_value in[ABLATE_MAX_INPUTS], out;
    const float *weights, *bias;
    float *weight_grad, *bias_grad; /* NULL: not wanted */
    float *running;
    float *memo; /* lasts from the forward to the backward pass */
} cpu_call;

typedef struct cpu_layer {
    void (*forward)(const cpu_call *call);
    /* Writes the inputs' gradients, and adds to those of the parameters. It may overwrite
     * `out.grad`. NULL: there is nothing to do. */
    void (*backward)(const cpu_call *call);
    /* Optional. It is given the node, the state and the values' sizes alone. */
    int64_t (*memo_floats)(const cpu_call *call);
} cpu_layer;

extern const cpu_layer cpu_input_layer, cpu_param_layer, cpu_embedding_layer, cpu_loss_layer,
    cpu_custom_layer;                                            /* ends.c */
extern const cpu_layer cpu_conv_layer;                           /* convolution.c */
extern const cpu_layer cpu_linear_layer;                         /* linear.c */
extern const cpu_layer cpu_batch_norm_layer, cpu_run_norm_layer; /* norm.c */
extern const cpu_layer cpu_unary_layer, cpu_binary_layer;        /* elementwise.c */
extern const cpu_layer cpu_pool_layer;                           /* pooling.c */
extern const cpu_layer cpu_rope_layer, cpu_attention_layer;      /* attention.c */

/* linear.c. For layers that add a bias to their result, if the call has one. */
void cpu_add_bias(const cpu_call *call);
void cpu_add_bias_grad(const cpu_call *call);

static inline int64_t positions_of(cpu_value value) {
    return (int64_t)value.shape.height * value.shape.width;
}

static inline int64_t rows_in(cpu_value value) {
    return value.examples * positions_of(value);
}

static inline int64_t floats_in(cpu_value value) {
    return rows_in(value) * value.shape.channels;
}

typedef void cpu_body(const void *job, const cpu_part *part);

/* A loop whose items are the result's rows of channels. */
static inline cpu_loop over_rows(cpu_body *body, const cpu_call *call) {
    return (cpu_loop){body, call, rows_in(call->out), cpu_grain(call->out.shape.channels)};
}

/* Either may be NULL. */
static inline void add_sums(float *grad, const double *sums, int64_t count) {
    for (int64_t i = 0; grad && sums && i < count; i++) {
        grad[i] += (float)sums[i];
    }
}

#endif
