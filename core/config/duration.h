/* A stretch of training: "109 steps", "3 epochs", "23%" or "never". */
#ifndef ABLATE_CONFIG_DURATION_H
#define ABLATE_CONFIG_DURATION_H

#include <ablate/plugin.h>

typedef enum duration_unit {
    DURATION_STEPS,
    DURATION_EPOCHS,
    DURATION_PERCENT,
    DURATION_NEVER,
} duration_unit;

typedef struct duration {
    duration_unit unit;
    double amount;
} duration;

/* A number other than 0 needs its unit. The message names neither key nor place. */
ablate_status duration_parse(duration *span, const char *written, ablate_error *error);
/* The one spelling that configurations store, for the caller to free. */
char *duration_text(duration span);

/* Epochs round up and a percentage of `total_steps` rounds down; "never" is INT64_MAX. */
int64_t duration_steps(duration span, int64_t steps_per_epoch, int64_t total_steps);

#endif
