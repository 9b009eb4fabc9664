/* Activations on runs of numbers, to within 1e-6 times the larger of 1 and |x|. */
#ifndef ABLATE_CPU_ACTIVATION_H
#define ABLATE_CPU_ACTIVATION_H

#include <ablate/activation.h>

#include <stdint.h>

/* x = activation(x) */
void cpu_activation(float *x, int64_t count, ablate_activation activation);

/* grad = grad activation'(x) */
void cpu_activation_backward(float *restrict grad, const float *restrict x, int64_t count,
                             ablate_activation activation);

/* Turns scores into probabilities in place. Returns the log of the sum of their exponentials. */
float cpu_softmax(float *values, int64_t count);

#endif
