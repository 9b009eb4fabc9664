/* Frozen parameters. An optimizer works on its whole group, where momentum, decay or rescaling
 * would move them even without a gradient. So the host puts them back after each update. */
#include "engine/training.h"

/* Frozen neighbours in a group, as a range of `trial->weights`, so that one op serves them. */
typedef struct frozen_run {
    int64_t offset, count;
    int32_t next_param;
} frozen_run;

/* Start with `{0}`. Returns false after the last. */
static bool next_run(frozen_run *run, const group *within) {
    int32_t i = run->next_param;
    while (i < within->shown.param_count && !within->params[i]->frozen) {
        i++;
    }
    if (i == within->shown.param_count) {
        return false;
    }
    run->offset = within->params[i]->offset;
    for (; i < within->shown.param_count && within->params[i]->frozen; i++) {
        const ablate_param *last = within->params[i];
        run->count = last->offset + ablate_tensor_count(last->value) - run->offset;
    }
    run->next_param = i;
    return true;
}

static ablate_tensor part_of(ablate_tensor vector, frozen_run run) {
    return ablate_tensor_slice(vector, run.offset, run.count);
}

bool group_is_frozen(const group *self) {
    bool all = true;
    for (int32_t i = 0; i < self->shown.param_count; i++) {
        all = all && self->params[i]->frozen;
    }
    return all;
}

static bool a_trick_sees_grads(const training *self) {
    bool sees = false;
    for (size_t i = 0; i < self->trick_count; i++) {
        const ablate_trick *hooks = trick_hooks(&self->tricks[i]);
        sees = sees || hooks->before_update || hooks->after_update;
    }
    return sees;
}

void frozen_zero_grads(training *self) {
    for (size_t i = 0; i < self->group_count && self->status == ABLATE_OK; i++) {
        const group *within = &self->groups[i];
        const bool is_read = !group_is_frozen(within) || a_trick_sees_grads(self);
        for (frozen_run run = {0}; is_read && next_run(&run, within);) {
            ABLATE_COMBINE(&self->trial, part_of(self->trial.grads, run), {0});
        }
    }
}

void frozen_set_aside(training *self, const group *updated) {
    const ablate_trial *trial = &self->trial;
    for (frozen_run run = {0};
         next_run(&run, updated) &&
         training_reserve(self, &self->spare.frozen, "the frozen weights", trial->grads);) {
        ABLATE_COMBINE(trial, part_of(self->spare.frozen, run), {1, part_of(trial->weights, run)});
    }
}

void frozen_restore(const training *self, const group *updated) {
    const ablate_trial *trial = &self->trial;
    for (frozen_run run = {0};
         self->status == ABLATE_OK && self->spare.frozen.data && next_run(&run, updated);) {
        ABLATE_COMBINE(trial, part_of(trial->weights, run), {1, part_of(self->spare.frozen, run)});
    }
}
