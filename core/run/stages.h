/* The stages of a plan: which settings run on which seeds, given the results so far.
 *
 * Every choice is made from the records alone, so a resumed run chooses as an unbroken one. */
#ifndef ABLATE_RUN_STAGES_H
#define ABLATE_RUN_STAGES_H

#include "plan/plan.h"
#include "store/store.h"

typedef enum stage_kind {
    STAGE_SEEDS,       /* every setting, on its seeds */
    STAGE_EXTRA_SEEDS, /* one of the batches that `target_se` asks for */
    STAGE_FRESH_SEEDS, /* the finalists */
    STAGE_END,
} stage_kind;

typedef struct stage {
    stage_kind kind;
    seed_list *seeds;  /* for each setting; the seeds themselves belong to the plan */
    size_t settings;   /* how many take part */
    size_t extra_used; /* of the plan's extra seeds, up to and with this stage */
    bool capped;       /* the extra seeds ran out before `target_se` was reached */
} stage;

stage stage_first(const plan *experiment);
/* Call it once the stage's trials are all in `store`. `stored` is the plan with its identities. */
void stage_advance(stage *self, const plan *experiment, const json_t *stored,
                   const records_store *store);
void stage_free(stage *self);

#endif
