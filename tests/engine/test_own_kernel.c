/* The example with a CUDA kernel of its own, between two of the host's ops. */
#include "rig.h"

enum { STEPS = 6, BATCH = 16, PIXELS = 12 * 12, CHANNELS = 3 };

typedef struct copies {
    ablate_tensor before, after; /* every step's inputs */
    int gray_images;
} copies;

static ablate_status allocate(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    copies *seen = context_of(state);
    seen->before =
        trial->host->state(trial, "before", ABLATE_SHAPE(STEPS, BATCH * PIXELS * CHANNELS));
    seen->after = trial->host->state(trial, "after", seen->before);
    return ABLATE_OK;
}

/* Neither waits, so a kernel on another stream would run out of turn. */
static void copy_before(void *state, ablate_trial *trial, ablate_batch *batch) {
    const copies *seen = context_of(state);
    ABLATE_COMBINE(trial, ablate_tensor_at(seen->before, trial->step), {1, batch->inputs});
}

static void copy_after(void *state, ablate_trial *trial, ablate_batch *batch) {
    const copies *seen = context_of(state);
    ABLATE_COMBINE(trial, ablate_tensor_at(seen->after, trial->step), {1, batch->inputs});
}

static void compare(void *state, ablate_trial *trial) {
    copies *seen = context_of(state);
    float(*before)[CHANNELS] = fetch(trial, seen->before);
    float(*after)[CHANNELS] = fetch(trial, seen->after);
    bool gray = false;
    for (int pixel = 0; pixel < STEPS * BATCH * PIXELS; pixel++) {
        if (pixel % PIXELS == 0) {
            gray = after[pixel][0] == after[pixel][1] && after[pixel][0] == after[pixel][2];
            seen->gray_images += gray;
        }
        const double mean = ((double)before[pixel][0] + before[pixel][1] + before[pixel][2]) / 3;
        for (int channel = 0; channel < CHANNELS; channel++) {
            assert_near(after[pixel][channel], gray ? mean : before[pixel][channel], 1e-6);
        }
    }
    free(before);
    free(after);
}

static void grayscale_averages_the_channels_of_some_images(void **state) {
    rig *self = *state;
    copies seen = {0};
    rig_add_plugins(self->plugins, "examples");
    rig_add_trick(self, "before",
                  &(ablate_trick){.priority = -1, .setup = allocate, .on_inputs = copy_before},
                  &seen);
    rig_add_trick(
        self, "after",
        &(ablate_trick){.priority = 1, .on_inputs = copy_after, .after_training = compare}, &seen);
    rig_set(self, "'trick.grayscale.enabled': true, 'trick.grayscale.chance': 0.25");
    rig_train(self);
    assert_in_range(seen.gray_images, 11, 37); /* 24, and three deviations */
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grayscale_averages_the_channels_of_some_images)};
    return rig_run_tests(tests, COUNT_OF(tests));
}
