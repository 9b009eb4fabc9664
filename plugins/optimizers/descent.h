/* The end of a step, for rules that find a direction u and decay their weights apart from it:
 *
 *     w = (1 - lr weight_decay) w - rate u
 *
 * A cautious step (Liang et al., "Cautious Optimizers", arXiv 2411.16085) drops the entries of u
 * that go against the gradient, and lengthens the rest by N / (kept + 1) in a tensor of N. Cautious
 * decay (Chen et al., arXiv 2510.12402) spares the weights that u is making larger. */
#ifndef ABLATE_OPTIMIZERS_DESCENT_H
#define ABLATE_OPTIMIZERS_DESCENT_H

#include "layers.h"

#include <float.h>

/* The first member of the optimizer's state. */
typedef struct descent {
    double weight_decay;
    bool cautious, cautious_decay;
    bool spares_grads;  /* the rule leaves the gradients as they are */
    ablate_tensor mask; /* like the weights */
    ablate_tensor zero, below_zero, sizes;
    layerwise kept;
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
    self->below_zero = trial->host->state(trial, "below zero", self->zero);
    const ablate_status status = layerwise_setup(&self->kept, trial, group, error);
    self->sizes = trial->host->state(trial, "sizes", self->kept.numbers);
    return status;
}

/* In each step, before the rule overwrites the gradients. */
static inline void descent_begin(const descent *self, ablate_trial *trial,
                                 const ablate_group *group) {
    if (self->cautious && !self->spares_grads) {
        ABLATE_COMBINE(trial, self->mask, {1, group->grads});
    }
    if (!descent_is_plain(self) && trial->step == 0) {
        ABLATE_COMBINE(trial, self->below_zero, {-FLT_MIN});
        layerwise_sizes(trial, group, self->sizes, 1, 1);
    }
}

static inline void descent_mask(const descent *self, ablate_trial *trial, const ablate_group *group,
                                ablate_tensor direction) {
    const ablate_tensor mask = self->mask;
    const ablate_tensor kept = self->kept.numbers;
    trial->ops->map(trial->device, mask, ABLATE_MULTIPLY, self->spares_grads ? group->grads : mask,
                    direction, 0);
    trial->ops->map(trial->device, mask, ABLATE_GREATER, mask, self->zero, 0);
    trial->ops->map(trial->device, direction, ABLATE_MULTIPLY, direction, mask, 0);
    layerwise_reduce(&self->kept, trial, group, kept, trial->ops->sum, mask);
    trial->ops->map(trial->device, kept, ABLATE_DIVIDE, self->sizes, kept, 1);
    layerwise_scale(&self->kept, trial, group, direction);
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
    const ablate_tensor decayed = self->mask;
    trial->ops->map(trial->device, decayed, ABLATE_MULTIPLY, direction, w, 0);
    trial->ops->map(trial->device, decayed, ABLATE_GREATER, decayed, self->below_zero, 0);
    trial->ops->map(trial->device, decayed, ABLATE_MULTIPLY, decayed, w, 0);
    ABLATE_COMBINE(trial, w, {1, w}, {-decay, decayed}, {-rate, direction});
}

#endif
