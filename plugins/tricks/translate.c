/* Random shifts with a reflected border, as in Jordan, "94% on CIFAR-10 in 3.29 Seconds on a Single
 * GPU", arXiv 2404.00498; or with a black one, as torchvision's RandomCrop pads. */
#include <ablate/trick.h>

enum { REFLECT, ZERO };

typedef struct translate {
    int64_t pixels;
    int border;
} translate;

static const char *const borders[] = {"reflect", "zero", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(translate, pixels, INT), .preset = "2", .min = 0, .max = 1024,
     .help = "The largest shift along each axis"},
    {ABLATE_OPTION(translate, border, CHOICE), .preset = "reflect", .choices = borders,
     .help = "What comes in from outside the image: its reflection, or black pixels"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)state;
    return ablate_need_images(trial, error);
}

static int64_t draw_shift(const translate *self, ablate_key key, uint64_t i) {
    return ablate_random_below(key, i, (uint32_t)(2 * self->pixels + 1)) - self->pixels;
}

static void shift_views(void *state, ablate_trial *trial, ablate_batch *batch) {
    const ablate_key stream = ablate_random_key(trial->seed, "translate");
    for (int32_t i = 0; i < batch->count; i++) {
        ablate_view *view = &batch->views[i];
        const ablate_key key = ablate_view_key(stream, view, trial->epoch);
        const uint64_t image = (uint64_t)view->index;
        view->shift_y = (int16_t)(view->shift_y + draw_shift(state, key, 2 * image));
        view->shift_x = (int16_t)(view->shift_x + draw_shift(state, key, 2 * image + 1));
        view->zero_border = ((const translate *)state)->border == ZERO;
    }
}

static const ablate_trick hooks = {.setup = setup, .on_views = shift_views};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "translate",
    .summary = "Shifts each training image at random, anew in each epoch",
    .options = options,
    .state_size = sizeof(translate),
};
