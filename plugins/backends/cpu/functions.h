/* The element-wise functions of <ablate/ops/tensor.h>. */
#ifndef ABLATE_CPU_FUNCTIONS_H
#define ABLATE_CPU_FUNCTIONS_H

#include <ablate/ops/tensor.h>

/* These keep a NaN, so that no clipping hides divergence. */
static inline float smaller(float x, float y) {
    return x < y || isnan(x) ? x : y;
}

static inline float larger(float x, float y) {
    return x > y || isnan(x) ? x : y;
}

static inline float apply_function(ablate_function function, float x, float y, float c) {
    switch (function) {
    case ABLATE_MULTIPLY:
        return x * y;
    case ABLATE_DIVIDE:
        return x / (y + c);
    case ABLATE_DIVIDE_BY_ROOT:
        return x / (sqrtf(y) + c);
    case ABLATE_MINIMUM:
        return smaller(x, y);
    case ABLATE_MAXIMUM:
        return larger(x, y);
    case ABLATE_GREATER:
        return (float)(x > y);
    case ABLATE_SQRT:
        return sqrtf(x);
    case ABLATE_ABS:
        return fabsf(x);
    case ABLATE_SIGN:
        return isnan(x) ? x : (float)((x > 0) - (x < 0));
    case ABLATE_EXP:
        return expf(x);
    case ABLATE_LOG:
        return logf(x);
    case ABLATE_CLAMP:
        return smaller(larger(x, -c), c);
    case ABLATE_CLIP_FACTOR:
        return smaller(1, c / (x + 1e-6F));
    }
    return NAN;
}

#endif
