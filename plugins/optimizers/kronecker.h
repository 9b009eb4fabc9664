/* What Shampoo and SOAP share. Each axis of a parameter has a factor: the running mean of G G',
 * where G is the gradient with that axis as its rows. From it they make a matrix for that axis.
 *
 * Multiplying by such a matrix along the first axis, as G' M', also moves that axis to the end. So
 * after one product for each axis, a tensor has its old layout again. */
#ifndef ABLATE_OPTIMIZERS_KRONECKER_H
#define ABLATE_OPTIMIZERS_KRONECKER_H

#include "adam_step.h"

/* The tensors are [replicas][side][side], and have no data where the axis is left alone. */
typedef struct factor {
    int64_t side;
    ablate_tensor moment, matrix;
} factor;

typedef struct factored {
    factor axes[ABLATE_MAX_RANK];
    int axis_count, factor_count;
} factored;

/* The optimizer's state, or its first member. */
typedef struct kronecker {
    adam adam;
    int64_t every, max_side;
    const ablate_linalg_ops *linalg;
    factored *layers;
    ablate_tensor spares[2]; /* each has room for a layer or a factor */
    ablate_tensor values;    /* room for one on each row of a factor */
} kronecker;

// clang-format off
#define KRONECKER_OPTIONS                                                                          \
    {ABLATE_OPTION(kronecker, every, INT), .preset = "10", .min = 1, .max = 1e9,                   \
     .help = "Steps between two renewals of the preconditioner"},                                  \
    {ABLATE_OPTION(kronecker, max_side, INT), .preset = "10000", .min = 0, .max = 1e9,             \
     .help = "Longer axes get no factor"}
// clang-format on

static inline ablate_status kronecker_add_axis(const kronecker *self, ablate_trial *trial,
                                               factored *layer, const char *name, int64_t side,
                                               bool has_factor, ablate_error *error) {
    factor *axis = &layer->axes[layer->axis_count++];
    axis->side = side;
    if (!has_factor) {
        return ABLATE_OK;
    }
    layer->factor_count++;
    axis->moment = trial->host->state(trial, name, ABLATE_SHAPE(trial->replicas, side, side));
    axis->matrix = trial->host->state(trial, name, axis->moment);
    return self->linalg->prepare_solvers(trial->device, side, error);
}

/* Parameters of fewer than `least_rank` axes get no factors. */
static inline ablate_status kronecker_setup(kronecker *self, ablate_trial *trial,
                                            const ablate_group *group, int least_rank,
                                            ablate_error *error) {
    ablate_status status = need_linalg(&self->linalg, trial, error);
    self->layers =
        trial->host->host_state(trial, (size_t)group->param_count * sizeof *self->layers);
    int64_t largest = 1;
    int64_t longest = 1;
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_param *param = group->params[i];
        const int64_t count = ablate_tensor_count(param->value) / trial->replicas;
        largest = count > largest ? count : largest;
        for (int32_t k = 1; k < param->value.rank && status == ABLATE_OK; k++) {
            const int64_t side = param->value.shape[k];
            const bool has_factor = param->value.rank > least_rank && side <= self->max_side;
            if (side > 1) {
                status = kronecker_add_axis(self, trial, &self->layers[i], param->name, side,
                                            has_factor, error);
            }
            longest = has_factor && side > longest ? side : longest;
        }
    }
    largest = longest * longest > largest ? longest * longest : largest;
    for (int i = 0; i < 2; i++) {
        self->spares[i] =
            trial->host->scratch(trial, "spare", ABLATE_SHAPE(trial->replicas, largest));
    }
    self->values = trial->host->scratch(trial, "values", ABLATE_SHAPE(trial->replicas, longest));
    return status == ABLATE_OK ? adam_setup_with_direction(&self->adam, trial, group, error)
                               : status;
}

/* Some memory as [replicas][side][the rest of `like`], or with these two axes swapped. */
static inline ablate_tensor unfolded(ablate_tensor memory, ablate_tensor like, int64_t side,
                                     bool swapped) {
    const int64_t rest = ablate_tensor_count(like) / (like.shape[0] * side);
    return ablate_tensor_reshape(
        memory, ABLATE_SHAPE(like.shape[0], swapped ? rest : side, swapped ? side : rest));
}

static inline void multiply(ablate_trial *trial, ablate_tensor out, ablate_tensor a,
                            ablate_tensor b, unsigned transpose) {
    trial->ops->matmul(trial->device, out, a, b, transpose, 1, 0, ABLATE_FP32);
}

/* One for each row of the factor, to broadcast along it. */
static inline ablate_tensor kronecker_values(const kronecker *self, const factor *axis) {
    return ablate_tensor_reshape(self->values, ABLATE_SHAPE(axis->moment.shape[0], axis->side, 1));
}

/* moment = keep moment + fresh G G', for all axes of all layers. */
static inline void kronecker_accumulate(const kronecker *self, ablate_trial *trial,
                                        const ablate_group *group, double keep, double fresh) {
    for (int32_t i = 0; i < group->param_count; i++) {
        const factored *layer = &self->layers[i];
        const ablate_tensor grad = group->params[i]->grad;
        ablate_tensor turned = grad;
        for (int k = 0; k < layer->axis_count && layer->factor_count > 0; k++) {
            const factor *axis = &layer->axes[k];
            const bool is_last = k == layer->axis_count - 1; /* its unfolding is a transpose away */
            const ablate_tensor g = unfolded(is_last ? grad : turned, grad, axis->side, is_last);
            if (axis->moment.data) {
                trial->ops->matmul(trial->device, axis->moment, g, g,
                                   is_last ? ABLATE_TRANSPOSE_A : ABLATE_TRANSPOSE_B, (float)fresh,
                                   (float)keep, ABLATE_FP32);
            }
            if (k + 2 < layer->axis_count) {
                turned = unfolded(self->spares[k % 2], grad, axis->side, true);
                self->linalg->transpose(trial->device, turned, g);
            }
        }
    }
}

/* Multiplies a layer's x, in place, by each axis's matrix, or with `back` by its transpose. */
static inline void kronecker_apply(const kronecker *self, ablate_trial *trial,
                                   const factored *layer, ablate_tensor x, bool back) {
    const ablate_tensor places[] = {x, self->spares[0]};
    const int count = layer->factor_count > 0 ? layer->axis_count : 0;
    for (int k = 0; k < count; k++) {
        const factor *axis = &layer->axes[k];
        const ablate_tensor in = unfolded(places[k % 2], x, axis->side, false);
        const ablate_tensor out = unfolded(places[(k + 1) % 2], x, axis->side, true);
        if (axis->matrix.data) {
            multiply(trial, out, in, axis->matrix,
                     ABLATE_TRANSPOSE_A | (back ? 0U : ABLATE_TRANSPOSE_B));
        } else {
            self->linalg->transpose(trial->device, out, in);
        }
    }
    if (count % 2 == 1) {
        ABLATE_COMBINE(trial, x, {1, ablate_tensor_reshape(self->spares[0], x)});
    }
}

/* The same for all layers of a vector like the group's weights. */
static inline void kronecker_apply_all(const kronecker *self, ablate_trial *trial,
                                       const ablate_group *group, ablate_tensor vector, bool back) {
    for (int32_t i = 0; i < group->param_count; i++) {
        kronecker_apply(self, trial, &self->layers[i], layer_of(vector, group, i), back);
    }
}

#endif
