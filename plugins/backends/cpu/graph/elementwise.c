/* Layers in which each element of the result depends on one of each input. */
#include "activation.h"
#include "node.h"

#include <string.h>

/* `to` = a function of `from`, which is the input or the result's gradient. */
typedef struct map_job {
    const cpu_call *call;
    float *to;
    const float *from;
    bool is_forward;
} map_job;

static void map(cpu_body *body, const cpu_call *call, bool is_forward) {
    const map_job job = {call, is_forward ? call->out.data : call->in[0].grad,
                         is_forward ? call->in[0].data : call->out.grad, is_forward};
    cpu_for(call->device, (cpu_loop){body, &job, floats_in(call->out), CPU_GRAIN});
}

static void copy_part(const void *argument, const cpu_part *part) {
    const map_job *job = argument;
    memcpy(job->to + part->first, job->from + part->first,
           (size_t)(part->end - part->first) * sizeof(float));
}

static void activate_part(const void *argument, const cpu_part *part) {
    const map_job *job = argument;
    const ablate_activation activation = job->call->node->activation;
    const int64_t count = part->end - part->first;
    copy_part(job, part);
    if (job->is_forward) {
        cpu_activation(job->to + part->first, count, activation);
    } else {
        cpu_activation_backward(job->to + part->first, job->call->in[0].data + part->first, count,
                                activation);
    }
}

CPU_VECTORISED static void scale_part(const void *argument, const cpu_part *part) {
    const map_job *job = argument;
    const float factor = job->call->node->factor;
    const float offset = job->is_forward ? job->call->node->offset : 0;
    for (int64_t i = part->first; i < part->end; i++) {
        job->to[i] = factor * job->from[i] + offset;
    }
}

static void drop_part(const void *argument, const cpu_part *part) {
    const map_job *job = argument;
    const cpu_call *call = job->call;
    const ablate_node *node = call->node;
    if (!call->state.training) {
        copy_part(job, part);
        return;
    }
    const ablate_key key = ablate_random_bits(call->pass->key, ablate_node_salt(node));
    const int64_t size = floats_in(call->out) / call->out.examples;
    const int64_t start = (call->pass->first_example + call->first_row) * size;
    const float factor = 1 / (1 - node->rate);
    for (int64_t i = part->first; i < part->end; i++) {
        const int64_t draw = node->per_example ? (start + i) / size : start + i;
        job->to[i] =
            ablate_dropout_keeps(key, (uint64_t)draw, node->rate) ? job->from[i] * factor : 0;
    }
}

static cpu_body *body_of(const ablate_node *node) {
    switch (node->op) {
    case ABLATE_OP_ACTIVATION:
        return activate_part;
    case ABLATE_OP_SCALE:
        return scale_part;
    case ABLATE_OP_DROPOUT:
        return drop_part;
    default:
        return copy_part;
    }
}

static void unary_forward(const cpu_call *call) {
    map(body_of(call->node), call, true);
}

static void unary_backward(const cpu_call *call) {
    map(body_of(call->node), call, false);
}

const cpu_layer cpu_unary_layer = {unary_forward, unary_backward};

/* Add and multiply */

/* Where the second input's part in a row of the result starts. */
static int64_t second_row(const cpu_call *call, int64_t row) {
    const cpu_value y = call->in[1];
    const int64_t positions = positions_of(call->out);
    return (row / positions % y.examples * positions_of(y) + row % positions_of(y)) *
           y.shape.channels;
}

/* The gradient by a product's first input is a product too. */
CPU_VECTORISED static void combine_rows(const void *argument, const cpu_part *part) {
    const map_job *job = argument;
    const cpu_call *call = job->call;
    const int64_t channels = call->out.shape.channels;
    const bool adds = call->node->op == ABLATE_OP_ADD;
    const bool spreads = call->in[1].shape.channels == 1;
    for (int64_t row = part->first; row < part->end; row++) {
        const float *x = job->from + row * channels;
        const float *y = call->in[1].data + second_row(call, row);
        float *restrict out = job->to + row * channels;
        for (int64_t c = 0; c < channels; c++) {
            const float other = spreads ? y[0] : y[c];
            out[c] = adds ? x[c] + other : x[c] * other;
        }
    }
}

static void combine(const map_job *job) {
    cpu_loop loop = over_rows(combine_rows, job->call);
    loop.job = job;
    cpu_for(job->call->device, loop);
}

static void binary_forward(const cpu_call *call) {
    combine(&(map_job){call, call->out.data, call->in[0].data});
}

CPU_VECTORISED static void multiply_part(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    for (int64_t i = part->first; i < part->end; i++) {
        call->out.grad[i] *= call->in[0].data[i];
    }
}

/* sums [the second input's floats for one example] += that example's part of `out.grad`. */
static void add_example(double *sums, const cpu_call *call, int64_t example) {
    const ablate_shape y = call->in[1].shape;
    const int64_t channels = call->out.shape.channels;
    const int64_t positions = positions_of(call->out);
    for (int64_t position = 0; position < positions; position++) {
        const float *grad = call->out.grad + (example * positions + position) * channels;
        double *row = sums + position % positions_of(call->in[1]) * y.channels;
        for (int64_t c = 0; c < channels; c++) {
            row[y.channels == 1 ? 0 : c] += grad[c];
        }
    }
}

static void sum_shared(const void *job, const cpu_part *part) {
    add_example(part->result, job, part->first);
}

static void sum_own(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t size = floats_in(call->in[1]) / call->in[1].examples;
    double *sums = memset(part->scratch, 0, (size_t)size * sizeof *sums);
    add_example(sums, call, part->first);
    for (int64_t i = 0; i < size; i++) {
        call->in[1].grad[part->first * size + i] = (float)sums[i];
    }
}

/* Adds `out.grad` up over whatever the second input was broadcast over. */
static void reduce(const cpu_call *call) {
    const cpu_value y = call->in[1];
    const int64_t count = floats_in(y);
    const int64_t examples = call->out.examples;
    if (count == floats_in(call->out)) {
        cpu_for(call->device,
                (cpu_loop){copy_part, &(map_job){call, y.grad, call->out.grad}, count, CPU_GRAIN});
    } else if (y.examples == examples) {
        cpu_for(call->device, (cpu_loop){sum_own, call, examples, 1, 2 * count / examples});
    } else {
        memset(y.grad, 0, (size_t)count * sizeof(float));
        add_sums(y.grad,
                 cpu_sum_doubles(call->device, (cpu_loop){sum_shared, call, examples}, count),
                 count);
    }
}

static void binary_backward(const cpu_call *call) {
    const bool adds = call->node->op == ABLATE_OP_ADD;
    if (call->in[0].grad && adds) {
        map(copy_part, call, false);
    } else if (call->in[0].grad) {
        combine(&(map_job){call, call->in[0].grad, call->out.grad});
    }
    if (call->in[1].grad) {
        if (!adds) {
            cpu_for(call->device, (cpu_loop){multiply_part, call, floats_in(call->out), CPU_GRAIN});
        }
        reduce(call);
    }
}

const cpu_layer cpu_binary_layer = {binary_forward, binary_backward};
