/* Progressive resizing: the early steps see shrunken images, and cost less. It comes from fast.ai's
 * DAWNBench entries (2018); fulcrumresearch/cifar-10-speedrun brought it to CIFAR-10. */
#include <ablate/trick.h>

#include <inttypes.h>
#include <string.h>

typedef struct resize {
    ablate_ints sides;
    ablate_durations until;
} resize;

static const ablate_option options[] = {
    {ABLATE_OPTION(resize, sides, INTS), .preset = "24 28", .min = 1, .max = 65536,
     .help = "The images' shorter side in each stage; after the last they have their full size"},
    {ABLATE_OPTION(resize, until, DURATIONS), .preset = "33% 67%",
     .help = "When each stage ends; one that would end before it starts is skipped"},
    {0},
};

static ablate_status check(const void *state, ablate_error *error) {
    const resize *self = state;
    if (self->sides.count != self->until.count) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "each of the sides needs an end, but sides has %" PRId64
                           " and until has %" PRId64,
                           self->sides.count, self->until.count);
    }
    return ABLATE_OK;
}

static int32_t shorter_side(const ablate_data_shape *data) {
    return data->height < data->width ? data->height : data->width;
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    const resize *self = state;
    const ablate_status status = ablate_need_images(trial, error);
    for (int64_t i = 0; i < self->sides.count && status == ABLATE_OK; i++) {
        if (self->sides.values[i] > shorter_side(trial->data)) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "sides has %" PRId64 ", but the images have only %d x %d pixels",
                               self->sides.values[i], trial->data->height, trial->data->width);
        }
    }
    return status;
}

static void shrink(void *state, ablate_trial *trial, ablate_batch *batch) {
    const resize *self = state;
    for (int64_t i = 0; i < self->sides.count; i++) {
        if (trial->step < ablate_steps(trial, self->until.values[i])) {
            const double scale = (double)self->sides.values[i] / shorter_side(trial->data);
            batch->images.height = (int32_t)lround(scale * trial->data->height);
            batch->images.width = (int32_t)lround(scale * trial->data->width);
            return;
        }
    }
}

static const ablate_trick hooks = {.setup = setup, .on_views = shrink};

static const void *extension(const char *name, uint32_t revision) {
    return strcmp(name, "shrunk_sides") == 0 && revision == 1 ? "sides" : NULL;
}

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "resize",
    .summary = "Trains on smaller images at first, shrunk bilinearly",
    .options = options,
    .state_size = sizeof(resize),
    .check = check,
    .extension = extension,
};
