/* The "convnet" family: the passes of a stem, a chain of layers and a head, cut where a batch
 * statistic forces a cut and fused everywhere else.
 *
 *   stem:   2x2 convolution without padding, bias, activation
 *   layer:  3x3 padded convolution, optional 2x2 max-pool, batch norm with a bias, activation
 *   head:   maximum over all positions, linear map, scale
 *
 * A "map" holds a value for each (image, y, x, channel) in a layout and precision of the back
 * end's choice; so do the other `void *` buffers. The caller allocates them, by `map_bytes` and
 * its siblings, and need not initialise them. A buffer also serves any smaller batch or side.
 * The `float *` are fp32 on the device. Every op overwrites its outputs. */
#ifndef ABLATE_OPS_CONVNET_H
#define ABLATE_OPS_CONVNET_H

#include <ablate/activation.h>
#include <ablate/fp8.h>
#include <ablate/ops/image.h>

#define ABLATE_CONVNET_OPS "convnet"
#define ABLATE_CONVNET_OPS_REVISION 2

/* Fixed. */
typedef struct ablate_map_shape {
    int32_t batch, height, width, channels;
} ablate_map_shape;

typedef struct ablate_conv_stem {
    uint32_t size; /* sizeof(ablate_conv_stem) */
    int32_t channels;
    ablate_activation activation;
    const float *filters; /* [channels][2][2][the images' channels] */
    const float *bias;    /* [channels] */
    float *bias_grad;
    void *output;  /* map, one smaller than the images in height and width */
    void *scratch; /* a map of that shape, for `first_backward` */
} ablate_conv_stem;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields can only be appended
typedef struct ablate_conv_layer {
    uint32_t size; /* sizeof(ablate_conv_layer) */
    ablate_map_shape in;
    int32_t channels;
    bool pool; /* an odd last row and column are dropped; of equal maxima the first wins */
    ablate_activation activation;
    float epsilon; /* added to the variance */
    float keep;    /* running = keep running + (1 - keep) batch */

    const float *filters; /* [channels][3][3][in.channels] */
    const float *bias;    /* [channels] */
    float *running;       /* [2][channels]: mean, and unbiased variance */
    float *filter_grad;
    float *bias_grad;
    void *packed; /* the back end's copy of the filters */

    const void *input; /* map, `in` */
    void *raw;         /* map, output shape: after convolution and pool */
    void *choices;     /* with `pool`: which pixel of each window won, 2 dy + dx */
    float *moments;    /* [2][channels]: the batch's mean, and 1 / sqrt(its variance + epsilon) */
    void *output;      /* map, output shape: activation(normed + bias), normed = standardised raw */

    void *normed_grad; /* map, output shape: the loss's gradient by `normed` */
    float *grad_means; /* [2][channels]: the means of normed_grad and of normed_grad normed */
    void *conv_grad;   /* map, convolution shape: the gradient by the convolution's result */

    /* Revision 2. With `fp8`, the operands of the layer's three products are rounded to 8 bits:
     * `packed` as weights, and the fp8 maps `input` and `conv_grad` as activations and gradients.
     * That is not for the first layer, nor for `infer`. */
    bool fp8;
    bool fp8_output; /* `activate` writes an fp8 map, for a next layer with `fp8` */
} ablate_conv_layer;

/* A copy with all of this header's fields, of a layer that may have been built on an earlier one.
 */
static inline ablate_conv_layer ablate_layer_in_full(const ablate_conv_layer *layer) {
    ablate_conv_layer full;
    memset(&full, 0, sizeof full);
    memcpy(&full, layer, layer->size < sizeof full ? layer->size : sizeof full);
    return full;
}

typedef struct ablate_conv_head {
    uint32_t size; /* sizeof(ablate_conv_head) */
    int32_t classes;
    float scale;          /* logits = scale features weights' */
    const float *weights; /* [classes][channels] */
    float *weight_grad;
    float *features;    /* [batch][channels] */
    int32_t *positions; /* [batch][channels]: y width + x of the first maximum */
    float *logits;      /* [batch][classes] */
    const float *logit_grad;
} ablate_conv_head;

static inline ablate_map_shape ablate_layer_output_shape(const ablate_conv_layer *layer) {
    const int32_t window = layer->pool ? 2 : 1;
    const ablate_map_shape shape = {layer->in.batch, layer->in.height / window,
                                    layer->in.width / window, layer->channels};
    return shape;
}

