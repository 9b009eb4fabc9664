/* The 8-bit floats of Micikevicius et al., "FP8 Formats for Deep Learning", arXiv 2209.05433, with
 * fixed scales: behind a batch norm, the sizes of values are known beforehand. */
#ifndef ABLATE_FP8_H
#define ABLATE_FP8_H

#include <ablate/random.h>

#include <string.h>

typedef enum ablate_fp8_kind {
    ABLATE_FP8_WEIGHTS = 1, /* e4m3 of 32 x: three bits from 1/2048 to 14 */
    ABLATE_FP8_ACTIVATIONS, /* e4m3 of 4 x: three bits from 1/256 to 112 */
    ABLATE_FP8_GRADIENTS,   /* e5m2 of 1024 x: two bits from 6e-8 to 56 */
} ablate_fp8_kind;

ABLATE_ANYWHERE static inline float ablate_fp8_scale(ablate_fp8_kind kind) {
    if (kind == ABLATE_FP8_GRADIENTS) {
        return 1024;
    }
    return kind == ABLATE_FP8_WEIGHTS ? 32 : 4;
}

/* The nearest value of that kind, or the even one of two. Larger ones saturate; NaN stays. */
ABLATE_ANYWHERE static inline float ablate_fp8_round(float x, ablate_fp8_kind kind) {
    const int is_e5m2 = kind == ABLATE_FP8_GRADIENTS;
    const float most = (is_e5m2 ? 57344.0F : 448.0F) / ablate_fp8_scale(kind);
    const float least_normal = (is_e5m2 ? 1.0F / 16384 : 1.0F / 64) / ablate_fp8_scale(kind);
    const float size = fabsf(x) > most ? most : fabsf(x);
    float power = size > least_normal ? size : least_normal;
    uint32_t bits = 0;
    memcpy(&bits, &power, sizeof bits);
    bits &= 0x7f800000U;
    memcpy(&power, &bits, sizeof bits);
    /* In a sum with this, fp32's last bit is worth as much as the format's. */
    const float large = power * (is_e5m2 ? 2097152.0F : 1048576.0F);
    return copysignf(size + large - large, x);
}

#endif
