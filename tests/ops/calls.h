/* For each op, a function that makes a case's inputs, calls the op and names its outputs. An op
 * gets only the buffers that its contract lists. */
#ifndef ABLATE_TESTS_CALLS_H
#define ABLATE_TESTS_CALLS_H

#include "ops/fixture.h"

typedef void op_call(fixture *on, const op_case *item);

op_call call_combine, call_map, call_fill_strided, call_fill_uniform, call_fill_normal;
op_call call_take_rows, call_reduction, call_rescale, call_orthogonalize, call_matmul;
op_call call_cross_entropy;

op_call call_gather, call_one_hot, call_patch_moments;

op_call call_import_export, call_pack, call_stem_forward, call_convolve, call_activate, call_infer;
op_call call_head_forward, call_head_backward, call_norm_backward, call_input_backward;
op_call call_filter_backward, call_first_backward;

/* The number of an op's variants, where it has several. */
enum {
    COMBINE_VARIANTS = 8,
    MAP_VARIANTS = 2 * ABLATE_CLIP_FACTOR, /* each function, then again in place with a lone y */
    MATMUL_VARIANTS = 12,                  /* 4 transpositions at 3 precisions */
};

/* A batch of random images and views, with every kind of edit. It points to `source`. */
ablate_image_batch random_batch(fixture *on, ablate_images *source, const op_case *item);

#endif
