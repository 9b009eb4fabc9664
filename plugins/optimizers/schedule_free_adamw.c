/* Schedule-free AdamW: Defazio et al., "The Road Less Scheduled", arXiv 2405.15682.
 *
 * Adam without momentum moves z. Its average x, weighted by the square of the highest rate so far,
 * is what gets evaluated. The model's weights, where the gradients are taken, are
 * y = (1 - beta1) z + beta1 x; so x needs no memory of its own.
 *
 * It wants a constant schedule, perhaps with a warm-up. A batch norm's running statistics are those
 * of y, so they are measured anew at x. */
#include <ablate/optimizer.h>

enum { RENEWING_BATCHES = 50 }; /* as its authors advise */

typedef struct schedule_free {
    double beta1, beta2, epsilon, weight_decay;
    double highest_lr, weight_sum;
    ablate_tensor z, square;
    ablate_tensor spare; /* within a step, and y during an evaluation */
} schedule_free;

static const ablate_option options[] = {
    {ABLATE_OPTION(schedule_free, beta1, REAL), .preset = "0.9", .min = 0.01, .max = 1,
     .help = "How near to the average the gradients are taken"},
    {ABLATE_OPTION(schedule_free, beta2, REAL), .preset = "0.999", .min = 0, .max = 0.999999,
     .help = "The share that the gradients' running mean square keeps"},
    {ABLATE_OPTION(schedule_free, epsilon, REAL), .preset = "1e-8", .min = 1e-30, .max = 1e6,
     .help = "Added to the root of the mean square"},
    {ABLATE_OPTION(schedule_free, weight_decay, REAL), .preset = "0", .min = 0, .max = 1e6,
     .help = "Each step also moves against lr x weight_decay x the weights"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    (void)error;
    schedule_free *self = state;
    self->z = trial->host->state(trial, "z", group->weights);
    self->square = trial->host->state(trial, "square", group->weights);
    self->spare = trial->host->scratch(trial, "spare", group->weights);
    trial->host->keep(trial, "highest_lr", &self->highest_lr, sizeof self->highest_lr);
    trial->host->keep(trial, "weight_sum", &self->weight_sum, sizeof self->weight_sum);
    return ABLATE_OK;
}

static void reset(void *state, ablate_trial *trial, const ablate_group *group) {
    const schedule_free *self = state;
    ABLATE_COMBINE(trial, self->z, {1, group->weights});
}

/* The share of the new z in the average. */
static double weigh_step(schedule_free *self, double lr) {
    self->highest_lr = fmax(self->highest_lr, lr);
    const double weight = self->highest_lr * self->highest_lr;
    self->weight_sum += weight;
    return self->weight_sum > 0 ? weight / self->weight_sum : 0;
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    schedule_free *self = state;
    const ablate_tensor y = group->weights;
    const ablate_tensor g = group->grads;
    const double root_bias = sqrt(1 - pow(self->beta2, (double)trial->step + 1));
    trial->ops->map(trial->device, self->spare, ABLATE_MULTIPLY, g, g, 0);
    ABLATE_COMBINE(trial, self->square, {self->beta2, self->square},
                   {1 - self->beta2, self->spare});
    trial->ops->map(trial->device, g, ABLATE_DIVIDE_BY_ROOT, g, self->square,
                    (float)(self->epsilon * root_bias));
    ABLATE_COMBINE(trial, g, {root_bias, g}, {self->weight_decay, y});
    for (int32_t i = 0; i < group->param_count; i++) {
        if (group->params[i]->frozen) { /* the host holds y still, but z would decay */
            ABLATE_COMBINE(trial, group->params[i]->grad, {0});
        }
    }

    const double c = weigh_step(self, group->lr);
    ABLATE_COMBINE(trial, y, {1 - c, y}, {c, self->z},
                   {group->lr * (self->beta1 * (1 - c) - 1), g});
    ABLATE_COMBINE(trial, self->z, {1, self->z}, {-group->lr, g});
}

static void enter_eval(void *state, ablate_trial *trial, const ablate_group *group) {
    const schedule_free *self = state;
    ABLATE_COMBINE(trial, self->spare, {1, group->weights});
    ABLATE_COMBINE(trial, group->weights, {1 / self->beta1, self->spare},
                   {1 - 1 / self->beta1, self->z});
    trial->host->renew_statistics(trial, RENEWING_BATCHES);
}

static void leave_eval(void *state, ablate_trial *trial, const ablate_group *group) {
    const schedule_free *self = state;
    ABLATE_COMBINE(trial, group->weights, {1, self->spare});
}

static const ablate_optimizer hooks = {
    .setup = setup,
    .reset = reset,
    .update = update,
    .enter_eval = enter_eval,
    .leave_eval = leave_eval,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "schedule_free_adamw",
    .summary = "AdamW that averages its steps in place of a decaying rate",
    .options = options,
    .state_size = sizeof(schedule_free),
};
