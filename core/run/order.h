/* The order in which trials run, and the shard that each belongs to.
 *
 * Trials go in rounds, each with one seed of every setting, so a partial table is fair. Every
 * second round mirrors the one before, which cancels a steady drift of the machine, and each pair
 * of rounds is rotated, so that every setting takes every place equally often. */
#ifndef ABLATE_RUN_ORDER_H
#define ABLATE_RUN_ORDER_H

#include "plan/plan.h"

typedef struct ordered_trial {
    size_t setting;
    uint64_t seed;
    size_t shard;
    bool joins; /* it can share the training of the trial before it */
} ordered_trial;

typedef struct trial_order {
    ordered_trial *items; /* the caller's to free */
    size_t count;
} trial_order;

/* `seeds` has a list, which may be empty, for each of the plan's settings. Shards get whole rounds
 * as far as those divide evenly, so that a comparison's two sides run on the same machine. */
trial_order order_trials(const plan *experiment, const seed_list *seeds, size_t shard_count);

#endif
