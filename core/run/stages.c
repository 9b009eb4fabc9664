#include "run/stages.h"

#include "analysis/decisions.h"
#include "base/memory.h"

#include <string.h>

/* Each batch adds this share of the seeds so far: few looks at the data, and little overshoot. */
enum { BATCH_DIVISOR = 8 };

stage stage_first(const plan *experiment) {
    stage first = {.seeds = memory_new(experiment->setting_count, sizeof(seed_list))};
    for (size_t i = 0; i < experiment->setting_count; i++) {
        first.seeds[i] = experiment->settings[i].seeds;
        first.settings += first.seeds[i].count > 0;
    }
    return first;
}

void stage_free(stage *self) {
    free(self->seeds);
    self->seeds = NULL;
}

static void assign(stage *self, const plan *experiment, const bool *chosen, seed_list seeds) {
    self->settings = 0;
    for (size_t i = 0; i < experiment->setting_count; i++) {
        self->seeds[i] = chosen[i] ? seeds : (seed_list){0};
        self->settings += self->seeds[i].count > 0;
    }
}

static void choose_extra(stage *self, const plan *experiment, const json_t *stored,
                         const records_store *store) {
    const seed_list *own = &experiment->seeds;
    const seed_list *extra = &experiment->extra_seeds;
    size_t count = own->count + self->extra_used;
    uint64_t *so_far = memory_new(count, sizeof *so_far);
    for (size_t i = 0; i < count; i++) {
        so_far[i] = i < own->count ? own->items[i] : extra->items[i - own->count];
    }
    bool *wanted = memory_new(experiment->setting_count, sizeof *wanted);
    plan *identified = plan_from_json(stored);
    decide_more_seeds(wanted, identified, store, &(seed_list){so_far, count});
    plan_free(identified);

    size_t batch = count > BATCH_DIVISOR ? count / BATCH_DIVISOR : 1;
    size_t left = extra->count - self->extra_used;
    seed_list seeds = {left ? extra->items + self->extra_used : NULL, batch < left ? batch : left};
    assign(self, experiment, wanted, seeds);
    self->extra_used += seeds.count;
    self->capped = left == 0 && memchr(wanted, true, experiment->setting_count);
    free(wanted);
    free(so_far);
}

static void choose_finalists(stage *self, const plan *experiment, const json_t *stored,
                             const records_store *store) {
    bool *chosen = memory_new(experiment->setting_count, sizeof *chosen);
    plan *identified = plan_from_json(stored);
    decide_finalists(chosen, identified, store);
    plan_free(identified);
    assign(self, experiment, chosen, experiment->fresh_seeds);
    free(chosen);
}

void stage_advance(stage *self, const plan *experiment, const json_t *stored,
                   const records_store *store) {
    if (self->kind <= STAGE_EXTRA_SEEDS && experiment->target_se > 0) {
        self->kind = STAGE_EXTRA_SEEDS;
        choose_extra(self, experiment, stored, store);
        if (self->settings > 0) {
            return;
        }
    }
    if (self->kind < STAGE_FRESH_SEEDS && experiment->fresh_seeds.count > 0) {
        self->kind = STAGE_FRESH_SEEDS;
        choose_finalists(self, experiment, stored, store);
    } else {
        self->kind = STAGE_END;
    }
}
