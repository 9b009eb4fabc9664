/* The Ladder network: Rasmus et al., "Semi-Supervised Learning with Ladder Networks", arXiv
 * 1507.02672, with the learnt combinators of Pezeshki et al., "Deconstructing the Ladder Network
 * Architecture", arXiv 1511.06430. <ablate/ops/ladder.h> has the formulas.
 *
 * A noisy encoder classifies the labelled batch. A decoder, which also sees each of the encoder's
 * levels, restores the unlabelled batch. The loss is the mean cross-entropy of the first plus the
 * weighted mean squared error of the second. */
#include "network.h"

#include <ablate/model.h>
#include <ablate/ops/replay.h>

/* Far beyond any memory, and within the ops' 32-bit sides and the counters of their noise. */
enum { MAX_SIDE = 1 << 24 };

/* All that a step's ops depend on, apart from device memory and the options. */
typedef struct step_arguments {
    const network *net;
    float *losses;
    const float *targets;
    int32_t frozen; /* parameters; none ever thaws */
} step_arguments;

typedef struct ladder {
    ablate_ints widths;
    double noise, reconstruction, input_scale;
    int precision;
    bool capture;

    network net;
    const ablate_replay_ops *recorder; /* NULL: every step calls its ops */
    ablate_recording *recording;
    step_arguments recorded;
} ladder;

static const char *const groups[] = {"matrices", "units", NULL};
static const char *const precisions[] = {
    [ABLATE_FP32] = "fp32", [ABLATE_TF32] = "tf32", [ABLATE_BF16] = "bf16", NULL};

static const ablate_option options[] = {
    {ABLATE_OPTION(ladder, widths, INTS), .preset = "1000 500 250 250 250", .min = 1, .max = 65536,
     .help = "The units of each hidden layer"},
    {ABLATE_OPTION(ladder, noise, REAL), .preset = "0.3", .min = 0, .max = 100,
     .help = "The deviation of the noise on the inputs and on each normalised layer"},
    {ABLATE_OPTION(ladder, reconstruction, REAL), .preset = "2000", .min = 0, .max = 1e9,
     .help = "The weight in the loss of the restored inputs' mean squared error"},
    {ABLATE_OPTION(ladder, input_scale, REAL), .preset = "0.6", .min = 1e-9, .max = 1e9,
     .help = "Multiplies all inputs, before the noise"},
    {ABLATE_OPTION(ladder, precision, CHOICE), .preset = "tf32", .choices = precisions,
     .help = "To which a GPU rounds the operands of the products; all else is fp32"},
    {ABLATE_OPTION(ladder, capture, BOOL), .preset = "true",
     .help = "On a GPU, record a step's kernels once and replay them; it changes no result"},
    {0},
};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    ladder *self = state;
    const ablate_data_shape *data = trial->data;
    if (trial->batch_size < 2) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "it normalises over the batch, so train.batch_size must be at least 2");
    }
    if (trial->batch_size > MAX_SIDE || data->features > MAX_SIDE || data->classes > MAX_SIDE) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "it takes at most %d features, classes and examples in a batch",
                           MAX_SIDE);
    }
    const ablate_ladder_ops *ops =
        trial->backend->family(trial->device, ABLATE_LADDER_OPS, ABLATE_LADDER_OPS_REVISION);
    if (!ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the back end has no ladder ops");
    }
    if (self->capture) {
        self->recorder =
            trial->backend->family(trial->device, ABLATE_REPLAY_OPS, ABLATE_REPLAY_OPS_REVISION);
    }
    self->net.ops = ops;
    self->net.device = trial->device;
    self->net.training = (ablate_ladder_pass){
        .size = sizeof(ablate_ladder_pass),
        .rows = trial->batch_size,
        .streams = ABLATE_LADDER_STREAMS,
        .precision = ops->precision(trial->device, (ablate_precision)self->precision),
        .input_scale = (float)self->input_scale,
        .noise = (float)self->noise,
        .reconstruction = (float)self->reconstruction,
    };
    trial->host->transient(trial, self, sizeof *self);
    network_declare(&self->net, trial, &self->widths);
    return ABLATE_OK;
}

static void destroy(void *state) {
    ladder *self = state;
    if (self->recording) {
        self->recorder->discard(self->net.device, self->recording);
    }
}

static void init(void *state, ablate_trial *trial) {
    const ladder *self = state;
    network_draw_weights(&self->net, trial);
}

static void refresh(void *state, ablate_trial *trial) {
    network *net = &((ladder *)state)->net;
    network_bind(net);
    net->ops->pack(trial->device, net->training.precision, net->matrices, 2 * net->top);
}

static void call_ops(void *argument) {
    const step_arguments *step = argument;
    network_backpropagate(step->net, step->losses, step->targets);
}

static void replay(ladder *self, step_arguments step) {
    ablate_device *device = self->net.device;
    if (!self->recording || step.losses != self->recorded.losses ||
        step.targets != self->recorded.targets || step.frozen != self->recorded.frozen) {
        self->recorder->discard(device, self->recording);
        self->recording = self->recorder->record(device, call_ops, &step);
        self->recorded = step;
    }
    if (self->recording) {
        self->recorder->replay(device, self->recording);
    }
}

static void backpropagate(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch) {
    ladder *self = state;
    const network *net = &self->net;
    const float *const inputs[] = {batch->inputs.data, batch->unlabelled.data};
    const ablate_key noise = ablate_random_key(trial->seed, "ladder.noise");
    net->ops->load(trial->device, &net->training, &net->levels[0], inputs,
                   ablate_random_bits(noise, (uint64_t)trial->step));

    step_arguments step = {net, losses.data, batch->targets.data};
    for (int32_t i = 0; i < trial->param_count; i++) {
        step.frozen += trial->params[i]->frozen;
    }
    if (self->recorder) {
        replay(self, step);
    } else {
        call_ops(&step);
    }
}

static void calibrate(void *state, ablate_trial *trial, const ablate_batch *batch, int64_t index,
                      int64_t batches) {
    (void)trial;
    (void)batches;
    const ladder *self = state;
    network_infer(&self->net, NULL, batch, 1 / (float)(index + 1));
}

static void predict(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch) {
    (void)trial;
    const ladder *self = state;
    network_infer(&self->net, logits.data, batch, 0);
}

static const ablate_model hooks = {
    .groups = groups,
    .needs_inputs = true,
    .data_kinds = 1U << ABLATE_DATA_VECTORS,
    .needs_unlabelled = true,
    .setup = setup,
    .init = init,
    .refresh = refresh,
    .backpropagate = backpropagate,
    .calibrate = calibrate,
    .predict = predict,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks),
    .name = "ladder",
    .summary = "A Ladder network, which also learns from unlabelled vectors",
    .options = options,
    .state_size = sizeof(ladder),
    .destroy = destroy,
};
