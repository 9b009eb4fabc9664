/* What the files of the transformer family share. Every buffer is plain fp32, and the weights are
 * read where they lie. */
#ifndef ABLATE_CPU_TRANSFORMER_H
#define ABLATE_CPU_TRANSFORMER_H

#include "device.h"

#include <ablate/ops/transformer.h>

/* The tokens of one replica. */
static inline int64_t rows_of(ablate_transformer_shape shape) {
    return (int64_t)shape.sequences * shape.context;
}

static inline int64_t all_rows_of(ablate_transformer_shape shape) {
    return shape.replicas * rows_of(shape);
}

/* The place, among a pass's sequences, of the one with this row of the stream. */
static inline int64_t sequence_of(const ablate_transformer_pass *pass, int64_t row) {
    const int64_t sequence = row / pass->shape.context;
    return sequence / pass->shape.sequences * pass->replica_stride +
           sequence % pass->shape.sequences;
}

/* A row's token. Its target follows it. */
static inline const uint16_t *token_of(const ablate_transformer_pass *pass, int64_t row) {
    const int64_t context = pass->shape.context;
    return pass->tokens + sequence_of(pass, row) * (context + 1) + row % context;
}

/* Arrays of a row for each token, replica after replica. */
typedef struct cpu_transformer_arrays {
    /* In the workspace. */
    float *stream;
    float *normed_grad;
    float *spare; /* the rest, for use within an op */
    /* In the memo. */
    float *input;  /* the stream as the block found it */
    float *normed; /* z */
    float *kept;   /* the rest: query, key, value and their mixture; or gate, up and hidden */
} cpu_transformer_arrays;

typedef struct cpu_block_job {
    ablate_device *device;
    const ablate_transformer_pass *pass;
    const ablate_block *block;
    cpu_transformer_arrays arrays;
} cpu_block_job;

/* stream.c. Fills `input` and `normed`. */
void cpu_normalize(const cpu_block_job *job);
/* Adds to the stream what `normed_grad` contributes, and leaves the gain's gradient. */
void cpu_normalize_backward(const cpu_block_job *job);

/* A matrix [out][in] of the block, with the arrays on its two sides. */
typedef struct cpu_linear {
    int matrix;
    int64_t out, in;
} cpu_linear;

/* y = x W', or y += x W'. */
void cpu_project(const cpu_block_job *job, cpu_linear map, float *y, const float *x, bool add);
/* Leaves the gradient of W. Then x_grad, which may be x, = y_grad W, or += y_grad W. */
void cpu_project_backward(const cpu_block_job *job, cpu_linear map, float *x_grad,
                          const float *y_grad, const float *x, bool add);

/* Each goes from `normed` to the stream, or from the stream to `normed_grad`. */
void cpu_attention_forward(const cpu_block_job *job);
void cpu_attention_backward(const cpu_block_job *job);
void cpu_mlp_forward(const cpu_block_job *job);
void cpu_mlp_backward(const cpu_block_job *job);

/* head.c. From `normed` to the losses, and in training to `normed_grad`. */
void cpu_score_tokens(const cpu_block_job *job);
int64_t cpu_score_spare_floats(ablate_transformer_shape shape);

#endif