/* The convolution's outputs that pooling does not drop. */
static inline ablate_map_shape ablate_layer_conv_shape(const ablate_conv_layer *layer) {
    const int32_t window = layer->pool ? 2 : 1;
    ablate_map_shape shape = ablate_layer_output_shape(layer);
    shape.height *= window;
    shape.width *= window;
    return shape;
}

typedef struct ablate_convnet_ops {
    size_t (*map_bytes)(ablate_device *device, ablate_map_shape shape);
    size_t (*choices_bytes)(ablate_device *device, ablate_map_shape output_shape);
    size_t (*packed_bytes)(ablate_device *device, int32_t in_channels, int32_t channels);

    /* Between opaque buffers and fp32 tensors [batch][height][width][channels] on the device. */
    void (*map_import)(ablate_device *device, void *map, ablate_tensor values);
    void (*map_export)(ablate_device *device, ablate_tensor values, const void *map);
    void (*choices_import)(ablate_device *device, void *choices, ablate_tensor values);
    void (*choices_export)(ablate_device *device, ablate_tensor values, const void *choices);

    /* filters -> packed, after every change of the filters. */
    void (*pack)(ablate_device *device, const ablate_conv_layer *const *layers, int count);

    /* batch, filters, bias -> output */
    void (*stem_forward)(ablate_device *device, const ablate_conv_stem *stem,
                         const ablate_image_batch *batch);

    /* input, packed, running -> raw, choices, moments, running */
    void (*convolve)(ablate_device *device, const ablate_conv_layer *layer);

    /* raw, moments, bias -> output */
    void (*activate)(ablate_device *device, const ablate_conv_layer *layer);

    /* input, packed, running, bias -> output, normalised by the running statistics. May overwrite
     * `raw` and `choices`. */
    void (*infer)(ablate_device *device, const ablate_conv_layer *layer);

    /* -> features, positions, logits. In training it reads the last layer's raw, moments and bias,
     * so that this layer needs no `activate`; otherwise its output. */
    void (*head_forward)(ablate_device *device, const ablate_conv_head *head,
                         const ablate_conv_layer *last, bool training);

    /* logit_grad, features, positions, and the last layer's raw, moments and bias
     * -> weight_grad (deferred), and the last layer's normed_grad, grad_means and bias_grad */
    void (*head_backward)(ablate_device *device, const ablate_conv_head *head,
                          const ablate_conv_layer *last);

    /* normed_grad, grad_means, raw, moments, choices -> conv_grad */
    void (*norm_backward)(ablate_device *device, const ablate_conv_layer *layer);

    /* conv_grad, packed, and the previous layer's raw, moments and bias
     * -> the previous layer's normed_grad, grad_means and bias_grad */
    void (*input_backward)(ablate_device *device, const ablate_conv_layer *layer,
                           const ablate_conv_layer *previous);

    /* conv_grad, input -> filter_grad (deferred). Call it after the layer's `input_backward`, so
     * that it runs beside the next `norm_backward`, which memory bounds. */
    void (*filter_backward)(ablate_device *device, const ablate_conv_layer *layer);

    /* The first layer's whole backward pass, in place of the three above. No layer waits for its
     * conv_grad, the largest map of all, so that may be overwritten or never formed.
     * normed_grad, grad_means, raw, moments, choices, input -> filter_grad, unless that is NULL;
     * with filters, packed, the batch and the stem's filters and bias -> the stem's bias_grad,
     * unless that is NULL */
    void (*first_backward)(ablate_device *device, const ablate_conv_layer *first,
                           const ablate_conv_stem *stem, const ablate_image_batch *batch);

    /* Deferred results are computed beside later ops. Until `join` they must not be read, nor
     * their inputs overwritten. */
    void (*join)(ablate_device *device);

    /* Revision 2. As `map_import` and `map_export`, for fp8 maps, which need `map_bytes` too. */
    void (*fp8_import)(ablate_device *device, void *map, ablate_tensor values,
                       ablate_fp8_kind kind);
    void (*fp8_export)(ablate_device *device, ablate_tensor values, const void *map,
                       ablate_fp8_kind kind);
} ablate_convnet_ops;

#endif
