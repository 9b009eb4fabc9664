/* The norms. With n = (x - mean) scale and h = gain times the result's gradient, the gradient by x
 * is scale (h - mean(h) - n mean(h n)), over the same values. Sums are in double precision. */
#include "node.h"

#include <math.h>

/* Batch norm. Its memo has a row of channels for each of these. */
enum { MEAN, SCALE, FACTOR, BIAS, GRAD_MEAN, GRAD_ALONG, BATCH_ROWS };

static float *memo_row(const cpu_call *call, int row) {
    return call->memo + row * call->out.shape.channels;
}

static int64_t batch_memo_floats(const cpu_call *call) {
    return BATCH_ROWS * call->out.shape.channels;
}

CPU_VECTORISED static void add_powers(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t channels = call->out.shape.channels;
    double *restrict sums = part->result;
    double *restrict squares = sums + channels;
    for (int64_t row = part->first; row < part->end; row++) {
        const float *x = call->in[0].data + row * channels;
        for (int64_t c = 0; c < channels; c++) {
            sums[c] += x[c];
            squares[c] += (double)x[c] * x[c];
        }
    }
}

static double variance_of(double mean, double mean_square) {
    const double excess = mean_square - mean * mean;
    return excess < 0 ? 0 : excess;
}

static void measure_batch(const cpu_call *call) {
    const int64_t channels = call->out.shape.channels;
    const double count = (double)rows_in(call->out);
    const float keep = call->node->keep;
    float *running = call->running;
    const double *sums = cpu_sum_doubles(call->device, over_rows(add_powers, call), 2 * channels);
    for (int64_t c = 0; sums && c < channels; c++) {
        const double mean = sums[c] / count;
        const double variance = variance_of(mean, sums[channels + c] / count);
        const double unbiased = count > 1 ? variance * count / (count - 1) : variance;
        memo_row(call, MEAN)[c] = (float)mean;
        memo_row(call, SCALE)[c] = (float)(1 / sqrt(variance + call->node->epsilon));
        running[c] = keep * running[c] + (1 - keep) * (float)mean;
        running[channels + c] = keep * running[channels + c] + (1 - keep) * (float)unbiased;
    }
}

CPU_VECTORISED static void normalise_rows(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t channels = call->out.shape.channels;
    const float *mean = memo_row(call, MEAN);
    const float *factor = memo_row(call, FACTOR);
    const float *bias = memo_row(call, BIAS);
    for (int64_t row = part->first; row < part->end; row++) {
        const float *x = call->in[0].data + row * channels;
        float *restrict out = call->out.data + row * channels;
        for (int64_t c = 0; c < channels; c++) {
            out[c] = (x[c] - mean[c]) * factor[c] + bias[c];
        }
    }
}

static void batch_forward(const cpu_call *call) {
    const int64_t channels = call->out.shape.channels;
    float *scale = memo_row(call, SCALE);
    if (call->state.training) {
        measure_batch(call);
    }
    for (int64_t c = 0; c < channels; c++) {
        if (!call->state.training) {
            memo_row(call, MEAN)[c] = call->running[c];
            scale[c] = 1 / sqrtf(call->running[channels + c] + call->node->epsilon);
        }
        memo_row(call, FACTOR)[c] = scale[c] * (call->weights ? call->weights[c] : 1);
        memo_row(call, BIAS)[c] = call->bias ? call->bias[c] : 0;
    }
    cpu_for(call->device, over_rows(normalise_rows, call));
}

CPU_VECTORISED static void add_batch_grads(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t channels = call->out.shape.channels;
    const float *mean = memo_row(call, MEAN);
    const float *scale = memo_row(call, SCALE);
    double *restrict sums = part->result;
    double *restrict products = sums + channels;
    for (int64_t row = part->first; row < part->end; row++) {
        const float *x = call->in[0].data + row * channels;
        const float *grad = call->out.grad + row * channels;
        for (int64_t c = 0; c < channels; c++) {
            sums[c] += grad[c];
            products[c] += grad[c] * ((x[c] - mean[c]) * scale[c]);
        }
    }
}

CPU_VECTORISED static void batch_input_grads(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t channels = call->out.shape.channels;
    const float *mean = memo_row(call, MEAN);
    const float *scale = memo_row(call, SCALE);
    const float *factor = memo_row(call, FACTOR);
    const float *grad_mean = memo_row(call, GRAD_MEAN);
    const float *along = memo_row(call, GRAD_ALONG);
    for (int64_t row = part->first; row < part->end; row++) {
        const float *x = call->in[0].data + row * channels;
        const float *grad = call->out.grad + row * channels;
        float *restrict out = call->in[0].grad + row * channels;
        for (int64_t c = 0; c < channels; c++) {
            out[c] =
                (grad[c] - grad_mean[c] - along[c] * ((x[c] - mean[c]) * scale[c])) * factor[c];
        }
    }
}

