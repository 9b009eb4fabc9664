/* Any convolution. For each group of channels, the three passes are products with a block of
 * patches that is small enough to stay in the cache:
 *
 *   result       = patches filters'
 *   patches_grad = result_grad filters
 *   filters_grad = result_grad' patches
 *
 * A depthwise convolution's groups are too small for that. Its filters are turned into one patch,
 * [side][side][channels], and multiplied element by element. */
#include "matrix.h"
#include "node.h"
#include "patches.h"

#include <string.h>

enum {
    BLOCK_FLOATS = 32768,
    MIN_BLOCK_PIXELS = 256, /* every product repacks the filters, which this many pixels pay for */
};

typedef struct conv_job {
    const cpu_call *call;
    cpu_window window;
    const float *input, *filters; /* or their rounded or turned copies in the memo */
    bool is_depthwise;
    int64_t groups;
    int64_t in, out, depth; /* of one group: its channels, and the length of its patches */
    int64_t lines, block_lines;
    int64_t block_floats; /* of the patches of all groups */
} conv_job;

static int64_t filter_floats(const cpu_call *call) {
    return ablate_tensor_count(ablate_tensor_at(call->node->weights->value, 0));
}

static bool is_depthwise(const cpu_call *call) {
    const int32_t groups = call->node->groups;
    return groups > 1 && groups == call->in[0].shape.channels && groups == call->out.shape.channels;
}

static int64_t memo_floats(const cpu_call *call) {
    if (call->node->fp8) {
        return filter_floats(call) + floats_in(call->in[0]);
    }
    return is_depthwise(call) ? filter_floats(call) : 0;
}

static conv_job plan_convolution(const cpu_call *call) {
    const ablate_node *node = call->node;
    const ablate_shape in = call->in[0].shape;
    const ablate_shape out = call->out.shape;
    conv_job job = {
        .call = call,
        .window = {{(int32_t)call->out.examples, in.height, in.width, in.channels},
                   node->side,
                   node->padding,
                   out.height,
                   out.width,
                   node->stride},
        .input = call->state.fp8 ? call->memo + filter_floats(call) : call->in[0].data,
        .filters = call->state.fp8 || is_depthwise(call) ? call->memo : call->weights,
        .is_depthwise = is_depthwise(call),
        .groups = node->groups,
        .in = in.channels / node->groups,
        .out = out.channels / node->groups,
        .lines = call->out.examples * out.height,
    };
    const int64_t patch = cpu_patch_floats(&job.window);
    job.depth = patch / job.groups;
    job.block_lines = cpu_max(1, cpu_max(MIN_BLOCK_PIXELS, BLOCK_FLOATS / patch) / out.width);
    job.block_floats = job.block_lines * out.width * patch;
    return job;
}

/* Scratch holds the patches, and then a copy of one group's patches and of its results. */
static cpu_loop loop_of(cpu_body *body, const conv_job *job, int64_t count, int64_t grain) {
    const int64_t copies = job->block_lines * job->window.columns * (job->depth + job->out);
    return (cpu_loop){body, job, count, grain, job->block_floats + (job->groups > 1 ? copies : 0)};
}

/* One group's runs of channels within all groups', as a matrix of their own. */
typedef struct group_view {
    float *data; /* with a single group, `all` itself */
    float *all;
    int64_t runs, length, groups;
} group_view;

static group_view patches_of(const conv_job *job, const cpu_part *part, int64_t pixels) {
    return (group_view){part->scratch + (job->groups > 1 ? job->block_floats : 0), part->scratch,
                        pixels * job->depth / job->in, job->in, job->groups};
}

static group_view results_of(const conv_job *job, const cpu_part *part, int64_t pixels,
                             float *results, int64_t first_line) {
    float *all = results + first_line * job->window.columns * job->out * job->groups;
    float *data = job->groups > 1 ? part->scratch + job->block_floats + pixels * job->depth : all;
    return (group_view){data, all, pixels, job->out, job->groups};
}

