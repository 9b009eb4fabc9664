/* One finished trial: what is written to a run folder, and what is read back. */
#ifndef ABLATE_STORE_TRIAL_H
#define ABLATE_STORE_TRIAL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of records and stored plans. It rises only if an older reader would misread a newer file. */
#define RECORDS_FORMAT_VERSION 1

typedef enum trial_status {
    TRIAL_OK,
    TRIAL_DIVERGED,
    TRIAL_CRASHED,
    TRIAL_TIMEOUT,
    TRIAL_STATUS_COUNT,
} trial_status;

/* "ok", "diverged", "crashed" or "timeout". */
const char *trial_status_name(trial_status status);
/* Ignores letter case. Returns false for another word. */
bool trial_status_parse(trial_status *status, const char *name);

/* Anything measured: accuracy, train_s, a phase's seconds, joules. */
typedef struct trial_metric {
    const char *name;
    double value;
} trial_metric;

/* The trial is (`identity`, `seed`). Texts other than the first two may be NULL. */
typedef struct trial_record {
    const char *setting;  /* its name when it ran */
    const char *identity; /* a digest of all that decides the setting's results */
    uint64_t seed;        /* at most INT64_MAX */
    trial_status status;
    bool shared;        /* other trials used the device meanwhile, which spoils the times */
    const char *cause;  /* one line on why the status is not ok */
    const char *device; /* its type, not its number: "NVIDIA H100 80GB HBM3" */
    const char *host;
    double ended_at; /* seconds since 1970 */
    const trial_metric *metrics;
    size_t metric_count;
} trial_record;

/* NULL if the trial has no such metric. */
const trial_metric *trial_metric_find(const trial_record *trial, const char *name);
/* NaN if it has none. */
double trial_metric_value(const trial_record *trial, const char *name);

#endif
