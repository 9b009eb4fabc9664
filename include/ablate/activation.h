/* Activation functions. */
#ifndef ABLATE_ACTIVATION_H
#define ABLATE_ACTIVATION_H

/* The "convnet" family has the first two. */
typedef enum ablate_activation {
    ABLATE_GELU = 0, /* x Phi(x): the erf form */
    ABLATE_SILU,     /* x sigmoid(x) */
    ABLATE_RELU,     /* max(x, 0), with slope 0 at 0 */
    ABLATE_RELU2,    /* max(x, 0)^2 */
    ABLATE_SIGMOID,
    ABLATE_TANH,
} ablate_activation;

/* In that order, for an option's choices. */
#define ABLATE_ACTIVATION_NAMES "gelu", "silu", "relu", "relu2", "sigmoid", "tanh"

#endif
