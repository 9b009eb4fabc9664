/* A long step crosses the kinks of ReLUs and maxima, and a short one is lost in fp32's rounding, so
 * several are tried. A wrong gradient fits none of them. */
#include "net/gradient_check.h"

#include "base/memory.h"

#include <float.h>

enum { STEP_SIZES = 7 };

typedef struct probe {
    const ablate_trial *trial;
    const ablate_param *param;
    objective of;
    int64_t count;
    float *weights, *moved;
    const float *grad;
    double norm, value, small_error;
} probe;

static double dot(const float *a, const float *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += (double)a[i] * b[i];
    }
    return sum;
}

static double value_at(const probe *self, const float *direction, double step) {
    for (int64_t i = 0; i < self->count; i++) {
        self->moved[i] = (float)(self->weights[i] + step * direction[i]);
    }
    ablate_upload(self->trial, self->param->value, self->moved);
    return self->of.value(self->of.context);
}

/* Along `direction`, the slope is of about the size of the gradient's norm. */
static gradient_verdict check_along(const probe *self, const float *direction, double step) {
    const double claimed = dot(self->grad, direction, self->count);
    gradient_verdict best = {self->norm, NAN, INFINITY};
    double far_above = NAN;
    double far_below = NAN;
    for (int i = 0; i < STEP_SIZES && best.error > self->small_error; i++) {
        const double above = (value_at(self, direction, step) - self->value) / step;
        const double below = (self->value - value_at(self, direction, -step)) / step;
        const double rounding = 2 * FLT_EPSILON * fabs(self->value) / step;
        const double size = fmax(fmax(self->norm, fabs(above + below) / 2), DBL_MIN);
        if (i > 0 && rounding > 0.1 * size) {
            break;
        }
        /* Each is exact for a parabola. The one-sided two get round a kink that is very near. */
        const double slopes[] = {(above + below) / 2, (3 * above - far_above) / 2,
                                 (3 * below - far_below) / 2};
        for (size_t k = 0; k < COUNT_OF(slopes); k++) {
            const double excess = fabs(slopes[k] - claimed) - rounding;
            const double error = excess < 0 ? 0 : excess / size;
            if (error < best.error) {
                best =
                    (gradient_verdict){self->norm, slopes[k] / claimed, error, rounding > size / 4};
            }
        }
        far_above = above;
        far_below = below;
        step /= 3;
    }
    return best;
}

gradient_verdict gradient_check(const ablate_trial *trial, const ablate_param *param,
                                const float *grad, objective of, double small_error) {
    const int64_t count = ablate_tensor_count(param->value);
    AUTO_FREE float *weights = memory_new(3 * (size_t)count, sizeof *weights);
    float *direction = weights + 2 * count;
    const probe self = {trial,
                        param,
                        of,
                        count,
                        weights,
                        weights + count,
                        grad,
                        sqrt(dot(grad, grad, count)),
                        of.value(of.context),
                        small_error};
    ablate_download(trial, weights, param->value);
    const double usual_size = sqrt(dot(weights, weights, count) / (double)count);
    double step = 0.03 * (usual_size > 0 ? usual_size : 0.1);

    /* This finds entries that are missing, which the gradient's own direction leaves out. */
    const ablate_key key = ablate_random_key(trial->seed, param->name);
    for (int64_t i = 0; i < count; i++) {
        direction[i] = ablate_random_below(key, (uint64_t)i, 2) ? 1 : -1;
    }
    gradient_verdict verdict = check_along(&self, direction, step);
    if (verdict.is_lost_in_rounding) {
        step *= 9;
        verdict = check_along(&self, direction, step);
    }
    verdict.slope = NAN;
    if (self.norm > 0 && !verdict.is_lost_in_rounding) {
        for (int64_t i = 0; i < count; i++) {
            direction[i] = (float)(grad[i] / self.norm);
        }
        const gradient_verdict along = check_along(&self, direction, step);
        verdict.slope = along.slope;
        verdict.error = fmax(verdict.error, along.error);
    }
    ablate_upload(trial, param->value, weights);
    return verdict;
}
