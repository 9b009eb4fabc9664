/* The "graph" family: runs a network that is given as a flat array of layers. The host makes that
 * array from a model's description (<ablate/net.h>), so only back ends need this header.
 *
 * A back end compiles the graph once, and chooses layouts, precision and fusions. The CPU's runs
 * single nodes in fp32, and defines what they mean. */
#ifndef ABLATE_OPS_GRAPH_H
#define ABLATE_OPS_GRAPH_H

#include <ablate/layer.h>

#define ABLATE_GRAPH_OPS "graph"
#define ABLATE_GRAPH_OPS_REVISION 1

/* Fixed. What the host has worked out about a node for one pass. */
typedef struct ablate_node_state {
    ablate_shape shape; /* of the node's value, for one example */
    /* A parameter at or before this node trains, so the gradient by its value is wanted. */
    bool needs_grad;
    /* A batch norm takes the batch's statistics and updates the running ones; dropout drops. A
     * batch norm that `needs_grad` is always in training. */
    bool training;
    bool fp8; /* a convolution's three products have 8-bit operands; see <ablate/fp8.h> */
    uint8_t reserved;
} ablate_node_state;

/* Node 0 is the input, and the last node the cross-entropy. A node's inputs come before it, and
 * every other node is the input of a later one. */
typedef struct ablate_graph {
    const ablate_node *const *nodes;
    int32_t count;
    ablate_data_kind kind;
    /* The largest pass. Only a graph on tokens has several replicas in one pass. */
    const ablate_node_state *states;
    int32_t replicas, examples; /* the examples are those of each replica */
    int32_t all_replicas;       /* the length of the parameters' leading axis */
    bool unfused;               /* for tests: every node runs by itself */
} ablate_graph;

/* A forward pass and, if the last node `needs_grad`, a backward pass. */
typedef struct ablate_pass {
    void *memory; /* as many bytes as `compile` asked for; the same for each pass, and left alone */
    const ablate_node_state *states; /* one for each node; no shape exceeds the largest pass's */
    bool weights_changed;            /* since the last pass; true for the first */

    /* Replica `first_replica + r` gets `examples` examples from row `r replica_stride` on, of
     * `tokens` and `losses`. A pass of one replica may have the examples of all in the largest. */
    int32_t first_replica, replicas, examples, replica_stride;

    const ablate_image_batch *images; /* by the graph's kind, one of these three */
    const float *vectors;             /* [examples][features] */
    const uint16_t *tokens;           /* [rows][context + 1]: the inputs, and one on the targets */

    const float *targets; /* [examples][classes]; not for tokens */
    float *losses;        /* [rows], in nats; for tokens each sequence's mean. NULL: not wanted */
    float *logits;        /* [examples][classes]; not for tokens. NULL: not wanted */

    /* The gradients are those of this times the sum of a replica's losses. They overwrite `grad` of
     * each parameter that has a group and is not frozen, or are added to it. */
    float loss_scale;
    bool accumulate;

    ablate_key key;        /* of this step; see `ablate_dropout_keeps` */
    int32_t first_example; /* the place of row 0 in the step's batch */
} ablate_pass;

/* Fixed. Nodes that run together. The strings live as long as the program. */
typedef struct ablate_segment {
    const char *kernel; /* "hopper 3x3 + batch norm" */
    bool is_general;    /* it runs on a kernel that takes any shape, and is not tuned */
    double forward_s, backward_s;
} ablate_segment;

typedef struct ablate_program ablate_program;

typedef struct ablate_graph_ops {
    /* The graph outlives the program. Its parameters need no data until the first pass.
     * ABLATE_BAD_INPUT, with the node's name, if this device cannot run it. */
    ablate_status (*compile)(ablate_device *device, ablate_program **program, size_t *memory_bytes,
                             const ablate_graph *graph, ablate_error *error);
    /* Before the device is closed. Passes that are enqueued still run. NULL is allowed. */
    void (*discard)(ablate_device *device, ablate_program *program);

    void (*run)(ablate_device *device, ablate_program *program, const ablate_pass *pass);

    /* Returns the number of segments, which is at most that of the nodes. `owners` [nodes] gets
     * each node's segment. With a `pass`, that is run and each segment is timed by itself, which
     * waits for the device and leaves the gradients and running statistics undefined. */
    int32_t (*segments)(ablate_device *device, ablate_segment *segments, int32_t *owners,
                        ablate_program *program, const ablate_pass *pass);
} ablate_graph_ops;

#endif
