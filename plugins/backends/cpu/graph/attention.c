/* Rotary positions, and attention. */
#include "attend.h"
#include "node.h"

#include <math.h>

typedef struct rope_job {
    const cpu_call *call;
    float *to;
    const float *from;
    double direction;
} rope_job;

/* The items are positions, whose angles all examples and heads share. */
static void turn_position(const void *argument, const cpu_part *part) {
    const rope_job *job = argument;
    const cpu_value value = job->call->out;
    const int64_t channels = value.shape.channels;
    const int64_t half = channels / job->call->node->groups / 2;
    float *cosines = part->scratch;
    float *sines = cosines + half;
    for (int64_t j = 0; j < half; j++) {
        const double angle =
            (double)part->first * pow(job->call->node->base, -(double)j / (double)half);
        cosines[j] = (float)cos(angle);
        sines[j] = (float)(job->direction * sin(angle));
    }
    for (int64_t row = part->first; row < rows_in(value); row += positions_of(value)) {
        for (int64_t head = row * channels; head < (row + 1) * channels; head += 2 * half) {
            const float *x = job->from + head;
            for (int64_t j = 0; j < half; j++) {
                job->to[head + j] = x[j] * cosines[j] - x[j + half] * sines[j];
                job->to[head + j + half] = x[j] * sines[j] + x[j + half] * cosines[j];
            }
        }
    }
}

static void turn(const rope_job *job) {
    const cpu_value value = job->call->out;
    cpu_for(job->call->device,
            (cpu_loop){turn_position, job, positions_of(value), 1, value.shape.channels});
}

static void rope_forward(const cpu_call *call) {
    turn(&(rope_job){call, call->out.data, call->in[0].data, 1});
}

static void rope_backward(const cpu_call *call) {
    turn(&(rope_job){call, call->in[0].grad, call->out.grad, -1});
}

const cpu_layer cpu_rope_layer = {rope_forward, rope_backward};

/* The items are the heads of all examples. */
static cpu_head load_head(const cpu_call *call, const cpu_part *part) {
    const cpu_head head = cpu_head_at(part, positions_of(call->out), call->out.shape.channels,
                                      call->node->groups, call->pass->tokens != NULL);
    for (int which = CPU_QUERY; which <= CPU_VALUE; which++) {
        cpu_head_load(&head, which, call->in[which].data);
    }
    return head;
}

static void attend(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const cpu_head head = load_head(call, part);
    cpu_attend(&head);
    cpu_head_store(&head, call->out.data, head.rows[CPU_MIXTURE]);
}

static void attend_backward(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const cpu_head head = load_head(call, part);
    cpu_head_load(&head, CPU_MIXTURE, call->out.grad);
    cpu_attend_backward(&head);
    for (int which = CPU_QUERY; which <= CPU_VALUE; which++) {
        if (call->in[which].grad) {
            cpu_head_store(&head, call->in[which].grad, head.grads[which]);
        }
    }
}

static void for_heads(cpu_body *body, const cpu_call *call) {
    const int64_t heads = call->node->groups;
    cpu_for(call->device,
            (cpu_loop){body, call, call->out.examples * heads, 1,
                       cpu_head_floats(positions_of(call->out), call->out.shape.channels / heads)});
}

static void attention_forward(const cpu_call *call) {
    for_heads(attend, call);
}

static void attention_backward(const cpu_call *call) {
    for_heads(attend_backward, call);
}

const cpu_layer cpu_attention_layer = {attention_forward, attention_backward};
