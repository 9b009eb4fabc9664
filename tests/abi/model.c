/* A model: one linear map from the pixels to the classes. There is no automatic differentiation,
 * so a model writes its own backward pass, with the ops of <ablate/ops/tensor.h>. */
#include <ablate/model.h>

typedef struct model {
    double scale;                     /* the host fills in the options */
    const ablate_param *weights;      /* [replica][classes][pixels] */
    ablate_tensor logits, logit_grad; /* [batch_size][classes] */
} model;

static const ablate_option options[] = {
    {ABLATE_OPTION(model, scale, REAL), .preset = "0.01", .min = 0, .max = 100,
     .help = "The deviation of the first weights"},
    {0},
};

/* Each needs an [optimizer.NAME] section. */
static const char *const groups[] = {"weights", NULL};

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    model *self = state;
    const ablate_data_shape *data = trial->data;
    const int64_t pixels = (int64_t)data->height * data->width * data->channels;
    self->weights = trial->host->param(trial, "weights", ABLATE_ROLE_HEAD, "weights",
                                       ABLATE_SHAPE(data->classes, pixels));
    self->logits =
        trial->host->scratch(trial, "logits", ABLATE_SHAPE(trial->batch_size, data->classes));
    self->logit_grad = trial->host->scratch(trial, "logit_grad", self->logits);
    return ablate_need_images(trial, error);
}

static void init(void *state, ablate_trial *trial) {
    const model *self = state;
    trial->ops->fill_normal(trial->device, self->weights->value,
                            ablate_random_key(trial->seed, "starter"), (float)self->scale);
}

/* [count][pixels]. The last batch of an evaluation may be smaller than the others. */
static ablate_tensor flat_inputs(const ablate_batch *batch) {
    const int64_t pixels = ablate_tensor_count(batch->inputs) / batch->count;
    return ablate_tensor_reshape(batch->inputs, ABLATE_SHAPE(batch->count, pixels));
}

static void predict(void *state, ablate_trial *trial, ablate_tensor logits,
                    const ablate_batch *batch) {
    const model *self = state;
    trial->ops->matmul(trial->device, logits, flat_inputs(batch),
                       ablate_tensor_at(self->weights->value, 0), ABLATE_TRANSPOSE_B, 1, 0,
                       ABLATE_FP32);
}

static void backpropagate(void *state, ablate_trial *trial, ablate_tensor losses,
                          const ablate_batch *batch) {
    const model *self = state;
    if (batch->images.height != trial->data->height) {
        trial->host->fail(trial, "it needs the images at their full size");
        return;
    }
    predict(state, trial, self->logits, batch);
    trial->ops->cross_entropy(trial->device, losses, self->logit_grad, self->logits, batch->targets,
                              1 / (float)batch->count);
    trial->ops->matmul(trial->device, ablate_tensor_at(self->weights->grad, 0), self->logit_grad,
                       flat_inputs(batch), ABLATE_TRANSPOSE_A, 1, 0, ABLATE_FP32);
}

static const ablate_model hooks = {
    .groups = groups,
    .needs_inputs = true,
    .setup = setup,
    .init = init,
    .backpropagate = backpropagate,
    .predict = predict,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_MODEL(hooks), .name = "starter",           .summary = "A linear classifier",
    .options = options,  .state_size = sizeof(model),
};
