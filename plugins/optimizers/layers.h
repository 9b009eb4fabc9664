/* A group's vectors, layer by layer: views of them, and a number for each layer of each replica. */
#ifndef ABLATE_OPTIMIZERS_LAYERS_H
#define ABLATE_OPTIMIZERS_LAYERS_H

#include <ablate/ops/linalg.h>
#include <ablate/optimizer.h>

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

/* Of one replica. */
static inline int64_t layer_size(const ablate_group *group, int32_t i) {
    return ablate_tensor_count(ablate_tensor_at(group->params[i]->value, 0));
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

typedef struct layerwise {
    const ablate_linalg_ops *linalg;
    ablate_tensor numbers; /* [params][replicas][1][1] */
    ablate_tensor pieces;  /* [params][replicas][pieces] */
} layerwise;

/* A GPU reduces a long tensor in two launches. In equal pieces, all layers share the second. */
static inline ablate_status layerwise_setup(layerwise *self, ablate_trial *trial,
                                            const ablate_group *group, ablate_error *error) {
    int64_t pieces = 256;
    for (int32_t i = 0; i < group->param_count; i++) {
        while (layer_size(group, i) % pieces != 0) {
            pieces /= 2;
        }
    }
    self->numbers = trial->host->scratch(trial, "a number for each layer",
                                         ABLATE_SHAPE(group->param_count, trial->replicas, 1, 1));
    self->pieces = trial->host->scratch(trial, "pieces of those numbers",
                                        ABLATE_SHAPE(group->param_count, trial->replicas, pieces));
    return need_linalg(&self->linalg, trial, error);
}

/* `reduce` is the op `sum` or `norm`, and `out` is like `numbers`. */
static inline void layerwise_reduce(const layerwise *self, ablate_trial *trial,
                                    const ablate_group *group, ablate_tensor out,
                                    void (*reduce)(ablate_device *, ablate_tensor, ablate_tensor),
                                    ablate_tensor vector) {
    for (int32_t i = 0; i < group->param_count; i++) {
        reduce(trial->device, ablate_tensor_at(self->pieces, i), layer_of(vector, group, i));
    }
    reduce(trial->device, out, self->pieces);
}

/* `broadcast`, for a `y` with a number for each replica. Where it will do, `map` is faster. */
static inline void replicas_map(const ablate_linalg_ops *linalg, ablate_trial *trial,
                                ablate_tensor out, ablate_function function, ablate_tensor x,
                                ablate_tensor y) {
    (trial->replicas == 1 ? trial->ops->map : linalg->broadcast)(trial->device, out, function, x, y,
                                                                 0);
}

/* Multiplies each layer by its entry of `numbers`. */
static inline void layerwise_scale(const layerwise *self, ablate_trial *trial,
                                   const ablate_group *group, ablate_tensor vector) {
    for (int32_t i = 0; i < group->param_count; i++) {
        const ablate_tensor layer = layer_of(vector, group, i);
        replicas_map(self->linalg, trial, layer, ABLATE_MULTIPLY, layer,
                     ablate_tensor_at(self->numbers, i));
    }
}

/* Fills a tensor like `numbers` with scale x size^power. */
static inline void layerwise_sizes(ablate_trial *trial, const ablate_group *group,
                                   ablate_tensor out, double scale, double power) {
    for (int32_t i = 0; i < group->param_count; i++) {
        ABLATE_COMBINE(trial, ablate_tensor_at(out, i),
                       {scale * pow((double)layer_size(group, i), power)});
    }
}

#endif
