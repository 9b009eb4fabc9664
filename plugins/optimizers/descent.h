/* The end of a step, for rules that find a direction u and decay their weights apart from it:
 *
 *     w = (1 - lr weight_decay) w - rate u
 *
 * A cautious step (Liang et al., "Cautious Optimizers", arXiv 2411.16085) drops the entries of u
 * that go against the gradient, and lengthens the rest by N / (kept + 1) in a tensor of N. Cautious
 * decay (Chen et al., arXiv 2510.12402) spares the weights that u is making larger. */
#ifndef ABLATE_OPTIMIZERS_DESCENT_H
#define ABLATE_OPTIMIZERS_DESCENT_H

#include <ablate/ops/linalg.h>
#include <ablate/optimizer.h>

/* The first member of the optimizer's state. */
typedef struct descent {
    double weight_decay;
    bool cautious, cautious_decay;
    const ablate_linalg_ops *linalg;
    ablate_tensor mask; /* like the weights; until the end of a cautious step, the gradient */
    ablate_tensor zero, kept;
} descent;

// clang-format off
#define DESCENT_OPTIONS(usual_decay)                                                               \
    {ABLATE_OPTION(descent, weight_decay, REAL), .preset = (usual_decay), .min = 0, .max = 1e6,    \
     .help = "Each step multiplies the weights by 1 - lr x weight_decay"},                         \
    {ABLATE_OPTION(descent, cautious, BOOL), .preset = "false",                                    \
     .help = "Step only where the direction agrees with the gradient"},                            \
    {ABLATE_OPTION(descent, cautious_decay, BOOL), .preset = "false",                              \
     .help = "Decay only the weights that the step shrinks too"}
// clang-format on

/* [replicas][outputs][the rest]. A vector is one column. */
static inline ablate_tensor as_matrices(ablate_tensor tensor) {
    const int64_t rows = tensor.rank > 1 ? tensor.shape[1] : 1;
    const int64_t columns = ablate_tensor_count(tensor) / (tensor.shape[0] * rows);
    return ablate_tensor_reshape(tensor, ABLATE_SHAPE(tensor.shape[0], rows, columns));
}

/* The part of a vector like the group's weights that belongs to parameter i, as matrices. */
static inline ablate_tensor layer_of(ablate_tensor vector, const ablate_group *group, int32_t i) {
    const int64_t first = group->params[i]->offset - group->params[0]->offset;
    return ablate_tensor_reshape(ablate_tensor_slice(vector, first, 1),
                                 as_matrices(group->params[i]->value));
}

/* Room for a number of each replica, in the shape that `broadcast` takes. */
static inline ablate_tensor replica_numbers(ablate_trial *trial, const char *name) {
    return trial->host->scratch(trial, name, ABLATE_SHAPE(trial->replicas, 1, 1));
}

static inline ablate_status need_linalg(const ablate_linalg_ops **linalg, const ablate_trial *trial,
                                        ablate_error *error) {
    *linalg = trial->backend->family(trial->device, ABLATE_LINALG_OPS, 1);
    return *linalg ? ABLATE_OK
                   : ablate_fail(error, ABLATE_BAD_INPUT, "the back end lacks the linalg ops");
}

static inline bool descent_is_plain(const descent *self) {
    return !self->cautious && !self->cautious_decay;
}

static inline ablate_status descent_setup(descent *self, ablate_trial *trial,
                                          const ablate_group *group, ablate_error *error) {
    if (descent_is_plain(self)) {
        return ABLATE_OK;
    }
    self->mask = trial->host->scratch(trial, "mask", group->weights);
    self->zero = trial->host->state(trial, "zero", ABLATE_SHAPE(1));
    self->kept = replica_numbers(trial, "kept");
    return need_linalg(&self->linalg, trial, error);
}

/* Before the rule overwrites the gradients. */
static inline void descent_begin(const descent *self, ablate_trial *trial,
                                 const ablate_group *group) {
    if (self->cautious) {
        ABLATE_COMBINE(trial, self->mask, {1, group->grads});
    }
}

static inline void descent_mask(const descent *self, ablate_trial *trial, const ablate_group *group,
                                ablate_tensor direction) {
    const ablate_tensor mask = self->mask;
    trial->ops->map(trial->device, mask, ABLATE_MULTIPLY, mask, direction, 0);
    trial->ops->map(trial->device, mask, ABLATE_GREATER, mask, self->zero, 0);
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor layer = layer_of(mask, group, i);
        const double count = (double)(layer.shape[1] * layer.shape[2]);
        trial->ops->sum(trial->device, self->kept, layer);
        ABLATE_COMBINE(trial, self->kept, {1 / count, self->kept}, {1 / count});
        self->linalg->broadcast(trial->device, layer, ABLATE_DIVIDE, layer, self->kept, 0);
    }
    trial->ops->map(trial->device, direction, ABLATE_MULTIPLY, direction, mask, 0);
}

/* May overwrite the direction. */
static inline void descent_finish(const descent *self, ablate_trial *trial,
                                  const ablate_group *group, ablate_tensor direction, double rate) {
    const ablate_tensor w = group->weights;
    const double decay = group->lr * self->weight_decay;
    if (self->cautious) {
        descent_mask(self, trial, group, direction);
    }
    if (!self->cautious_decay) {
        ABLATE_COMBINE(trial, w, {1 - decay, w}, {-rate, direction});
        return;
    }
    const ablate_tensor spared = self->mask;
    ABLATE_COMBINE(trial, spared, {-1, direction});
    trial->ops->map(trial->device, spared, ABLATE_MULTIPLY, spared, w, 0);
    trial->ops->map(trial->device, spared, ABLATE_GREATER, spared, self->zero, 0);
    trial->ops->map(trial->device, spared, ABLATE_MULTIPLY, spared, w, 0);
    ABLATE_COMBINE(trial, w, {1 - decay, w}, {decay, spared}, {-rate, direction});
}

#endif
