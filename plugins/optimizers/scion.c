/* Scion: Pethick et al., "Training Deep Learning Models with Norm-Constrained LMOs", arXiv
 * 2502.07529. Each tensor steps towards the point of a norm's ball that best agrees with its
 * momentum. The model keeps its own first weights.
 *
 *     m = momentum m + (1 - momentum) g;   w = (1 - lr) w - lr radius lmo(m) */
#include "layers.h"

#define EPSILON 1e-8F

typedef enum norm { AUTO, SPECTRAL, SIGN, RMS, COLUMN, ROW } norm;

typedef struct scion {
    double momentum, radius;
    int norm;
    bool constrained;
    const ablate_linalg_ops *linalg;
    ablate_tensor mean, spare, line;
    ablate_tensor *spectral; /* the gradients that get that norm */
    int spectral_count;
} scion;

static const char *const norms[] = {"auto", "spectral", "sign", "rms", "column", "row", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(scion, momentum, REAL), .preset = "0.9", .min = 0, .max = 0.999999,
     .help = "The share that the gradients' running mean keeps; the paper gives 1 less this"},
    {ABLATE_OPTION(scion, radius, REAL), .preset = "1", .min = 0, .max = 1e9,
     .help = "Of the ball, which scales each step"},
    {ABLATE_OPTION(scion, norm, CHOICE), .preset = "auto", .choices = norms,
     .help = "auto: rms for vectors, sign for heads and embeddings, and else spectral"},
    {ABLATE_OPTION(scion, constrained, BOOL), .preset = "true",
     .help = "Whether the weights shrink by 1 - lr, which draws them into the ball"},
    {0},
};

static norm norm_of(const scion *self, const ablate_param *param) {
    if (self->norm != AUTO) {
        return (norm)self->norm;
    }
    if (param->value.rank < 3 || param->role == ABLATE_ROLE_BIAS ||
        param->role == ABLATE_ROLE_GAIN) {
        return RMS;
    }
    return param->role == ABLATE_ROLE_HEAD || param->role == ABLATE_ROLE_EMBEDDING ? SIGN
                                                                                   : SPECTRAL;
}

static ablate_status setup(void *state, ablate_trial *trial, const ablate_group *group,
                           ablate_error *error) {
    scion *self = state;
    self->mean = trial->host->state(trial, "mean", group->weights);
    self->spectral =
        trial->host->host_state(trial, (size_t)group->param_count * sizeof(ablate_tensor));
    int64_t longest = 0;
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor g = as_matrices(group->params[i]->grad);
        if (norm_of(self, group->params[i]) == SPECTRAL) {
            self->spectral[self->spectral_count++] = g;
        }
        longest = (int64_t)fmax((double)longest, fmax((double)g.shape[1], (double)g.shape[2]));
    }
    self->line = trial->host->scratch(trial, "norms", ABLATE_SHAPE(trial->replicas, longest));
    if (self->norm == COLUMN) {
        self->spare = trial->host->scratch(trial, "squares", group->weights);
    }
    return need_linalg(&self->linalg, trial, error);
}

/* Makes the parameter's gradient a multiple of its lmo, and returns what that is short of. */
static double take_lmo(const scion *self, ablate_trial *trial, const ablate_param *param) {
    const ablate_tensor x = as_matrices(param->grad);
    const double m = (double)x.shape[1];
    const double n = (double)x.shape[2];
    const norm kind = norm_of(self, param);
    if (kind == SPECTRAL) {
        const double inputs =
            param->value.rank > 3 ? (double)param->value.shape[param->value.rank - 1] : n;
        return sqrt(m / inputs) * inputs / n;
    }
    if (kind == SIGN) {
        trial->ops->map(trial->device, x, ABLATE_SIGN, x, x, 0);
        return 1 / n;
    }
    const ablate_tensor lengths =
        ablate_tensor_reshape(self->line, ABLATE_SHAPE(x.shape[0], kind == ROW ? x.shape[1] : 1,
                                                       kind == COLUMN ? x.shape[2] : 1));
    if (kind == COLUMN) {
        const ablate_tensor squares = ablate_tensor_reshape(self->spare, x);
        trial->ops->map(trial->device, squares, ABLATE_MULTIPLY, x, x, 0);
        self->linalg->sum_columns(trial->device, lengths, squares);
        self->linalg->broadcast(trial->device, x, ABLATE_DIVIDE_BY_ROOT, x, lengths, EPSILON);
        return sqrt(m);
    }
    trial->ops->norm(trial->device, lengths, x);
    self->linalg->broadcast(trial->device, x, ABLATE_DIVIDE, x, lengths, EPSILON);
    return kind == ROW ? 1 / sqrt(n) : sqrt(m * n);
}

static void update(void *state, ablate_trial *trial, const ablate_group *group) {
    const scion *self = state;
    ABLATE_COMBINE(trial, self->mean, {self->momentum, self->mean},
                   {1 - self->momentum, group->grads});
    ABLATE_COMBINE(trial, group->grads, {1, self->mean});
    if (self->spectral_count > 0) {
        trial->ops->orthogonalize(trial->device, self->spectral, self->spectral_count,
                                  (const float[]){3.4445F, -4.775F, 2.0315F}, 5);
    }
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_param *param = group->params[i];
        const double rate = group->lr * self->radius * take_lmo(self, trial, param);
        ABLATE_COMBINE(trial, param->value, {self->constrained ? 1 - group->lr : 1, param->value},
                       {-rate, param->grad});
    }
}

static const ablate_optimizer hooks = {.setup = setup, .update = update};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_OPTIMIZER(hooks),
    .name = "scion",
    .summary = "Steps of a fixed length in a norm that suits each layer",
    .options = options,
    .state_size = sizeof(scion),
};
