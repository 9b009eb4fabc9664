/* What mixup and CutMix share. The batch is in random order already, so an example's partner is
 * simply the next one. */
#ifndef ABLATE_TRICKS_BLENDING_H
#define ABLATE_TRICKS_BLENDING_H

#include <ablate/trick.h>

/* In (0, 1]. */
static inline double draw_positive(ablate_key key, uint64_t i) {
    return 1 - (double)ablate_random_uniform(key, i);
}

/* The logarithm of a Gamma(alpha) variable, which itself underflows when alpha is small: Marsaglia
 * and Tsang's method for alpha + 1, times a uniform variable to the power 1 / alpha. */
static inline double draw_log_gamma(double alpha, ablate_key key) {
    const double d = alpha + 2.0 / 3;
    for (uint64_t i = 1;; i += 2) {
        const double x = ablate_random_normal(key, i);
        const double v = pow(1 + x / sqrt(9 * d), 3);
        if (v > 0 && log(draw_positive(key, i + 1)) < x * x / 2 + d * (1 - v + log(v))) {
            return log(d * v) + log(draw_positive(key, 0)) / alpha;
        }
    }
}

/* From Beta(alpha, alpha). It takes the key's streams 0 and 1. */
static inline double draw_beta(double alpha, ablate_key key) {
    const double own = draw_log_gamma(alpha, ablate_random_bits(key, 0));
    const double other = draw_log_gamma(alpha, ablate_random_bits(key, 1));
    return 1 / (1 + exp(other - own));
}

/* Room for a batch's inputs, or its targets. */
static inline ablate_tensor partners_room(ablate_trial *trial) {
    const ablate_data_shape *data = trial->data;
    const int64_t input = data->kind == ABLATE_DATA_VECTORS
                              ? data->features
                              : (int64_t)data->height * data->width * data->channels;
    return trial->host->scratch(
        trial, "copy",
        ABLATE_SHAPE(trial->batch_size, input > data->classes ? input : data->classes));
}

/* Copies each row's partner into the room. There are at least two. */
static inline ablate_tensor partners_of(ablate_trial *trial, ablate_tensor room,
                                        ablate_tensor rows) {
    const int64_t last = rows.shape[0] - 1;
    const ablate_tensor next = ablate_tensor_reshape(room, rows);
    ABLATE_COMBINE(trial, ablate_tensor_slice(next, 0, last),
                   {1, ablate_tensor_slice(rows, 1, last)});
    ABLATE_COMBINE(trial, ablate_tensor_at(next, last), {1, ablate_tensor_at(rows, 0)});
    return next;
}

#endif
