// The element-wise functions of <ablate/ops/tensor.h>. They keep a NaN, so that no clipping hides
// divergence.
#pragma once

#include <ablate/ops/tensor.h>

__device__ inline float apply_function(ablate_function function, float x, float y, float c) {
    switch (function) {
    case ABLATE_MULTIPLY:
        return x * y;
    case ABLATE_DIVIDE:
        return x / (y + c);
    case ABLATE_DIVIDE_BY_ROOT:
        return x / (sqrtf(y) + c);
    case ABLATE_MINIMUM:
        return x < y || isnan(x) ? x : y;
    case ABLATE_MAXIMUM:
        return x > y || isnan(x) ? x : y;
    case ABLATE_GREATER:
        return x > y ? 1 : 0;
    case ABLATE_SQRT:
        return sqrtf(x);
    case ABLATE_ABS:
        return fabsf(x);
    case ABLATE_SIGN:
        return isnan(x) ? x : static_cast<float>((x > 0) - (x < 0));
    case ABLATE_EXP:
        return expf(x);
    case ABLATE_LOG:
        return logf(x);
    case ABLATE_CLAMP:
        return x < -c ? -c : x > c ? c : x;
    case ABLATE_CLIP_FACTOR:
        return isnan(x) ? x : fminf(1, c / (x + 1e-6F));
    }
    return NAN;
}
