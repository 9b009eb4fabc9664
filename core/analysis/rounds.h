/* The rounds of a run: which settings run on which seeds next, given the results so far.
 *
 * Every choice is made from the records alone, so a resumed run chooses as an unbroken one, and a
 * retried one as if nothing had failed. What is decided is written into the plan: see
 * `plan_setting`. */
#ifndef ABLATE_ANALYSIS_ROUNDS_H
#define ABLATE_ANALYSIS_ROUNDS_H

#include "plan/plan.h"
#include "store/store.h"

/* What a run must know to go on, from the same analysis as the tables. `design` has its identities.
 */

/* Sets `chosen[i]` for each setting i that must now be run on the plan's fresh seeds: the best
 * point of each group, or the one that the selection rule picks, what it is compared with, and
 * every untuned setting. Call it once the ordinary seeds are complete. A setting with a failure
 * never wins. */
void decide_finalists(bool *chosen, const plan *design, const records_store *store);

/* Sets `wanted[i]` for each setting i on either side of a difference that is not yet as precise as
 * the plan's `target_se`. With `last`, no more seeds can follow. Settings with no ok trial are
 * never wanted. */
void decide_more_seeds(bool *wanted, const plan *design, const records_store *store, bool last);

/* In their order. All before ROUND_FRESH make up the main stage. */
typedef enum round_kind {
    ROUND_FIRST,  /* every setting that the plan starts with */
    ROUND_SEARCH, /* the next points of an adaptive search */
    ROUND_RACE,   /* more seeds for the settings that are not clearly behind */
    ROUND_EXTRA,  /* more seeds for `target_se` */
    ROUND_FRESH,  /* the finalists */
    ROUND_END,
} round_kind;

typedef struct rounds {
    /* Borrowed, and set by the caller. `design` is a loaded plan. */
    plan *design;
    const registry *plugins;
    const records_store *store;
    size_t shard, shard_count;

    round_kind kind;
    seed_list *seeds; /* for each setting; the seeds themselves belong to the plan */
    size_t settings;  /* how many take part */
    bool by_group;    /* the shards have a share of the searches each, not of the first round */
    size_t awaited;   /* it has ended early, as so many searches of other shards are unfinished */
    bool capped;      /* the extra seeds ran out before `target_se` was reached */

    size_t seed_count; /* the most that a setting has been given */
    bool *searched;    /* [group]: it gets no more points */
} rounds;

void rounds_begin(rounds *self);
/* Call it once the round's trials are all in the store, and every setting has its identity. It may
 * add settings to the plan. */
void rounds_advance(rounds *self);
void rounds_free(rounds *self);

/* "val_loss 0.31 at NAME" for the leader of that setting's group, or NULL if there is none yet. The
 * caller frees it. */
char *rounds_describe_leader(const rounds *self, size_t setting);

#endif
