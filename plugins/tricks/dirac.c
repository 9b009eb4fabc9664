/* Partial identity initialisation: Jordan, "94% on CIFAR-10 in 3.29 Seconds on a Single GPU",
 * arXiv 2404.00498. */
#include <ablate/trick.h>

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    (void)state;
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (trial->params[i]->role == ABLATE_ROLE_FILTERS) {
            return ABLATE_OK;
        }
    }
    return ablate_fail(error, ABLATE_BAD_INPUT, "the model has no convolutions");
}

/* Filter i of [out][y][x][in] comes to copy channel i. Any further filters stay as they are.
 * Filters that see a single channel are depthwise, and each copies its own. */
static void make_identities(ablate_trial *trial, ablate_tensor filters) {
    const int64_t out = filters.shape[0];
    const int64_t height = filters.shape[1];
    const int64_t width = filters.shape[2];
    const int64_t in = filters.shape[3];
    const int64_t count = in > 1 && in < out ? in : out;
    const int64_t centre = (height / 2 * width + width / 2) * in;
    ABLATE_COMBINE(trial, ablate_tensor_slice(filters, 0, count), {0});
    trial->ops->fill_strided(trial->device, filters, centre, height * width * in + (in > 1), count,
                             1);
}

static void after_init(void *state, ablate_trial *trial) {
    (void)state;
    for (int32_t i = 0; i < trial->param_count; i++) {
        const ablate_param *param = trial->params[i];
        if (param->role != ABLATE_ROLE_FILTERS) {
            continue;
        }
        for (int32_t replica = 0; replica < trial->replicas; replica++) {
            make_identities(trial, ablate_tensor_at(param->value, replica));
        }
    }
}

static const ablate_trick hooks = {
    .data_kinds = 1U << ABLATE_DATA_IMAGES, .setup = setup, .after_init = after_init};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "dirac",
    .summary = "Starts each convolution as an identity, as far as its channels allow",
};
