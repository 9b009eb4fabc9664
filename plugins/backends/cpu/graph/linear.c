/* Linear maps, and the bias that they share with convolutions. */
#include "matrix.h"
#include "node.h"

CPU_VECTORISED static void bias_rows(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t channels = call->out.shape.channels;
    for (int64_t row = part->first; row < part->end; row++) {
        float *restrict out = call->out.data + row * channels;
        for (int64_t c = 0; c < channels; c++) {
            out[c] += call->bias[c];
        }
    }
}

void cpu_add_bias(const cpu_call *call) {
    if (call->bias) {
        cpu_for(call->device, over_rows(bias_rows, call));
    }
}

CPU_VECTORISED static void sum_rows(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const int64_t channels = call->out.shape.channels;
    double *restrict sums = part->result;
    for (int64_t row = part->first; row < part->end; row++) {
        for (int64_t c = 0; c < channels; c++) {
            sums[c] += call->out.grad[row * channels + c];
        }
    }
}

void cpu_add_bias_grad(const cpu_call *call) {
    const int64_t channels = call->out.shape.channels;
    if (call->bias_grad) {
        add_sums(call->bias_grad,
                 cpu_sum_doubles(call->device, over_rows(sum_rows, call), channels), channels);
    }
}

static ablate_tensor matrix(const float *data, int64_t rows, int64_t columns) {
    ablate_tensor shaped = ABLATE_SHAPE(rows, columns);
    shaped.data = (void *)data;
    return shaped;
}

static void forward(const cpu_call *call) {
    const int64_t rows = rows_in(call->out);
    const int64_t in = call->in[0].shape.channels;
    const int64_t out = call->out.shape.channels;
    cpu_matmul(call->device, matrix(call->out.data, rows, out), matrix(call->in[0].data, rows, in),
               matrix(call->weights, out, in), ABLATE_TRANSPOSE_B, 1, 0, ABLATE_FP32);
    cpu_add_bias(call);
}

static void backward(const cpu_call *call) {
    const int64_t rows = rows_in(call->out);
    const int64_t in = call->in[0].shape.channels;
    const int64_t out = call->out.shape.channels;
    const ablate_tensor grad = matrix(call->out.grad, rows, out);
    cpu_add_bias_grad(call);
    if (call->weight_grad) {
        cpu_matmul(call->device, matrix(call->weight_grad, out, in), grad,
                   matrix(call->in[0].data, rows, in), ABLATE_TRANSPOSE_A, 1, 1, ABLATE_FP32);
    }
    if (call->in[0].grad) {
        cpu_matmul(call->device, matrix(call->in[0].grad, rows, in), grad,
                   matrix(call->weights, out, in), 0, 1, 0, ABLATE_FP32);
    }
}

const cpu_layer cpu_linear_layer = {forward, backward};
