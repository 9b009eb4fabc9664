/* Cases: an op and a shape. The op tests check those of a training step against the CPU, and add
 * awkward shapes. */
#ifndef ABLATE_TESTS_CASES_H
#define ABLATE_TESTS_CASES_H

#include <ablate/ops/convnet.h>

typedef enum op_id {
    OP_COMBINE,
    OP_MAP,
    OP_FILL_STRIDED,
    OP_FILL_UNIFORM,
    OP_FILL_NORMAL,
    OP_TAKE_ROWS,
    OP_SUM,
    OP_NORM,
    OP_RESCALE,
    OP_ORTHOGONALIZE,
    OP_MATMUL,
    OP_CROSS_ENTROPY,

    OP_GATHER,
    OP_ONE_HOT,
    OP_PATCH_MOMENTS,

    OP_IMPORT_EXPORT,
    OP_PACK,
    OP_STEM_FORWARD,
    OP_CONVOLVE,
    OP_ACTIVATE,
    OP_INFER,
    OP_HEAD_FORWARD,
    OP_HEAD_INFER, /* head_forward, outside training */
    OP_HEAD_BACKWARD,
    OP_NORM_BACKWARD,
    OP_INPUT_BACKWARD,
    OP_FILTER_BACKWARD,
    OP_FIRST_BACKWARD,
    OP_FIRST_BACKWARD_AND_STEM, /* with the gradient of the stem's bias */

    OP_COUNT
} op_id;

/* In the order above, ending with NULL. */
extern const char *const op_names[];

enum { MAX_GROUPS = 8, MAX_LAYERS = 2 * MAX_GROUPS };

/* A stack of matrices. Filters are [1][channels][9 in.channels]. */
typedef struct op_matrices {
    int32_t count, rows, columns;
} op_matrices;

/* An op reads the fields that concern it. */
typedef struct op_case {
    op_id op;

    /* The shape and settings of a layer; for the stem's ops the first, for the head's the last. */
    ablate_conv_layer layer;
    int depth; /* that layer's place in its network */
    int32_t classes;

    ablate_map_shape images;             /* the batch, as the model sees it */
    int32_t source_height, source_width; /* before resizing */
    bool gathered;

    op_matrices tensors[MAX_LAYERS]; /* up to the first of count 0 */
    int32_t offset;                  /* of their data from an aligned address, in elements */
    int32_t inner;                   /* a product's depth; the side of a patch */
    int variant;                     /* which of the op's modes */
} op_case;

/* Starts as `{0}`. Free `items`. */
typedef struct op_cases {
    op_case *items;
    size_t count;
} op_cases;

void op_cases_add(op_cases *self, op_id op, op_case shape);
int op_case_tensor_count(const op_case *self);

/* airbench's network, on square colour images of ten classes. */
typedef struct network_shape {
    int32_t batch, side;
    int groups;
    int32_t widths[MAX_GROUPS];
    bool fp8; /* in training, after the first layer */
} network_shape;

/* The case from which those of the layer at `depth` are made. */
op_case op_case_of_layer(const network_shape *shape, int depth);

/* Both in the order in which the model calls them. */
void op_cases_add_step(op_cases *self, const network_shape *shape);
void op_cases_add_inference(op_cases *self, const network_shape *shape);

/* The multiplications and additions that a convolution needs: without taps on the padding, and
 * without outputs that pooling drops. 0 for other ops. */
double op_case_useful_flop(const op_case *self);

#endif
