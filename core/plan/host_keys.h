/* The keys of the built-in trainer that belong to the host, not to a plugin. */
#ifndef ABLATE_PLAN_HOST_KEYS_H
#define ABLATE_PLAN_HOST_KEYS_H

#include <ablate/plugin.h>

enum { LAST_BATCH_DROP, LAST_BATCH_FILL };

/* The fields of all the tables below. */
typedef struct host_values {
    const char *name;
    int64_t train_limit, test_limit, validation;
    double epochs;
    int64_t steps, batch_size, workers;
    int last_batch;
    bool whole_epochs;
    double lr, start, floor;
    const char *schedule;
    ablate_duration warmup, until, freeze_after;
    bool enabled;
} host_values;

extern const ablate_option dataset_keys[], model_keys[], train_keys[];
extern const ablate_option group_keys[];    /* of [optimizer.GROUP] */
extern const ablate_option schedule_keys[]; /* what follows "schedule." there */
extern const ablate_option trick_keys[];

/* The keys that every plugin of the kind has besides its own options; NULL for back ends. */
const ablate_option *host_keys_of(ablate_kind kind);

#endif
