/* Max and mean pools. The loops' items are examples, since windows may overlap. */
#include "node.h"

#include <math.h>
#include <string.h>

/* The part of a window that lies within the input. */
typedef struct window {
    int64_t top, bottom, left, right;
    float share; /* of each position in a mean */
} window;

static inline window window_at(const cpu_call *call, int64_t y, int64_t x) {
    const ablate_node *node = call->node;
    const ablate_shape in = call->in[0].shape;
    const int64_t height = node->side ? node->side : in.height;
    const int64_t width = node->side ? node->side : in.width;
    const int64_t top = y * node->stride - node->padding;
    const int64_t left = x * node->stride - node->padding;
    return (window){cpu_max(0, top), cpu_min(top + height, in.height), cpu_max(0, left),
                    cpu_min(left + width, in.width), 1 / (float)(height * width)};
}

static inline void pool_window(float *restrict out, const float *image, const cpu_call *call,
                               window at) {
    const ablate_shape in = call->in[0].shape;
    const bool takes_max = call->node->op == ABLATE_OP_MAX_POOL;
    for (int64_t c = 0; c < in.channels; c++) {
        out[c] = takes_max ? -INFINITY : 0;
    }
    for (int64_t y = at.top; y < at.bottom; y++) {
        for (int64_t x = at.left; x < at.right; x++) {
            const float *pixel = image + (y * in.width + x) * in.channels;
            for (int64_t c = 0; c < in.channels; c++) {
                const float most = pixel[c] > out[c] || isnan(pixel[c]) ? pixel[c] : out[c];
                out[c] = takes_max ? most : out[c] + at.share * pixel[c];
            }
        }
    }
}

/* The first maximum takes a channel's gradient, and leaves none for later ones. */
static inline void unpool_window(float *restrict image_grad, float *restrict grad,
                                 const float *image, const float *out, const cpu_call *call,
                                 window at) {
    const ablate_shape in = call->in[0].shape;
    const bool takes_max = call->node->op == ABLATE_OP_MAX_POOL;
    for (int64_t y = at.top; y < at.bottom; y++) {
        for (int64_t x = at.left; x < at.right; x++) {
            const int64_t pixel = (y * in.width + x) * in.channels;
            for (int64_t c = 0; c < in.channels; c++) {
                const float whole = grad[c];
                const bool wins = image[pixel + c] == out[c];
                const float won = wins ? whole : 0;
                image_grad[pixel + c] += takes_max ? won : at.share * whole;
                grad[c] = takes_max && wins ? 0 : whole;
            }
        }
    }
}

CPU_VECTORISED static void pool_examples(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const ablate_shape shape = call->out.shape;
    const int64_t image_floats = floats_in(call->in[0]) / call->out.examples;
    float *out = call->out.data + part->first * positions_of(call->out) * shape.channels;
    for (int64_t example = part->first; example < part->end; example++) {
        for (int64_t y = 0; y < shape.height; y++) {
            for (int64_t x = 0; x < shape.width; x++, out += shape.channels) {
                pool_window(out, call->in[0].data + example * image_floats, call,
                            window_at(call, y, x));
            }
        }
    }
}

CPU_VECTORISED static void unpool_examples(const void *job, const cpu_part *part) {
    const cpu_call *call = job;
    const ablate_shape shape = call->out.shape;
    const int64_t image_floats = floats_in(call->in[0]) / call->out.examples;
    int64_t row = part->first * positions_of(call->out) * shape.channels;
    for (int64_t example = part->first; example < part->end; example++) {
        float *image_grad = call->in[0].grad + example * image_floats;
        memset(image_grad, 0, (size_t)image_floats * sizeof(float));
        for (int64_t y = 0; y < shape.height; y++) {
            for (int64_t x = 0; x < shape.width; x++, row += shape.channels) {
                unpool_window(image_grad, call->out.grad + row,
                              call->in[0].data + example * image_floats, call->out.data + row, call,
                              window_at(call, y, x));
            }
        }
    }
}

static void for_examples(cpu_body *body, const cpu_call *call) {
    const int64_t examples = call->out.examples;
    cpu_for(call->device,
            (cpu_loop){body, call, examples, cpu_grain(floats_in(call->in[0]) / examples)});
}

static void forward(const cpu_call *call) {
    for_examples(pool_examples, call);
}

static void backward(const cpu_call *call) {
    for_examples(unpool_examples, call);
}

const cpu_layer cpu_pool_layer = {forward, backward};
