/* A trick with a layer of its own, whose passes are written with the tensor ops. In training it
 * multiplies each feature by normal noise of mean 1 (Srivastava et al., "Dropout", 2014).
 *
 *     cc -O2 -shared -fPIC -I"$(ablate paths include)" gaussian_dropout.c -o gaussian_dropout.so
 *     ABLATE_PLUGIN_PATH=. ablate check recipes/mlp.ini --gradients \
 *         --set trick.gaussian_dropout.enabled=true */
#include <ablate/net.h>
#include <ablate/trick.h>

typedef struct gaussian_dropout {
    double deviation;
} gaussian_dropout;

static const ablate_option options[] = {
    {ABLATE_OPTION(gaussian_dropout, deviation, REAL), .preset = "0.3", .min = 0, .max = 10,
     .help = "Of the noise"},
    {0},
};

/* out = x times the noise. The call's key is the same in both passes, so nothing need be kept. */
static void add_noise(const gaussian_dropout *self, ablate_trial *trial,
                      const ablate_custom_call *call, ablate_tensor out, ablate_tensor x) {
    trial->ops->fill_normal(trial->device, out, call->key,
                            call->training ? (float)self->deviation : 0);
    ABLATE_COMBINE(trial, out, {1, out}, {1});
    trial->ops->map(trial->device, out, ABLATE_MULTIPLY, out, x, 0);
}

static void forward(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    add_noise(state, trial, call, call->output, call->inputs[0]);
}

static void backward(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    add_noise(state, trial, call, call->input_grads[0], call->output_grad);
}

static ablate_value on_site(void *state, ablate_net *net, ablate_value x) {
    (void)state;
    return net_at(net, "features")
               ? NET_CUSTOM(net, x, .custom = {.forward = forward, .backward = backward})
               : x;
}

static const ablate_trick hooks = {.on_site = on_site};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "gaussian_dropout",
    .summary = "Multiplies the features by normal noise in training",
    .options = options,
    .state_size = sizeof(gaussian_dropout),
};
