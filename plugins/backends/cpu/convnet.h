/* The parts of the convnet family. On the CPU a map is fp32 [batch][height][width][channels],
 * choices are a byte for each element, and packed filters are [3][3][in.channels][channels]. */
#ifndef ABLATE_CPU_CONVNET_H
#define ABLATE_CPU_CONVNET_H

#include <ablate/ops/convnet.h>

static inline int64_t cpu_map_pixels(ablate_map_shape shape) {
    return (int64_t)shape.batch * shape.height * shape.width;
}

/* convolution.c */

/* input, packed -> raw, choices */
void cpu_convolve_and_pool(ablate_device *device, const ablate_conv_layer *layer);
/* conv_grad, packed -> the gradient by the layer's input, a map */
void cpu_input_grad(ablate_device *device, float *grad, const ablate_conv_layer *layer);
void cpu_filter_backward(ablate_device *device, const ablate_conv_layer *layer);

/* norm.c */

/* raw, running -> moments, running */
void cpu_measure_batch(ablate_device *device, const ablate_conv_layer *layer);
/* raw, moments, bias -> out: the output's pixels from `first` on */
void cpu_activate_pixels(float *out, const ablate_conv_layer *layer, int64_t first, int64_t count);
void cpu_activate(ablate_device *device, const ablate_conv_layer *layer);
/* The same by the running statistics. */
void cpu_activate_running(ablate_device *device, const ablate_conv_layer *layer);
/* The gradient by the output, held in normed_grad -> normed_grad, grad_means, bias_grad */
void cpu_activate_backward(ablate_device *device, const ablate_conv_layer *layer);
void cpu_norm_backward(ablate_device *device, const ablate_conv_layer *layer);

/* stem.c */

void cpu_stem_forward(ablate_device *device, const ablate_conv_stem *stem,
                      const ablate_image_batch *batch);
void cpu_stem_backward(ablate_device *device, const ablate_conv_stem *stem,
                       const ablate_image_batch *batch, const ablate_conv_layer *first);

/* head.c */

void cpu_head_forward(ablate_device *device, const ablate_conv_head *head,
                      const ablate_conv_layer *last, bool training);
void cpu_head_backward(ablate_device *device, const ablate_conv_head *head,
                       const ablate_conv_layer *last);

#endif
