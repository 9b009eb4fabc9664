/* The head. The loops' items are images. */
#include "convnet.h"
#include "device.h"
#include "matrix.h"

#include <string.h>

typedef struct head_job {
    const ablate_conv_head *head;
    const ablate_conv_layer *last;
    int64_t pixels; /* in one image of the last layer's output */
    bool training;
} head_job;

static head_job plan_head(const ablate_conv_head *head, const ablate_conv_layer *last) {
    const ablate_map_shape shape = ablate_layer_output_shape(last);
    return (head_job){head, last, (int64_t)shape.height * shape.width};
}

static void find_maxima(float *restrict features, int32_t *restrict positions, const float *image,
                        int64_t pixels, int64_t channels) {
    memcpy(features, image, (size_t)channels * sizeof(float));
    memset(positions, 0, (size_t)channels * sizeof(int32_t));
    for (int32_t pixel = 1; pixel < pixels; pixel++) {
        for (int64_t c = 0; c < channels; c++) {
            const float value = image[pixel * channels + c];
            positions[c] = value > features[c] ? pixel : positions[c];
            features[c] = value > features[c] ? value : features[c];
        }
    }
}

static void forward_images(const void *argument, const cpu_part *part) {
    const head_job *job = argument;
    const ablate_conv_head *head = job->head;
    const int64_t channels = job->last->channels;
    for (int64_t n = part->first; n < part->end; n++) {
        const float *image = part->scratch;
        if (job->training) {
            cpu_activate_pixels(part->scratch, job->last, n * job->pixels, job->pixels);
        } else {
            image = (const float *)job->last->output + n * job->pixels * channels;
        }
        find_maxima(head->features + n * channels, head->positions + n * channels, image,
                    job->pixels, channels);
    }
    cpu_multiply(head->logits + part->first * head->classes,
                 head->features + part->first * channels, head->weights,
                 (cpu_product){part->end - part->first, head->classes, channels, ABLATE_TRANSPOSE_B,
                               .alpha = head->scale});
}

void cpu_head_forward(ablate_device *device, const ablate_conv_head *head,
                      const ablate_conv_layer *last, bool training) {
    head_job job = plan_head(head, last);
    job.training = training;
    const int64_t floats = job.pixels * last->channels;
    cpu_for(device, (cpu_loop){forward_images, &job, last->in.batch, cpu_grain(floats), floats});
}

/* Leaves the gradient by the last layer's output in its normed_grad. */
static void backward_image(const void *argument, const cpu_part *part) {
    const head_job *job = argument;
    const ablate_conv_head *head = job->head;
    const int64_t channels = job->last->channels;
    const int64_t n = part->first;
    float *feature_grad = part->scratch;
    cpu_multiply(feature_grad, head->logit_grad + n * head->classes, head->weights,
                 (cpu_product){1, channels, head->classes, .alpha = head->scale});

    float *grad = (float *)job->last->normed_grad + n * job->pixels * channels;
    memset(grad, 0, (size_t)(job->pixels * channels) * sizeof(float));
    for (int64_t c = 0; c < channels; c++) {
        grad[head->positions[n * channels + c] * channels + c] = feature_grad[c];
    }
}

void cpu_head_backward(ablate_device *device, const ablate_conv_head *head,
                       const ablate_conv_layer *last) {
    const head_job job = plan_head(head, last);
    cpu_multiply(head->weight_grad, head->logit_grad, head->features,
                 (cpu_product){head->classes, last->channels, last->in.batch, ABLATE_TRANSPOSE_A,
                               .alpha = head->scale});
    cpu_for(device, (cpu_loop){backward_image, &job, .count = last->in.batch,
                               .scratch_floats = last->channels});
    cpu_activate_backward(device, last);
}
