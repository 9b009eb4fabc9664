/* libm's exp and erf are calls, which stop a loop from being vectorised. These are inline. */
#include "activation.h"

#include "device.h"

#include <math.h>
#include <string.h>

/* exp(-x) for x >= 0, as 2^n exp(r) with |r| <= ln(2) / 2. It levels off at exp(-40), which keeps
 * slow subnormal numbers out of the maps. */
static inline float decay(float x) {
    const float rounder = 12582912.0F; /* 1.5 2^23: adding it leaves n in the lowest bits */
    const float power = x > 40.0F ? -40.0F : -x;
    const float rounded = power * 1.44269504F + rounder;
    const float n = rounded - rounder;
    const float r = power - n * 0.693359375F + n * 2.12194440e-4F; /* ln(2), in two pieces */
    const float tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));

    uint32_t bits = 0;
    memcpy(&bits, &rounded, sizeof bits);
    bits = (bits + 127U) << 23U;
    float two_to_n = 0;
    memcpy(&two_to_n, &bits, sizeof bits);
    return two_to_n * (1.0F + r * (1.0F + r * (0.5F + r * tail)));
}

static inline float normal_density(float x) {
    return 0.39894228F * decay(0.5F * x * x);
}

/* Abramowitz and Stegun, 26.2.17. */
static inline float normal_cdf(float x) {
    const float t = 1.0F / (1.0F + 0.2316419F * fabsf(x));
    const float high = 1.781477937F + t * (-1.821255978F + t * 1.330274429F);
    const float tail = normal_density(x) * t * (0.319381530F + t * (-0.356563782F + t * high));
    return x < 0 ? tail : 1.0F - tail;
}

static inline float sigmoid(float x) {
    const float small = decay(fabsf(x));
    return (x < 0 ? small : 1.0F) / (1.0F + small);
}

/* NaN stays. */
static inline float relu(float x) {
    return x < 0 ? 0 : x;
}

/* A loop for each function, so that it is vectorised. */
#define FOR_EACH(statement)                                                                        \
    for (int64_t i = 0; i < count; i++) {                                                          \
        statement;                                                                                 \
    }                                                                                              \
    break

CPU_VECTORISED void cpu_activation(float *x, int64_t count, ablate_activation activation) {
    switch (activation) {
    case ABLATE_GELU:
        FOR_EACH(x[i] *= normal_cdf(x[i]));
    case ABLATE_SILU:
        FOR_EACH(x[i] *= sigmoid(x[i]));
    case ABLATE_RELU:
        FOR_EACH(x[i] = relu(x[i]));
    case ABLATE_RELU2:
        FOR_EACH(x[i] *= relu(x[i]));
    case ABLATE_SIGMOID:
        FOR_EACH(x[i] = sigmoid(x[i]));
    case ABLATE_TANH:
        FOR_EACH(x[i] = tanhf(x[i]));
    }
}

static inline float silu_slope(float x) {
    const float gate = sigmoid(x);
    return gate * (1.0F + x * (1.0F - gate));
}

static inline float sigmoid_slope(float x) {
    const float small = decay(fabsf(x));
    return small / ((1.0F + small) * (1.0F + small));
}

CPU_VECTORISED void cpu_activation_backward(float *restrict grad, const float *restrict x,
                                            int64_t count, ablate_activation activation) {
    switch (activation) {
    case ABLATE_GELU:
        FOR_EACH(grad[i] *= normal_cdf(x[i]) + x[i] * normal_density(x[i]));
    case ABLATE_SILU:
        FOR_EACH(grad[i] *= silu_slope(x[i]));
    case ABLATE_RELU:
        FOR_EACH(grad[i] = x[i] > 0 ? grad[i] : 0);
    case ABLATE_RELU2:
        FOR_EACH(grad[i] *= 2 * relu(x[i]));
    case ABLATE_SIGMOID:
        FOR_EACH(grad[i] *= sigmoid_slope(x[i]));
    case ABLATE_TANH:
        FOR_EACH(grad[i] *= 4 * sigmoid_slope(2 * x[i]));
    }
}

float cpu_softmax(float *values, int64_t count) {
    float most = values[0];
    for (int64_t i = 1; i < count; i++) {
        most = values[i] > most ? values[i] : most;
    }
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        values[i] = expf(values[i] - most);
        sum += values[i];
    }
    const float factor = (float)(1 / sum);
    for (int64_t i = 0; i < count; i++) {
        values[i] *= factor;
    }
    return most + (float)log(sum);
}
