/* Stretches of training, which users write as `109 steps`, `3 epochs`, `23%` or `never`. */
#ifndef ABLATE_DURATION_H
#define ABLATE_DURATION_H

#include <math.h>
#include <stdint.h>

typedef enum ablate_unit {
    ABLATE_STEPS = 0,
    ABLATE_EPOCHS,
    ABLATE_PERCENT,
    ABLATE_NEVER,
} ablate_unit;

/* Fixed. */
typedef struct ablate_duration {
    ablate_unit unit;
    double amount;
} ablate_duration;

/* Fixed. A list, written with spaces between its items: `until = 3 epochs 80%`. */
typedef struct ablate_durations {
    int64_t count;
    ablate_duration values[16];
} ablate_durations;

/* Epochs round up and a percentage of `steps` rounds down; "never" is INT64_MAX. */
static inline int64_t ablate_duration_steps(ablate_duration span, int64_t steps_per_epoch,
                                            int64_t steps) {
    const double slack = 1e-14; /* keeps 1.1 epochs of 50 steps from becoming 56 */
    double count = span.amount;
    if (span.unit == ABLATE_EPOCHS) {
        count = ceil(span.amount * (double)steps_per_epoch * (1 - slack));
    } else if (span.unit == ABLATE_PERCENT) {
        count = floor(span.amount * (double)steps / 100 * (1 + slack));
    }
    return span.unit == ABLATE_NEVER || count >= (double)INT64_MAX ? INT64_MAX : (int64_t)count;
}

#endif
