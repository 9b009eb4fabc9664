/* SWA: Izmailov et al., "Averaging Weights Leads to Wider Optima and Better Generalization", arXiv
 * 1803.05407. Evaluates the plain mean of the weights at regular points, the last of which is the
 * end, with the norms' statistics measured anew. Training itself does not change. The paper's
 * constant rate from `start` on is a schedule with `schedule.until` and `schedule.floor`. */
#include <ablate/trick.h>

#include <string.h>

typedef struct swa {
    ablate_duration start, every;
    int64_t count; /* of the points so far */
    ablate_tensor mean;
    ablate_tensor trained; /* during an evaluation */
} swa;

static const ablate_option options[] = {
    {ABLATE_OPTION(swa, start, DURATION), .preset = "75%", .help = "Only later weights count"},
    {ABLATE_OPTION(swa, every, DURATION), .preset = "1 step",
     .help = "The time between two points, counted back from the end; the paper has 1 epoch"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    swa *self = state;
    const int64_t every = ablate_steps(trial, self->every);
    const int64_t span = trial->steps - ablate_steps(trial, self->start);
    if (every < 1 || span < 1 || (every > 1 && every >= span)) {
        return ablate_fail(
            error, ABLATE_BAD_INPUT,
            "it would have nothing to average; set every to 1 step or more, and below "
            "the %lld steps after start",
            (long long)(span > 0 ? span : 0));
    }
    self->mean = trial->host->state(trial, "mean", trial->weights);
    self->trained = trial->host->scratch(trial, "trained", trial->weights);
    trial->host->keep(trial, "count", &self->count, sizeof self->count);
    return ABLATE_OK;
}

static void after_update(void *state, ablate_trial *trial) {
    swa *self = state;
    const int64_t done = trial->step + 1;
    if (done > ablate_steps(trial, self->start) &&
        (trial->steps - done) % ablate_steps(trial, self->every) == 0) {
        const double share = 1 / (double)++self->count;
        ABLATE_COMBINE(trial, self->mean, {1 - share, self->mean}, {share, trial->weights});
    }
}

static void enter_eval(void *state, ablate_trial *trial) {
    const swa *self = state;
    ABLATE_COMBINE(trial, self->trained, {1, trial->weights});
    if (self->count > 0) {
        ABLATE_COMBINE(trial, trial->weights, {1, self->mean});
        trial->host->renew_statistics(trial, 0);
    }
}

static void leave_eval(void *state, ablate_trial *trial) {
    const swa *self = state;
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
    .name = "swa",
    .summary = "Evaluates the mean of the last weights",
    .options = options,
    .state_size = sizeof(swa),
    .extension = extension,
};
