/* The checkpoints of a run: when trials save them, and where they lie in the run folder. */
#ifndef ABLATE_STORE_CHECKPOINTS_H
#define ABLATE_STORE_CHECKPOINTS_H

#include "base/hash.h"
#include "base/text.h"

#include <math.h>

/* A trial that is interrupted within so many seconds ends at once. */
static inline double checkpoints_young_s(double every_s) {
    return fmin(1, every_s);
}

/* One that would take less than this in all ends after its step, and saves nothing either. */
static inline double checkpoints_least_s(double every_s) {
    return fmin(5, every_s);
}

/* Reads --checkpoint-every, where "never" gives 0. NULL stands for the default. */
ablate_status checkpoints_parse_interval(double *every_s, const char *written, ablate_error *error);

/* For the caller to free. It has no setting's name in it, so a renamed setting carries on. */
char *checkpoints_path(const char *run_folder, const char *identity, uint64_t seed);
/* For each of the folder's checkpoints, how its identity starts. */
strings checkpoints_list_identities(const char *run_folder);
/* How many of the folder's checkpoints belong to none of these identities. */
size_t checkpoints_count_foreign(const char *run_folder, const hash *identities, size_t count);

#endif
