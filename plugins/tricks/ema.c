/* Evaluates an exponential moving average of the weights and the model's statistics: Polyak and
 * Juditsky's averaging (1992), with weights that fade. Training itself does not change.
 *
 * The sum starts at zero and is divided by the weight gathered so far, as in Adam, so that a short
 * training's average does not hold on to the random start. */
#include <ablate/trick.h>

#include <string.h>

typedef struct ema {
    double decay;
    ablate_duration start;
    ablate_tensor sum;
    ablate_tensor trained; /* during an evaluation */
} ema;

static const ablate_option options[] = {
    {ABLATE_OPTION(ema, decay, REAL), .preset = "0.9", .min = 0, .max = 0.999999,
     .help = "The share that the average keeps in each step"},
    {ABLATE_OPTION(ema, start, DURATION), .preset = "0",
     .help = "The steps before this are left out"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    ema *self = state;
    self->sum = trial->host->state(trial, "sum", trial->weights);
    self->trained = trial->host->scratch(trial, "trained", trial->weights);
    return ABLATE_OK;
}

static void after_update(void *state, ablate_trial *trial) {
    const ema *self = state;
    if (trial->step >= ablate_steps(trial, self->start)) {
        ABLATE_COMBINE(trial, self->sum, {self->decay, self->sum},
                       {1 - self->decay, trial->weights});
    }
}

static void enter_eval(void *state, ablate_trial *trial) {
    const ema *self = state;
    const int64_t averaged = trial->step - ablate_steps(trial, self->start);
    ABLATE_COMBINE(trial, self->trained, {1, trial->weights});
    if (averaged > 0) {
        ABLATE_COMBINE(trial, trial->weights,
                       {1 / (1 - pow(self->decay, (double)averaged)), self->sum});
    }
}

static void leave_eval(void *state, ablate_trial *trial) {
    const ema *self = state;
    ABLATE_COMBINE(trial, trial->weights, {1, self->trained});
}

static const ablate_trick hooks = {
    .priority = 200, /* after the tricks that move the weights */
    .setup = setup,
    .after_update = after_update,
    .enter_eval = enter_eval,
    .leave_eval = leave_eval,
};

static const void *extension(const char *name, uint32_t revision) {
    return strcmp(name, "evaluated_weights") == 0 && revision == 1 ? &hooks : NULL;
}

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "ema",
    .summary = "Evaluates a moving average of the weights",
    .options = options,
    .state_size = sizeof(ema),
    .extension = extension,
};
