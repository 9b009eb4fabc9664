/* Lookahead: Zhang et al., "Lookahead Optimizer: k steps forward, 1 step back", arXiv 1907.08610,
 * with the growing decay of Jordan's arXiv 2404.00498. It covers the model's statistics too. */
#include <ablate/trick.h>

enum { LAST_ROUND_MERGE, LAST_ROUND_DROP };

typedef struct lookahead {
    int64_t every;
    double decay, power;
    ablate_duration start;
    int last_round;
    ablate_tensor slow;
} lookahead;

static const char *const last_rounds[] = {"merge", "drop", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(lookahead, every, INT), .preset = "5", .min = 1, .max = 1e9,
     .help = "Steps between two updates of the slow weights"},
    {ABLATE_OPTION(lookahead, decay, REAL), .preset = "0.7737809375", .min = 0, .max = 1,
     .help = "The share that the slow weights keep at the end of training (0.95^5)"},
    {ABLATE_OPTION(lookahead, power, REAL), .preset = "3", .min = 0, .max = 100,
     .help = "After step t of T they keep decay (t/T)^power; 0 makes that constant"},
    {ABLATE_OPTION(lookahead, start, DURATION), .preset = "0",
     .help = "When the slow weights are first copied; until then the trick rests"},
    {ABLATE_OPTION(lookahead, last_round, CHOICE), .preset = "merge", .choices = last_rounds,
     .help = "Steps after the last whole round count as a short round, or are thrown away unless "
             "they are the whole training"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    lookahead *self = state;
    self->slow = trial->host->state(trial, "slow", trial->weights);
    return ABLATE_OK;
}

static void remember_weights(void *state, ablate_trial *trial) {
    const lookahead *self = state;
    ABLATE_COMBINE(trial, self->slow, {1, trial->weights});
}

static void adopt_slow_weights(void *state, ablate_trial *trial) {
    const lookahead *self = state;
    if (trial->step >= ablate_steps(trial, self->start)) {
        ABLATE_COMBINE(trial, trial->weights, {1, self->slow});
    }
}

static void after_update(void *state, ablate_trial *trial) {
    const lookahead *self = state;
    const int64_t done = trial->step + 1;
    const int64_t since_start = done - ablate_steps(trial, self->start);
    /* Dropping the only round would undo all of the training. */
    const bool is_merged =
        done == trial->steps && (self->last_round == LAST_ROUND_MERGE || done < self->every);
    if (since_start == 0) {
        remember_weights(state, trial);
    } else if (since_start > 0 && (since_start % self->every == 0 || is_merged)) {
        const double keep = self->decay * pow((double)done / (double)trial->steps, self->power);
        ABLATE_COMBINE(trial, self->slow, {keep, self->slow}, {1 - keep, trial->weights});
        adopt_slow_weights(state, trial);
    }
}

static const ablate_trick hooks = {
    .priority = 100, /* after the tricks that change the first weights */
    .setup = setup,
    .after_init = remember_weights,
    .after_update = after_update,
    .after_training = adopt_slow_weights,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "lookahead",
    .summary = "Every few steps, pulls the weights back to a slow average of themselves",
    .options = options,
    .state_size = sizeof(lookahead),
};
