/* The three passes of a 3x3 convolution, each a product with a block of patches that is small
 * enough to stay in the cache:
 *
 *   result       = patches filters'
 *   patches_grad = result_grad filters
 *   filters_grad = result_grad' patches */
#include "convnet.h"
#include "device.h"
#include "matrix.h"
#include "patches.h"

#include <string.h>

enum {
    BLOCK_FLOATS = 32768,
    MIN_BLOCK_PIXELS = 256, /* every product repacks the filters, which this many pixels pay for */
};

typedef struct conv_job {
    const ablate_conv_layer *layer;
    cpu_window window;
    int64_t depth;       /* the length of a patch */
    int64_t lines;       /* in the batch */
    int64_t block_lines; /* even, so that no pooling window is split */
    float *input_grad;
} conv_job;

static conv_job plan_convolution(const ablate_conv_layer *layer) {
    const ablate_map_shape shape = ablate_layer_conv_shape(layer);
    conv_job job = {.layer = layer, .window = {layer->in, 3, 1, shape.height, shape.width, 1}};
    job.depth = cpu_patch_floats(&job.window);
    job.lines = (int64_t)shape.batch * shape.height;
    const int64_t pixels = cpu_max(MIN_BLOCK_PIXELS, BLOCK_FLOATS / job.depth);
    job.block_lines = 2 * cpu_max(1, pixels / (2 * shape.width));
    return job;
}

static int64_t block_pixels(const conv_job *job) {
    return job->block_lines * job->window.columns;
}

/* Pools two lines of `2 width` pixels into one of `width`. */
CPU_VECTORISED static void pool_line(float *restrict raw, uint8_t *restrict choices,
                                     const float *restrict lines, int64_t width, int64_t channels) {
    for (int64_t x = 0; x < width; x++) {
        const float *top = lines + 2 * x * channels;
        const float *bottom = top + 2 * width * channels;
        for (int64_t c = 0; c < channels; c++) {
            const bool top_right = top[channels + c] > top[c];
            const bool bottom_right = bottom[channels + c] > bottom[c];
            const float upper = top_right ? top[channels + c] : top[c];
            const float lower = bottom_right ? bottom[channels + c] : bottom[c];
            raw[x * channels + c] = lower > upper ? lower : upper;
            choices[x * channels + c] = lower > upper ? 2 + bottom_right : top_right;
        }
    }
}

static void convolve_block(const void *argument, const cpu_part *part) {
    const conv_job *job = argument;
    const ablate_conv_layer *layer = job->layer;
    const int64_t line_floats = (int64_t)job->window.columns * layer->channels;
    const int64_t pixels = (part->end - part->first) * job->window.columns;
    float *patches = part->scratch;
    float *raw = layer->raw;
    float *result = layer->pool ? patches + pixels * job->depth : raw + part->first * line_floats;

    cpu_unfold(patches, layer->input, &job->window, part->first, part->end);
    cpu_multiply(result, patches, layer->packed,
                 (cpu_product){pixels, layer->channels, job->depth, .alpha = 1});
    for (int64_t line = part->first; layer->pool && line < part->end; line += 2) {
        const int64_t pooled = line * line_floats / 4;
        pool_line(raw + pooled, (uint8_t *)layer->choices + pooled,
                  result + (line - part->first) * line_floats, job->window.columns / 2,
                  layer->channels);
    }
}

void cpu_convolve_and_pool(ablate_device *device, const ablate_conv_layer *layer) {
    const conv_job job = plan_convolution(layer);
    cpu_for(device, (cpu_loop){convolve_block, &job, job.lines, job.block_lines,
                               block_pixels(&job) * (job.depth + layer->channels)});
}

static const float *conv_grad_at(const conv_job *job, int64_t line) {
    return (const float *)job->layer->conv_grad + line * job->window.columns * job->layer->channels;
}

/* The items are whole images, since the patches of neighbouring lines overlap. */
static void fold_images(const void *argument, const cpu_part *part) {
    const conv_job *job = argument;
    const ablate_conv_layer *layer = job->layer;
    const int64_t image_floats = (int64_t)layer->in.height * layer->in.width * layer->in.channels;
    memset(job->input_grad + part->first * image_floats, 0,
           (size_t)((part->end - part->first) * image_floats) * sizeof(float));

    const int64_t last = part->end * job->window.rows;
    for (int64_t first = part->first * job->window.rows; first < last; first += job->block_lines) {
        const int64_t end = cpu_min(first + job->block_lines, last);
        cpu_multiply(part->scratch, conv_grad_at(job, first), layer->packed,
                     (cpu_product){(end - first) * job->window.columns, job->depth, layer->channels,
                                   ABLATE_TRANSPOSE_B, .alpha = 1});
        cpu_fold(job->input_grad, part->scratch, &job->window, first, end);
    }
}

void cpu_input_grad(ablate_device *device, float *grad, const ablate_conv_layer *layer) {
    conv_job job = plan_convolution(layer);
    job.input_grad = grad;
    cpu_for(device, (cpu_loop){fold_images, &job, layer->in.batch,
                               job.block_lines / job.window.rows, block_pixels(&job) * job.depth});
}

static void add_filter_grad(const void *argument, const cpu_part *part) {
    const conv_job *job = argument;
    const int64_t pixels = (part->end - part->first) * job->window.columns;
    cpu_unfold(part->scratch, job->layer->input, &job->window, part->first, part->end);
    cpu_multiply(part->result, conv_grad_at(job, part->first), part->scratch,
                 (cpu_product){job->layer->channels, job->depth, pixels, ABLATE_TRANSPOSE_A,
                               .alpha = 1, .beta = 1});
}

void cpu_filter_backward(ablate_device *device, const ablate_conv_layer *layer) {
    const conv_job job = plan_convolution(layer);
    const int64_t count = layer->channels * job.depth;
    const cpu_loop loop = {add_filter_grad, &job, job.lines, job.block_lines,
                           block_pixels(&job) * job.depth};
    const float *sums = cpu_sum_floats(device, loop, count);
    if (sums) {
        memcpy(layer->filter_grad, sums, (size_t)count * sizeof(float));
    }
}
