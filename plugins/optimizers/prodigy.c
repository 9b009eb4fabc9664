/* Prodigy: Mishchenko and Defazio, "Prodigy: An Expeditiously Adaptive Parameter-Free Learner",
 * arXiv 2306.06101. AdamW whose rate is lr d, where d estimates the distance from the first weights
 * to a solution. With e = lr d and beta3 = sqrt(beta2):
 *
 *     r = beta3 r + e d/d0 <g, w0 - w>      s = beta3 s + e d/d0 g      d = max(d, r / sum |s|)
 *
 * The sums are over all groups that it trains. Adam's moments are of d g. d stays on the device. */
#include <ablate/optimizer.h>

enum { PROGRESS, SPREAD };

typedef struct prodigy {
    double beta1, beta2, epsilon, weight_decay, d0;
    const ablate_tensor_ops *ops;
    ablate_tensor first, mean, square, s, spare; /* like the weights */
    ablate_tensor d, last_d, r, number;
    ablate_tensor sums; /* r and sum |s|, of all groups */
} prodigy;

static const ablate_option options[] = {
    {ABLATE_OPTION(prodigy, beta1, REAL), .preset = "0.9", .min = 0, .max = 0.999999,
     .help = "The share that the gradients' running mean keeps"},
    {ABLATE_OPTION(prodigy, beta2, REAL), .preset = "0.999", .min = 0, .max = 0.999999,
     .help = "The share that their running mean square keeps"},
    {ABLATE_OPTION(prodigy, epsilon, REAL), .preset = "1e-8", .min = 1e-20, .max = 1e6,
     .help = "Added to the root of the mean square"},
    {ABLATE_OPTION(prodigy, weight_decay, REAL), .preset = "0", .min = 0, .max = 1e6,
     .help = "Each step multiplies the weights by 1 - lr x d x weight_decay"},
    {ABLATE_OPTION(prodigy, d0, REAL), .preset = "1e-6", .min = 1e-9, .max = 1e3,
     .help = "The first estimate of the rate d, which only grows; lr is meant to be 1"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    prodigy *self = state;
    const ablate_host *host = trial->host;
    self->ops = trial->backend->family(trial->device, ABLATE_TENSOR_OPS, 2);
    if (!self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end lacks the tensor op 'adam'");
    }
    self->first = host->state(trial, "first", group->weights);
    self->mean = host->state(trial, "mean", group->weights);
    self->square = host->state(trial, "square", group->weights);
    self->s = host->state(trial, "s", group->weights);
    self->spare = host->scratch(trial, "spare", group->weights);
    self->d = host->state(trial, "d", ABLATE_SHAPE(1));
    self->r = host->state(trial, "r", self->d);
    self->last_d = host->scratch(trial, "last d", self->d);
    self->number = host->scratch(trial, "number", self->d);
    self->sums = host->step_sum(trial, "sums", ABLATE_SHAPE(2));
    host->plot(trial, "d", self->d);
    return trial->replicas == 1
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT,
                             "it estimates one rate, so it needs train.workers = 1");
}

static void reset(void *state, ablate_trial *trial, const ablate_group *group) {
    const prodigy *self = state;
    ABLATE_COMBINE(trial, self->first, {1, group->weights});
    ABLATE_COMBINE(trial, self->d, {self->d0});
}

static void multiply(ablate_trial *trial, ablate_tensor out, ablate_tensor x, ablate_tensor y) {
    trial->ops->map(trial->device, out, ABLATE_MULTIPLY, x, y, 0);
}

static void gather(void *state, ablate_trial *trial, const ablate_group *group) {
    const prodigy *self = state;
    const ablate_tensor g = group->grads;
    const ablate_tensor spare = self->spare;
    const ablate_tensor progress = ablate_tensor_slice(self->sums, PROGRESS, 1);
    const ablate_tensor spread = ablate_tensor_slice(self->sums, SPREAD, 1);
    const double beta3 = sqrt(self->beta2);
    ABLATE_COMBINE(trial, spare, {1, self->first}, {-1, group->weights});
    multiply(trial, g, g, self->d);
    /* Both moments in one pass. At the rate 0, `spare` stays as it is. */
    self->ops->adam(trial->device, spare, self->mean, self->square, g,
                    (ablate_adam_rule){self->beta1, self->beta2, .epsilon = 1});
    multiply(trial, g, g, self->d);
    multiply(trial, spare, spare, g);
    trial->ops->sum(trial->device, self->number, spare);
    ABLATE_COMBINE(trial, self->r, {beta3, self->r}, {group->lr / self->d0, self->number});
    ABLATE_COMBINE(trial, progress, {1, progress}, {1, self->r});

    ABLATE_COMBINE(trial, self->s, {beta3, self->s}, {group->lr / self->d0, g});
    trial->ops->map(trial->device, g, ABLATE_ABS, self->s, self->s, 0);
    trial->ops->sum(trial->device, self->number, g);
    ABLATE_COMBINE(trial, spread, {1, spread}, {1, self->number});
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const prodigy *self = state;
    const ablate_tensor u = group->grads;
    ABLATE_COMBINE(trial, self->last_d, {1, self->d});
    trial->ops->map(trial->device, self->number, ABLATE_DIVIDE,
                    ablate_tensor_slice(self->sums, PROGRESS, 1),
                    ablate_tensor_slice(self->sums, SPREAD, 1), 1e-30F);
    trial->ops->map(trial->device, self->d, ABLATE_MAXIMUM, self->number, self->d, 0);

    /* u = d m / (sqrt(v) + d epsilon), and then the step takes it at the last d. */
    multiply(trial, self->number, self->d, self->d);
    trial->ops->map(trial->device, u, ABLATE_DIVIDE, self->square, self->number, 0);
    trial->ops->map(trial->device, u, ABLATE_DIVIDE_BY_ROOT, self->mean, u, (float)self->epsilon);
    trial->ops->map(trial->device, self->number, ABLATE_DIVIDE, self->last_d, self->d, 0);
    multiply(trial, u, u, self->number);
    if (self->weight_decay > 0) {
        multiply(trial, self->spare, group->weights, self->last_d);
    }
    ABLATE_COMBINE(trial, group->weights, {1, group->weights}, {-group->lr, u},
                   {-group->lr * self->weight_decay, self->spare});
}

static const ablate_optimizer hooks = {
    .setup = setup, .reset = reset, .before_update = gather, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "prodigy",
    .summary = "AdamW that estimates its own rate",
    .options = options,
    .state_size = sizeof(prodigy),
};
