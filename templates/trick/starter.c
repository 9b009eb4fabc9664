/* A trick: it adds noise to the training images. <ablate/trick.h> has the other hooks, and
 * <ablate/ops/tensor.h> the ops, which run on CPU and GPU alike. */
#include <ablate/trick.h>

typedef struct trick {
    double amount; /* the host fills in the options */
    ablate_tensor noise;
} trick;

static const ablate_option options[] = {
    {ABLATE_OPTION(trick, amount, REAL), .preset = "0.5", .min = 0, .max = 10,
     .help = "The deviation of the noise; that of the images is 1"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    trick *self = state;
    const ablate_data_shape *data = trial->data;
    self->noise = trial->host->scratch(
        trial, "noise", ABLATE_SHAPE(trial->batch_size, data->height, data->width, data->channels));
    return ablate_need_images(trial, error);
}

static void add_noise(void *state, ablate_trial *trial, ablate_batch *batch) {
    const trick *self = state;
    const ablate_tensor noise = ablate_tensor_reshape(self->noise, batch->inputs);
    const ablate_key key = ablate_random_key(trial->seed, "starter");
    trial->ops->fill_normal(trial->device, noise, ablate_random_bits(key, trial->step), 1);
    /* inputs = 1 inputs + amount noise */
    ABLATE_COMBINE(trial, batch->inputs, {1, batch->inputs}, {self->amount, noise});
}

static const ablate_trick hooks = {.setup = setup, .on_inputs = add_noise};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "starter",
    .summary = "Adds Gaussian noise to the training images",
    .options = options,
    .state_size = sizeof(trick),
};