/* Returns the loop's sums: the bias's gradient, and then the gain's. */
static const double *add_param_grads(const cpu_call *call, cpu_loop loop) {
    const int64_t channels = call->out.shape.channels;
    const double *sums = cpu_sum_doubles(call->device, loop, 2 * channels);
    add_sums(call->bias_grad, sums, channels);
    add_sums(call->weight_grad, sums ? sums + channels : NULL, channels);
    return sums;
}

static void batch_backward(const cpu_call *call) {
    const double *sums = add_param_grads(call, over_rows(add_batch_grads, call));
    if (!sums || !call->in[0].grad) {
        return;
    }
    for (int64_t i = 0; i < 2 * call->out.shape.channels; i++) {
        memo_row(call, GRAD_MEAN)[i] = (float)(sums[i] / (double)rows_in(call->out));
    }
    cpu_for(call->device, over_rows(batch_input_grads, call));
}

const cpu_layer cpu_batch_norm_layer = {batch_forward, batch_backward, batch_memo_floats};

/* Group, layer and RMS norm. An item is a run of channels in all of an example's rows, or in one
 * row. The memo has its mean and scale. */
typedef struct run {
    int64_t start, end; /* of its elements, which are a row apart */
    int64_t pitch, length;
    int64_t channel; /* its first */
    double count;
} run;

static int64_t rows_in_run(const cpu_call *call) {
    return call->node->op == ABLATE_OP_GROUP_NORM ? positions_of(call->out) : 1;
}

static run run_at(const cpu_call *call, int64_t item) {
    const int64_t groups = call->node->groups;
    const int64_t pitch = call->out.shape.channels;
    const int64_t length = pitch / groups;
    const int64_t floats = rows_in_run(call) * pitch;
    const int64_t start = item / groups * floats + item % groups * length;
    return (run){start,  start + floats,         pitch,
                 length, item % groups * length, (double)(rows_in_run(call) * length)};
}

static cpu_loop over_runs(cpu_body *body, const cpu_call *call) {
    const int64_t count = rows_in(call->out) / rows_in_run(call) * call->node->groups;
    return (cpu_loop){body, call, count, cpu_grain(floats_in(call->out) / count)};
}

static int64_t run_memo_floats(const cpu_call *call) {
    return 2 * over_runs(NULL, call).count;
}

static float gain_at(const cpu_call *call, int64_t channel) {
    return call->weights ? call->weights[channel] : 1;
}

static void normalise_runs(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const float *x = call->in[0].data;
    for (int64_t item = part->first; item < part->end; item++) {
        const run at = run_at(call, item);
        double sum = 0;
        double squares = 0;
        for (int64_t row = at.start; row < at.end; row += at.pitch) {
            for (int64_t i = row; i < row + at.length; i++) {
                sum += x[i];
                squares += (double)x[i] * x[i];
            }
        }
        const double centre = call->node->op == ABLATE_OP_RMS_NORM ? 0 : sum / at.count;
        const double variance = variance_of(centre, squares / at.count);
        const float mean = call->memo[2 * item] = (float)centre;
        const float scale = call->memo[2 * item + 1] =
            (float)(1 / sqrt(variance + call->node->epsilon));
        for (int64_t row = at.start; row < at.end; row += at.pitch) {
            for (int64_t i = row, c = at.channel; i < row + at.length; i++, c++) {
                call->out.data[i] =
                    (x[i] - mean) * scale * gain_at(call, c) + (call->bias ? call->bias[c] : 0);
            }
        }
    }
}

static void run_grads(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const float *x = call->in[0].data;
    const float *grad = call->out.grad;
    double *sums = part->result;
    for (int64_t item = part->first; item < part->end; item++) {
        const run at = run_at(call, item);
        const float mean = call->memo[2 * item];
        const float scale = call->memo[2 * item + 1];
        double total = 0;
        double along = 0;
        for (int64_t row = at.start; row < at.end; row += at.pitch) {
            for (int64_t i = row, c = at.channel; i < row + at.length; i++, c++) {
                const float product = grad[i] * ((x[i] - mean) * scale);
                sums[c] += grad[i];
                sums[at.pitch + c] += product;
                total += grad[i] * gain_at(call, c);
                along += product * gain_at(call, c);
            }
        }
        const float shift = call->node->op == ABLATE_OP_RMS_NORM ? 0 : (float)(total / at.count);
        const float slope = (float)(along / at.count) * scale;
        for (int64_t row = at.start; call->in[0].grad && row < at.end; row += at.pitch) {
            for (int64_t i = row, c = at.channel; i < row + at.length; i++, c++) {
                call->in[0].grad[i] =
                    scale * (grad[i] * gain_at(call, c) - shift - (x[i] - mean) * slope);
            }
        }
    }
}

static void run_forward(const cpu_call *call) {
    cpu_for(call->device, over_runs(normalise_runs, call));
}

static void run_backward(const cpu_call *call) {
    add_param_grads(call, over_runs(run_grads, call));
}

const cpu_layer cpu_run_norm_layer = {run_forward, run_backward, run_memo_floats};
