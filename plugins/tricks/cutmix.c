/* CutMix: Yun et al., "CutMix: Regularization Strategy to Train Strong Classifiers with Localizable
 * Features", arXiv 1905.04899. Each step draws one box, which every image takes from its partner.
 * The targets blend by the share of the box that lies inside the image. */
#include "blending.h"

#include <ablate/ops/linalg.h>

typedef struct cutmix {
    double alpha, probability;
    const ablate_linalg_ops *linalg;
    ablate_tensor copy, mask;
    float *host_mask;
} cutmix;

static const ablate_option options[] = {
    {ABLATE_OPTION(cutmix, alpha, REAL), .preset = "1", .min = 1e-3, .max = 1e3,
     .help = "The box's share of the area is drawn from Beta(alpha, alpha)"},
    {ABLATE_OPTION(cutmix, probability, REAL), .preset = "0.5", .min = 0, .max = 1,
     .help = "The chance that a step has a box"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    cutmix *self = state;
    const ablate_data_shape *data = trial->data;
    self->linalg = trial->backend->family(trial->device, ABLATE_LINALG_OPS, 1);
    if (!self->linalg) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end lacks the linalg ops");
    }
    self->copy = partners_room(trial);
    self->mask = trial->host->scratch(trial, "mask",
                                      ABLATE_SHAPE(data->height, data->width, data->channels));
    self->host_mask = trial->host->host_state(trial, ablate_tensor_bytes(self->mask));
    trial->host->transient(trial, self->host_mask, ablate_tensor_bytes(self->mask));
    return ABLATE_OK;
}

typedef struct range {
    int64_t first, end;
} range;

typedef struct box {
    range rows, columns;
    double share;
} box;

static range draw_range(ablate_key key, uint64_t i, int64_t side, double share) {
    const int64_t centre = ablate_random_below(key, i, (uint32_t)side);
    const int64_t reach = (int64_t)((double)side * sqrt(share)) / 2;
    return (range){centre > reach ? centre - reach : 0,
                   centre + reach < side ? centre + reach : side};
}

static box draw_box(const cutmix *self, const ablate_trial *trial, const ablate_batch *batch) {
    const ablate_key key =
        ablate_random_bits(ablate_random_key(trial->seed, "cutmix"), (uint64_t)trial->step);
    if (batch->count == 1 || ablate_random_uniform(key, 2) >= self->probability) {
        return (box){0};
    }
    const double wanted = draw_beta(self->alpha, key);
    const int64_t *sides = batch->inputs.shape + 1;
    const range rows = draw_range(key, 3, sides[0], wanted);
    const range columns = draw_range(key, 4, sides[1], wanted);
    const int64_t area = (rows.end - rows.first) * (columns.end - columns.first);
    return (box){rows, columns, (double)area / (double)(sides[0] * sides[1])};
}

static bool covers(range span, int64_t i) {
    return i >= span.first && i < span.end;
}

static void paste(void *state, ablate_trial *trial, ablate_batch *batch) {
    const cutmix *self = state;
    const box cut = draw_box(self, trial, batch);
    if (cut.share == 0) {
        return;
    }
    const int64_t width = batch->inputs.shape[2];
    const int64_t channels = batch->inputs.shape[3];
    const int64_t count = ablate_tensor_count(batch->inputs) / batch->count;
    for (int64_t i = 0; i < count; i++) {
        self->host_mask[i] = (float)(covers(cut.rows, i / channels / width) &&
                                     covers(cut.columns, i / channels % width));
    }
    const ablate_tensor mask = ablate_tensor_reshape(self->mask, ABLATE_SHAPE(1, 1, count));
    const ablate_tensor shape = ABLATE_SHAPE(1, batch->count, count);
    const ablate_tensor own = ablate_tensor_reshape(batch->inputs, shape);
    const ablate_tensor next =
        ablate_tensor_reshape(partners_of(trial, self->copy, batch->inputs), shape);
    ablate_upload(trial, mask, self->host_mask);
    self->linalg->broadcast(trial->device, next, ABLATE_MULTIPLY, next, mask, 0);
    ABLATE_COMBINE(trial, mask, {1}, {-1, mask});
    self->linalg->broadcast(trial->device, own, ABLATE_MULTIPLY, own, mask, 0);
    ABLATE_COMBINE(trial, own, {1, own}, {1, next});
}

static void blend_targets(void *state, ablate_trial *trial, ablate_batch *batch) {
    const cutmix *self = state;
    const double share = draw_box(self, trial, batch).share;
    if (share > 0) {
        const ablate_tensor next = partners_of(trial, self->copy, batch->targets);
        ABLATE_COMBINE(trial, batch->targets, {1 - share, batch->targets}, {share, next});
    }
}

static const ablate_trick hooks = {.setup = setup,
                                   .on_inputs = paste,
                                   .on_targets = blend_targets,
                                   .data_kinds = 1U << ABLATE_DATA_IMAGES};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "cutmix",
    .summary = "Pastes a box from another image into each, and blends their targets",
    .options = options,
    .state_size = sizeof(cutmix),
};
