/* The logits and their cross-entropy, some rows at a time, so that they are never all held. */
#include "activation.h"
#include "matrix.h"
#include "transformer.h"

enum { USUAL_LOGITS = 1 << 24 };

static int64_t chunk_rows(ablate_transformer_shape shape) {
    const int64_t most = shape.logit_rows > 0 ? shape.logit_rows : USUAL_LOGITS / shape.vocabulary;
    return cpu_min(rows_of(shape), cpu_max(1, most));
}

int64_t cpu_score_spare_floats(ablate_transformer_shape shape) {
    return all_rows_of(shape) + chunk_rows(shape) * shape.vocabulary;
}

typedef struct chunk {
    const ablate_transformer_pass *pass;
    int64_t first; /* row of the stream */
    float *losses; /* of all rows */
    float *logits; /* become their gradient */
} chunk;

static void score_rows(const void *argument, const cpu_part *part) {
    const chunk *own = argument;
    const int64_t vocabulary = own->pass->shape.vocabulary;
    for (int64_t row = part->first; row < part->end; row++) {
        float *logits = own->logits + row * vocabulary;
        const uint16_t target = token_of(own->pass, own->first + row)[1];
        const float right = logits[target];
        own->losses[own->first + row] = cpu_softmax(logits, vocabulary) - right;
        logits[target] -= 1;
    }
}

static ablate_tensor matrix(const float *data, int64_t rows, int64_t columns) {
    ablate_tensor shaped = ABLATE_SHAPE(rows, columns);
    shaped.data = (void *)data;
    return shaped;
}

/* `count` of a replica's rows, from its row `done` on. */
static void score_chunk(const cpu_block_job *job, int64_t replica, int64_t done, int64_t count) {
    const ablate_transformer_pass *pass = job->pass;
    const int64_t width = pass->shape.width;
    const int64_t vocabulary = pass->shape.vocabulary;
    const chunk own = {pass, replica * rows_of(pass->shape) + done, job->arrays.spare,
                       job->arrays.spare + all_rows_of(pass->shape)};
    const ablate_block_param embedding = job->block->matrices[0];
    const int64_t start = replica * vocabulary * width;
    const ablate_tensor entries = matrix(embedding.value + start, vocabulary, width);
    const ablate_tensor normed = matrix(job->arrays.normed + own.first * width, count, width);
    const ablate_tensor logits = matrix(own.logits, count, vocabulary);

    cpu_matmul(job->device, logits, normed, entries, ABLATE_TRANSPOSE_B, 1, 0, ABLATE_FP32);
    cpu_for(job->device, (cpu_loop){score_rows, &own, count, cpu_grain(vocabulary)});
    if (pass->training) {
        const float scale = pass->loss_scale / (float)pass->shape.context;
        cpu_matmul(job->device, matrix(job->arrays.normed_grad + own.first * width, count, width),
                   logits, entries, 0, scale, 0, ABLATE_FP32);
        cpu_matmul(job->device, matrix(embedding.grad + start, vocabulary, width), logits, normed,
                   ABLATE_TRANSPOSE_A, scale, pass->accumulate || done > 0 ? 1 : 0, ABLATE_FP32);
    }
}

void cpu_score_tokens(const cpu_block_job *job) {
    const ablate_transformer_shape shape = job->pass->shape;
    const int64_t rows = rows_of(shape);
    for (int64_t replica = 0; replica < shape.replicas; replica++) {
        for (int64_t done = 0; done < rows; done += chunk_rows(shape)) {
            score_chunk(job, replica, done, cpu_min(chunk_rows(shape), rows - done));
        }
    }
    for (int64_t first = 0; first < all_rows_of(shape); first += shape.context) {
        double sum = 0;
        for (int64_t row = first; row < first + shape.context; row++) {
            sum += job->arrays.spare[row];
        }
        job->pass->losses[sequence_of(job->pass, first)] = (float)(sum / shape.context);
    }
}