static const float *load_group(group_view view, int64_t group) {
    for (int64_t run = 0; view.groups > 1 && run < view.runs; run++) {
        for (int64_t i = 0; i < view.length; i++) {
            view.data[run * view.length + i] =
                view.all[(run * view.groups + group) * view.length + i];
        }
    }
    return view.data;
}

static void store_group(group_view view, int64_t group) {
    for (int64_t run = 0; view.groups > 1 && run < view.runs; run++) {
        for (int64_t i = 0; i < view.length; i++) {
            view.all[(run * view.groups + group) * view.length + i] =
                view.data[run * view.length + i];
        }
    }
}

/* The three passes of a depthwise convolution, on one block. */

CPU_VECTORISED static void depthwise_results(float *restrict results, const float *patches,
                                             const conv_job *job, int64_t pixels) {
    memset(results, 0, (size_t)(pixels * job->groups) * sizeof *results);
    for (int64_t pixel = 0; pixel < pixels; pixel++, results += job->groups) {
        for (int64_t tap = 0; tap < job->depth; tap++, patches += job->groups) {
            for (int64_t c = 0; c < job->groups; c++) {
                results[c] += patches[c] * job->filters[tap * job->groups + c];
            }
        }
    }
}

CPU_VECTORISED static void depthwise_patch_grads(float *restrict patches, const float *grads,
                                                 const conv_job *job, int64_t pixels) {
    for (int64_t pixel = 0; pixel < pixels; pixel++, grads += job->groups) {
        for (int64_t tap = 0; tap < job->depth; tap++, patches += job->groups) {
            for (int64_t c = 0; c < job->groups; c++) {
                patches[c] = grads[c] * job->filters[tap * job->groups + c];
            }
        }
    }
}

CPU_VECTORISED static void depthwise_filter_grads(float *restrict sums, const float *grads,
                                                  const float *patches, const conv_job *job,
                                                  int64_t pixels) {
    for (int64_t pixel = 0; pixel < pixels; pixel++, grads += job->groups) {
        for (int64_t tap = 0; tap < job->depth; tap++, patches += job->groups) {
            for (int64_t c = 0; c < job->groups; c++) {
                sums[tap * job->groups + c] += grads[c] * patches[c];
            }
        }
    }
}

/* Where element i of the filters lies in `job->filters`, and in their gradient's sums. */
static int64_t turned(const conv_job *job, int64_t i) {
    return job->is_depthwise ? i % job->depth * job->groups + i / job->depth : i;
}

static void convolve_block(const void *argument, const cpu_part *part) {
    const conv_job *job = argument;
    const int64_t pixels = (part->end - part->first) * job->window.columns;
    const group_view patches = patches_of(job, part, pixels);
    const group_view results = results_of(job, part, pixels, job->call->out.data, part->first);
    cpu_unfold(patches.all, job->input, &job->window, part->first, part->end);
    if (job->is_depthwise) {
        depthwise_results(results.all, patches.all, job, pixels);
        return;
    }
    for (int64_t g = 0; g < job->groups; g++) {
        cpu_multiply(results.data, load_group(patches, g), job->filters + g * job->out * job->depth,
                     (cpu_product){pixels, job->out, job->depth, ABLATE_TRANSPOSE_B, .alpha = 1});
        store_group(results, g);
    }
}

