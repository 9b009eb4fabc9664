/* A trick with every hook and every type of option. It reports what it sees of the host as metrics,
 * so that a field which has moved shows. */
#include <ablate/trick.h>

#include <string.h>

typedef struct witness {
    bool truth;
    int64_t whole;
    double real;
    int choice;
    const char *text, *path;
    ablate_ints ints;
    ablate_reals reals;
    ablate_duration duration;
    ablate_durations durations;

    double order; /* a digit for each hook of the first step, and of the end */
    double views;
    ablate_tensor norm;
} witness;

static const char *const choices[] = {"a", "b", "c", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(witness, truth, BOOL), .preset = "true"},
    {ABLATE_OPTION(witness, whole, INT), .preset = "2", .min = 1, .max = 3},
    {ABLATE_OPTION(witness, real, REAL), .preset = "4"},
    {ABLATE_OPTION(witness, choice, CHOICE), .preset = "c", .choices = choices},
    {ABLATE_OPTION(witness, text, TEXT), .preset = "three"},
    {ABLATE_OPTION(witness, path, PATH), .preset = "/a"},
    {ABLATE_OPTION(witness, ints, INTS), .preset = "1 10"},
    {ABLATE_OPTION(witness, reals, REALS), .preset = "1 20"},
    {ABLATE_OPTION(witness, duration, DURATION), .preset = "50%"},
    {ABLATE_OPTION(witness, durations, DURATIONS), .preset = "never 3 steps"},
    {0},
};

static void note(void *state, const ablate_trial *trial, int digit) {
    witness *self = state;
    if (trial->step == 0 || trial->step == trial->steps) {
        self->order = 10 * self->order + digit;
    }
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    witness *self = state;
    self->norm = trial->host->state(trial, "norm", ABLATE_SHAPE(1));
    return ablate_need_images(trial, error);
}

static void after_init(void *state, ablate_trial *trial) {
    const witness *self = state;
    note(state, trial, 1);
    const int64_t wholes = self->truth + self->whole + self->choice + self->ints.values[1] +
                           (int64_t)(strlen(self->text) + strlen(self->path)) +
                           ablate_steps(trial, self->duration) +
                           ablate_steps(trial, self->durations.values[1]);
    trial->host->metric(trial, "options", (double)wholes + self->real + self->reals.values[1]);
}

static void on_views(void *state, ablate_trial *trial, ablate_batch *batch) {
    witness *self = state;
    note(state, trial, 2);
    self->views += batch->count;
    batch->views[1].shift_y = 1;
    batch->views[2].contrast = 0.5F;
}

static void on_inputs(void *state, ablate_trial *trial, ablate_batch *batch) {
    note(state, trial, 3);
    ABLATE_COMBINE(trial, batch->inputs, {0.9, batch->inputs});
}

static void on_targets(void *state, ablate_trial *trial, ablate_batch *batch) {
    note(state, trial, 4);
    ABLATE_COMBINE(trial, batch->targets, {0.96, batch->targets}, {0.01});
}

static void before_update(void *state, ablate_trial *trial) {
    const witness *self = state;
    note(state, trial, 5);
    trial->ops->norm(trial->device, self->norm, trial->params[0]->grad);
}

static void after_update(void *state, ablate_trial *trial) {
    note(state, trial, 6);
    ABLATE_COMBINE(trial, trial->weights, {0.99, trial->weights});
}

static void after_training(void *state, ablate_trial *trial) {
    const witness *self = state;
    note(state, trial, 7);
    float last = 0;
    ablate_download(trial, &last, self->norm);
    trial->host->metric(trial, "last_norm", last);
    trial->host->metric(trial, "views", self->views);
}

static void enter_eval(void *state, ablate_trial *trial) {
    note(state, trial, 8);
}

static void predict(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_view *views, int64_t count, const ablate_predictor *next) {
    note(state, trial, 9);
    next->predict(next, logits, views, count);
}

static void leave_eval(void *state, ablate_trial *trial) {
    const witness *self = state;
    trial->host->metric(trial, "order", self->order);
}

static const ablate_trick hooks = {
    .setup = setup,
    .after_init = after_init,
    .on_views = on_views,
    .on_inputs = on_inputs,
    .on_targets = on_targets,
    .before_update = before_update,
    .after_update = after_update,
    .after_training = after_training,
    .enter_eval = enter_eval,
    .leave_eval = leave_eval,
    .predict = predict,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "witness",
    .options = options,
    .state_size = sizeof(witness),
};
