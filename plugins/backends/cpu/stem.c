/* The stem, an image at a time. The backward pass makes each image again rather than keep it. */
#include "activation.h"
#include "convnet.h"
#include "device.h"
#include "image.h"
#include "matrix.h"
#include "patches.h"

typedef struct stem_job {
    const ablate_conv_stem *stem;
    const ablate_image_batch *batch;
    cpu_window window;
    int64_t pixels, floats; /* of one image's output */
    int64_t scratch_floats; /* what `convolve_image` needs */
} stem_job;

static stem_job plan_stem(const ablate_conv_stem *stem, const ablate_image_batch *batch) {
    stem_job job = {stem, batch,
                    cpu_window_inside(batch->height, batch->width, cpu_image_channels(batch), 2)};
    job.pixels = (int64_t)job.window.rows * job.window.columns;
    job.floats = job.pixels * stem->channels;
    job.scratch_floats =
        job.pixels * cpu_patch_floats(&job.window) + cpu_image_scratch_floats(batch);
    return job;
}

/* out = convolution + bias: what the activation takes. */
CPU_VECTORISED static void convolve_image(float *restrict out, const stem_job *job, int64_t index,
                                          float *scratch) {
    const int64_t channels = job->stem->channels;
    const int64_t depth = cpu_patch_floats(&job->window);
    const float *image = cpu_image(job->batch, index, scratch + job->pixels * depth);
    cpu_unfold(scratch, image, &job->window, 0, job->window.rows);
    cpu_multiply(out, scratch, job->stem->filters,
                 (cpu_product){job->pixels, channels, depth, ABLATE_TRANSPOSE_B, .alpha = 1});
    for (int64_t pixel = 0; pixel < job->pixels; pixel++) {
        for (int64_t c = 0; c < channels; c++) {
            out[pixel * channels + c] += job->stem->bias[c];
        }
    }
}

static void forward_image(const void *argument, const cpu_part *part) {
    const stem_job *job = argument;
    float *output = (float *)job->stem->output + part->first * job->floats;
    convolve_image(output, job, part->first, part->scratch);
    cpu_activation(output, job->floats, job->stem->activation);
}

void cpu_stem_forward(ablate_device *device, const ablate_conv_stem *stem,
                      const ablate_image_batch *batch) {
    const stem_job job = plan_stem(stem, batch);
    cpu_for(device, (cpu_loop){forward_image, &job, .count = batch->count,
                               .scratch_floats = job.scratch_floats});
}

CPU_VECTORISED static void backward_image(const void *argument, const cpu_part *part) {
    const stem_job *job = argument;
    const int64_t channels = job->stem->channels;
    float *grad = (float *)job->stem->scratch + part->first * job->floats;
    convolve_image(part->scratch, job, part->first, part->scratch + job->floats);
    cpu_activation_backward(grad, part->scratch, job->floats, job->stem->activation);
    double *sums = part->result;
    for (int64_t pixel = 0; pixel < job->pixels; pixel++) {
        for (int64_t c = 0; c < channels; c++) {
            sums[c] += grad[pixel * channels + c];
        }
    }
}

void cpu_stem_backward(ablate_device *device, const ablate_conv_stem *stem,
                       const ablate_image_batch *batch, const ablate_conv_layer *first) {
    cpu_input_grad(device, stem->scratch, first);
    const stem_job job = plan_stem(stem, batch);
    const cpu_loop loop = {backward_image, &job, .count = batch->count,
                           .scratch_floats = job.floats + job.scratch_floats};
    const double *sums = cpu_sum_doubles(device, loop, stem->channels);
    for (int32_t c = 0; sums && c < stem->channels; c++) {
        stem->bias_grad[c] = (float)sums[c];
    }
}
