/* Test-time augmentation with the six views of Jordan, "94% on CIFAR-10 in 3.29 Seconds on a Single
 * GPU", arXiv 2404.00498: the image and two diagonal shifts, each also mirrored. */
#include <ablate/trick.h>

#include <stdlib.h>

typedef struct tta {
    bool mirror;
    int64_t pixels;
    ablate_view *views;   /* [test_count] */
    ablate_tensor logits; /* [test_count][classes]: those of one view */
} tta;

static const ablate_option options[] = {
    {ABLATE_OPTION(tta, mirror, BOOL), .preset = "true",
     .help = "Also show the mirror image of each view"},
    {ABLATE_OPTION(tta, pixels, INT), .preset = "1", .min = 0, .max = 1024,
     .help = "The two diagonal shifts, which share half of the weight; 0: none"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    tta *self = state;
    self->logits = trial->host->scratch(trial, "logits",
                                        ABLATE_SHAPE(trial->test_count, trial->data->classes));
    self->views = calloc((size_t)trial->test_count, sizeof *self->views);
    return self->views ? ablate_need_images(trial, error)
                       : ablate_fail(error, ABLATE_FAILED, "out of memory");
}

static void destroy(void *state) {
    const tta *self = state;
    free(self->views);
}

static void vary_views(ablate_view *varied, const ablate_view *views, int64_t count, int64_t shift,
                       bool mirror) {
    for (int64_t i = 0; i < count; i++) {
        varied[i] = views[i];
        varied[i].shift_y = (int16_t)(views[i].shift_y + shift);
        varied[i].shift_x = (int16_t)(views[i].shift_x + shift);
        varied[i].mirror = views[i].mirror != mirror;
    }
}

static void predict(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_view *views, int64_t count, const ablate_predictor *next) {
    const tta *self = state;
    const ablate_tensor part = ablate_tensor_slice(self->logits, 0, count);
    const int64_t shifts[] = {0, -self->pixels, self->pixels};
    const double weights[] = {self->pixels > 0 ? 0.5 : 1, 0.25, 0.25};
    const int shift_count = self->pixels > 0 ? 3 : 1;
    const int sides = self->mirror ? 2 : 1;

    ABLATE_COMBINE(trial, logits, {0});
    for (int shift = 0; shift < shift_count; shift++) {
        for (int side = 0; side < sides; side++) {
            vary_views(self->views, views, count, shifts[shift], side == 1);
            next->predict(next, part, self->views, count);
            ABLATE_COMBINE(trial, logits, {1, logits}, {weights[shift] / sides, part});
        }
    }
}

static const ablate_trick hooks = {
    .priority = 100, /* near the model, so that other tricks see the averaged logits */
    .prediction_only = true,
    .setup = setup,
    .predict = predict,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "tta",
    .summary = "Averages the logits of mirrored and shifted views of each test image",
    .options = options,
    .state_size = sizeof(tta),
    .destroy = destroy,
};