/* The items are whole images, since the patches of neighbouring lines overlap. */
static void fold_images(const void *argument, const cpu_part *part) {
    const conv_job *job = argument;
    const cpu_value input = job->call->in[0];
    const int64_t image_floats = floats_in(input) / input.examples;
    memset(input.grad + part->first * image_floats, 0,
           (size_t)((part->end - part->first) * image_floats) * sizeof(float));

    const int64_t last = part->end * job->window.rows;
    for (int64_t first = part->first * job->window.rows; first < last; first += job->block_lines) {
        const int64_t end = cpu_min(first + job->block_lines, last);
        const int64_t pixels = (end - first) * job->window.columns;
        const group_view patches = patches_of(job, part, pixels);
        const group_view grads = results_of(job, part, pixels, job->call->out.grad, first);
        if (job->is_depthwise) {
            depthwise_patch_grads(patches.all, grads.all, job, pixels);
        }
        for (int64_t g = 0; g < job->groups && !job->is_depthwise; g++) {
            cpu_multiply(patches.data, load_group(grads, g),
                         job->filters + g * job->out * job->depth,
                         (cpu_product){pixels, job->depth, job->out, .alpha = 1});
            store_group(patches, g);
        }
        cpu_fold(input.grad, patches.all, &job->window, first, end);
    }
}

static void add_filter_grad(const void *argument, const cpu_part *part) {
    const conv_job *job = argument;
    const int64_t pixels = (part->end - part->first) * job->window.columns;
    const group_view patches = patches_of(job, part, pixels);
    const group_view grads = results_of(job, part, pixels, job->call->out.grad, part->first);
    cpu_unfold(patches.all, job->input, &job->window, part->first, part->end);
    if (job->is_depthwise) {
        depthwise_filter_grads(part->result, grads.all, patches.all, job, pixels);
        return;
    }
    for (int64_t g = 0; g < job->groups; g++) {
        cpu_multiply((float *)part->result + g * job->out * job->depth, load_group(grads, g),
                     load_group(patches, g),
                     (cpu_product){job->out, job->depth, pixels, ABLATE_TRANSPOSE_A, 1, 1});
    }
}

CPU_VECTORISED static void round_as_fp8(float *restrict out, const float *x, int64_t count,
                                        ablate_fp8_kind kind) {
    for (int64_t i = 0; i < count; i++) {
        out[i] = ablate_fp8_round(x[i], kind);
    }
}

/* To e5m2's two bits, or the even one of two, at any size: a GPU scales gradients into its range.
 */
CPU_VECTORISED static void round_gradients(float *x, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = 0;
        memcpy(&bits, &x[i], sizeof bits);
        bits = isnan(x[i]) ? bits : (bits + 0xfffffU + (bits >> 21U & 1U)) & ~0x1fffffU;
        memcpy(&x[i], &bits, sizeof bits);
    }
}

static void forward(const cpu_call *call) {
    const conv_job job = plan_convolution(call);
    if (call->state.fp8) {
        round_as_fp8(call->memo, call->weights, filter_floats(call), ABLATE_FP8_WEIGHTS);
        round_as_fp8(call->memo + filter_floats(call), call->in[0].data, floats_in(call->in[0]),
                     ABLATE_FP8_ACTIVATIONS);
    }
    for (int64_t i = 0; job.is_depthwise && i < job.depth * job.groups; i++) {
        call->memo[turned(&job, i)] = call->weights[i];
    }
    cpu_for(call->device, loop_of(convolve_block, &job, job.lines, job.block_lines));
    cpu_add_bias(call);
}

static void backward(const cpu_call *call) {
    const conv_job job = plan_convolution(call);
    cpu_add_bias_grad(call);
    if (call->state.fp8) {
        round_gradients(call->out.grad, floats_in(call->out));
    }
    if (call->in[0].grad) {
        cpu_for(call->device,
                loop_of(fold_images, &job, call->out.examples, job.block_lines / job.window.rows));
    }
    if (call->weight_grad) {
        const int64_t count = filter_floats(call);
        const float *sums = cpu_sum_floats(
            call->device, loop_of(add_filter_grad, &job, job.lines, job.block_lines), count);
        for (int64_t i = 0; sums && i < count; i++) {
            call->weight_grad[i] += sums[turned(&job, i)];
        }
    }
}

const cpu_layer cpu_conv_layer = {forward, backward, memo_floats};
