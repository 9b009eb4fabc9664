/* The attention block. One head of one sequence is an item of work. */
#include "attend.h"
#include "transformer.h"

enum { QUERY, KEY, VALUE, OUTPUT };

/* An array of the memo: one of the three projections, or for OUTPUT the mixture of the values. */
static float *kept(const cpu_block_job *job, int which) {
    return job->arrays.kept + which * all_rows_of(job->pass->shape) * job->pass->shape.width;
}

static void turn(const cpu_block_job *job, const cpu_head *self, float *rows, float direction) {
    const int64_t half = self->width / 2;
    const float *rotation = job->pass->rotations;
    for (float *row = rows; row < rows + self->context * self->width; row += self->width) {
        for (int64_t j = 0; j < half; j++, rotation += 2) {
            const float cosine = rotation[0];
            const float sine = direction * rotation[1];
            const float first = row[j];
            row[j] = first * cosine - row[j + half] * sine;
            row[j + half] = first * sine + row[j + half] * cosine;
        }
    }
}

/* Loads the memo's arrays up to `last`. */
static cpu_head load_head(const cpu_block_job *job, const cpu_part *part, int last) {
    const ablate_transformer_shape shape = job->pass->shape;
    const cpu_head head = cpu_head_at(part, shape.context, shape.width, shape.heads, true);
    for (int which = QUERY; which <= last; which++) {
        cpu_head_load(&head, which, kept(job, which));
    }
    turn(job, &head, head.rows[QUERY], 1);
    turn(job, &head, head.rows[KEY], 1);
    return head;
}

static void attend(const void *job, const cpu_part *part) {
    const cpu_head head = load_head(job, part, VALUE);
    cpu_attend(&head);
    cpu_head_store(&head, kept(job, OUTPUT), head.rows[OUTPUT]);
}

/* The mixture's array holds its gradient, and the other three become theirs. */
static void attend_backward(const void *job, const cpu_part *part) {
    const cpu_head head = load_head(job, part, OUTPUT);
    cpu_attend_backward(&head);
    turn(job, &head, head.grads[QUERY], -1);
    turn(job, &head, head.grads[KEY], -1);
    for (int which = QUERY; which <= VALUE; which++) {
        cpu_head_store(&head, kept(job, which), head.grads[which]);
    }
}

static void for_heads(const cpu_block_job *job, void (*body)(const void *, const cpu_part *)) {
    const ablate_transformer_shape shape = job->pass->shape;
    const int64_t count = (int64_t)shape.replicas * shape.sequences * shape.heads;
    cpu_for(job->device, (cpu_loop){body, job, count, 1,
                                    cpu_head_floats(shape.context, shape.width / shape.heads)});
}

static cpu_linear square(const cpu_block_job *job, int matrix) {
    return (cpu_linear){matrix, job->pass->shape.width, job->pass->shape.width};
}

void cpu_attention_forward(const cpu_block_job *job) {
    for (int which = QUERY; which <= VALUE; which++) {
        cpu_project(job, square(job, which), kept(job, which), job->arrays.normed, false);
    }
    for_heads(job, attend);
    cpu_project(job, square(job, OUTPUT), job->arrays.stream, kept(job, OUTPUT), true);
}

void cpu_attention_backward(const cpu_block_job *job) {
    float *mixed = kept(job, OUTPUT);
    cpu_project_backward(job, square(job, OUTPUT), mixed, job->arrays.stream, mixed, false);
    for_heads(job, attend_backward);
    for (int which = QUERY; which <= VALUE; which++) {
        cpu_project_backward(job, square(job, which), job->arrays.normed_grad, kept(job, which),
                             job->arrays.normed, which != QUERY);
    }
}
