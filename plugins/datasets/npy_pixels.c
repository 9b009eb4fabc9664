/* Pixels run from 0 to 1 or to 255, but bicubic and Lanczos resizing overshoot at edges, and
 * sensors have ranges of their own. So the largest value suggests a factor, and that is kept only
 * if the bytes then stay close to the values. */
#include "npy.h"

#include "own_images.h"

#include <ablate/random.h>

/* As shares of the range: how far resizing may overshoot, and how dark the brightest pixel of a
 * set may be. */
static const double most_overshoot = 0.8, least_top = 0.125;
static const double most_relative_error = 0.1;
enum { MOST_SAMPLES = 1U << 20U };

typedef struct extent {
    double least, most;
    int64_t least_at, most_at;
    bool whole;
} extent;

static ablate_status refuse_value(const npy_array *array, int64_t index, ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s: image %lld has the value %g, but pixels run from 0 to 255, or from 0 "
                       "to 1; leave standardising to the trainer",
                       array->path, (long long)(index / array->strides[0] % array->shape[0]),
                       npy_value(array, index));
}

static ablate_status survey(extent *found, const npy_array *array, ablate_error *error) {
    *found = (extent){.most = npy_holds_bytes(array) ? 255 : 0, .whole = true};
    for (int64_t i = 0; i < array->count && !npy_holds_bytes(array); i++) {
        const double value = npy_value(array, i);
        if (!isfinite(value)) {
            return refuse_value(array, i, error);
        }
        if (value < found->least) {
            found->least = value;
            found->least_at = i;
        }
        if (value > found->most) {
            found->most = value;
            found->most_at = i;
        }
        found->whole = found->whole && value == floor(value);
    }
    return ABLATE_OK;
}

static double suggest_scale(double most, bool whole) {
    if (most == 0 || (most >= least_top && most <= 1 + most_overshoot)) {
        return 255;
    }
    const bool bytes =
        whole ? most <= 255 : most >= 255 * least_top && most <= 255 * (1 + most_overshoot);
    return bytes ? 1 : 255 / most;
}

static bool is_faithful(const npy_array *array, const extent *values, double scale) {
    if (values->least * scale < -255 * most_overshoot) {
        return false;
    }
    double lost = 0;
    double all = 0;
    const int64_t samples = array->count < MOST_SAMPLES ? array->count : MOST_SAMPLES;
    const ablate_key key = ablate_random_key(0, "dataset.samples");
    for (int64_t i = 0; i < samples; i++) {
        const uint64_t drawn = ablate_random_bits(key, (uint64_t)i) % (uint64_t)array->count;
        const double value = npy_value(array, samples == array->count ? i : (int64_t)drawn);
        lost += fabs(value * scale - npy_pixel_byte(value, scale));
        all += fabs(value * scale);
    }
    return lost <= most_relative_error * all;
}

static void tell_clipping(const npy_array *array, const extent *values, double scale,
                          ablate_data *data) {
    if (values->least * scale < -0.5 || values->most * scale > 255.5) {
        own_remark(data, "%s: values from %g to %g are clipped to 0 and %g", array->path,
                   values->least, values->most, 255 / scale);
    }
}

/* Both splits are scaled alike, unless one runs to 1 and the other does not. */
static ablate_status choose_scale(double *scale, const npy_array *array, const extent *own,
                                  const extent *other, ablate_error *error) {
    *scale = 1;
    if (npy_holds_bytes(array)) {
        return ABLATE_OK;
    }
    const double most = fmax(own->most, other->most);
    const double suggested = suggest_scale(most, own->whole && other->whole);
    const double choices[] = {suggested,
                              suggest_scale(own->most, own->whole) == 255 ? 255 : suggested,
                              most > 0 ? 255 / most : suggested};
    for (size_t i = 0; i < sizeof choices / sizeof choices[0]; i++) {
        *scale = choices[i];
        if (is_faithful(array, own, *scale)) {
            return ABLATE_OK;
        }
    }
    return refuse_value(array, own->least < 0 ? own->least_at : own->most_at, error);
}

ablate_status npy_pixels_scale(double scales[2], const npy_array *train, const npy_array *test,
                               ablate_data *data, ablate_error *error) {
    const npy_array *arrays[2] = {train, test};
    extent values[2] = {0};
    ablate_status status = survey(&values[0], train, error);
    if (status == ABLATE_OK && test) {
        status = survey(&values[1], test, error);
    }
    const bool alike = test && test->kind == train->kind;
    for (int i = 0; i < (test ? 2 : 1) && status == ABLATE_OK; i++) {
        status = choose_scale(&scales[i], arrays[i], &values[i], &values[alike ? !i : i], error);
        if (scales[i] != (i ? scales[0] : 1)) {
            own_remark(data, "the %svalues run from 0 to %g, and are rounded to 256 levels",
                       i ? "test " : "", 255 / scales[i]);
        }
        tell_clipping(arrays[i], &values[i], scales[i], data);
    }
    return status;
}
