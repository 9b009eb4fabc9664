#include "ops/cases.h"

#include "base/memory.h"

const char *const op_names[] = {
    [OP_COMBINE] = "combine",
    [OP_MAP] = "map",
    [OP_FILL_STRIDED] = "fill_strided",
    [OP_FILL_UNIFORM] = "fill_uniform",
    [OP_FILL_NORMAL] = "fill_normal",
    [OP_TAKE_ROWS] = "take_rows",
    [OP_SUM] = "sum",
    [OP_NORM] = "norm",
    [OP_RESCALE] = "rescale",
    [OP_ORTHOGONALIZE] = "orthogonalize",
    [OP_MATMUL] = "matmul",
    [OP_CROSS_ENTROPY] = "cross_entropy",
    [OP_GATHER] = "gather",
    [OP_ONE_HOT] = "one_hot",
    [OP_PATCH_MOMENTS] = "patch_moments",
    [OP_IMPORT_EXPORT] = "import_export",
    [OP_PACK] = "pack",
    [OP_STEM_FORWARD] = "stem_forward",
    [OP_CONVOLVE] = "convolve",
    [OP_ACTIVATE] = "activate",
    [OP_INFER] = "infer",
    [OP_HEAD_FORWARD] = "head_forward",
    [OP_HEAD_INFER] = "head_infer",
    [OP_HEAD_BACKWARD] = "head_backward",
    [OP_NORM_BACKWARD] = "norm_backward",
    [OP_INPUT_BACKWARD] = "input_backward",
    [OP_FILTER_BACKWARD] = "filter_backward",
    [OP_FIRST_BACKWARD] = "first_backward",
    [OP_FIRST_BACKWARD_AND_STEM] = "first_backward+stem",
    [OP_COUNT] = NULL,
};

enum { IMAGE_CHANNELS = 3, STEM_CHANNELS = 8 * IMAGE_CHANNELS, CLASSES = 10 };

void op_cases_add(op_cases *self, op_id op, op_case shape) {
    shape.op = op;
    *ARRAY_PUSH(self->items, self->count) = shape;
}

int op_case_tensor_count(const op_case *self) {
    int count = 0;
    while (count < MAX_LAYERS && self->tensors[count].count) {
        count++;
    }
    return count;
}

op_case op_case_of_layer(const network_shape *shape, int depth) {
    op_case result = {
        .depth = depth,
        .classes = CLASSES,
        .images = {shape->batch, shape->side, shape->side, IMAGE_CHANNELS},
        .source_height = shape->side,
        .source_width = shape->side,
    };
    ablate_map_shape in = {shape->batch, shape->side - 1, shape->side - 1, STEM_CHANNELS};
    for (int i = 0; i <= depth; i++) {
        result.layer = (ablate_conv_layer){.size = sizeof result.layer,
                                           .in = in,
                                           .channels = shape->widths[i / 2],
                                           .pool = i % 2 == 0,
                                           .fp8 = shape->fp8 && i > 0,
                                           .fp8_output = shape->fp8};
        in = ablate_layer_output_shape(&result.layer);
    }
    return result;
}

static op_case case_of_filters(const network_shape *shape) {
    op_case result = {0};
    for (int depth = 0; depth < 2 * shape->groups; depth++) {
        const ablate_conv_layer layer = op_case_of_layer(shape, depth).layer;
        result.tensors[depth] = (op_matrices){1, layer.channels, 9 * layer.in.channels};
    }
    return result;
}

void op_cases_add_step(op_cases *self, const network_shape *shape) {
    const int last = 2 * shape->groups - 1;
    op_cases_add(self, OP_STEM_FORWARD, op_case_of_layer(shape, 0));
    for (int depth = 0; depth <= last; depth++) {
        op_cases_add(self, OP_CONVOLVE, op_case_of_layer(shape, depth));
        op_cases_add(self, depth < last ? OP_ACTIVATE : OP_HEAD_FORWARD,
                     op_case_of_layer(shape, depth));
    }
    op_cases_add(self, OP_ONE_HOT, op_case_of_layer(shape, last));
    op_cases_add(self, OP_CROSS_ENTROPY, (op_case){.tensors = {{1, shape->batch, CLASSES}}});
    op_cases_add(self, OP_HEAD_BACKWARD, op_case_of_layer(shape, last));
    for (int depth = last; depth > 0; depth--) {
        const op_case layer = op_case_of_layer(shape, depth);
        op_cases_add(self, OP_NORM_BACKWARD, layer);
        op_cases_add(self, OP_INPUT_BACKWARD, layer);
        op_cases_add(self, OP_FILTER_BACKWARD, layer);
    }
    op_cases_add(self, OP_FIRST_BACKWARD_AND_STEM, op_case_of_layer(shape, 0));
    op_cases_add(self, OP_RESCALE, case_of_filters(shape));
    op_cases_add(self, OP_ORTHOGONALIZE, case_of_filters(shape));
    op_cases_add(self, OP_PACK, case_of_filters(shape));
}

void op_cases_add_inference(op_cases *self, const network_shape *shape) {
    network_shape plain = *shape;
    plain.fp8 = false;
    const int last = 2 * shape->groups - 1;
    op_cases_add(self, OP_STEM_FORWARD, op_case_of_layer(&plain, 0));
    for (int depth = 0; depth <= last; depth++) {
        op_cases_add(self, OP_INFER, op_case_of_layer(&plain, depth));
    }
    op_cases_add(self, OP_HEAD_INFER, op_case_of_layer(&plain, last));
}

/* Along one axis. The first output has a tap on the padding, and so has the last, if it is kept. */
static double useful_taps(int32_t side, int32_t kept) {
    return 3.0 * kept - (kept == side ? 2 : 1);
}

double op_case_useful_flop(const op_case *self) {
    const op_id op = self->op;
    if (op != OP_CONVOLVE && op != OP_INFER && op != OP_INPUT_BACKWARD &&
        op != OP_FILTER_BACKWARD && op != OP_FIRST_BACKWARD && op != OP_FIRST_BACKWARD_AND_STEM) {
        return 0;
    }
    const ablate_map_shape in = self->layer.in;
    const ablate_map_shape kept = ablate_layer_conv_shape(&self->layer);
    const int passes = op == OP_FIRST_BACKWARD_AND_STEM ? 2 : 1;
    return 2.0 * passes * in.batch * in.channels * kept.channels *
           useful_taps(in.height, kept.height) * useful_taps(in.width, kept.width);
}
