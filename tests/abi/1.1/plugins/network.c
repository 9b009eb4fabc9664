#include "network.h"

/* Names what belongs to one level. */
typedef struct builder {
    ablate_trial *trial;
    int depth;
    char name[48];
} builder;

static const char *named(builder *at, const char *part) {
    (void)snprintf(at->name, sizeof at->name, "level%d.%s", at->depth, part);
    return at->name;
}

static const ablate_param *param(builder *at, const char *part, ablate_role role, const char *group,
                                 ablate_tensor shape) {
    return at->trial->host->param(at->trial, named(at, part), role, group, shape);
}

static void *buffer(builder *at, const char *part, ablate_tensor shape) {
    return at->trial->host->scratch(at->trial, named(at, part), shape).data;
}

static void *sheet(builder *at, const char *part, int32_t units, int32_t streams) {
    return buffer(at, part,
                  ABLATE_SHAPE(ablate_ladder_padded(units), streams,
                               ablate_ladder_padded(at->trial->batch_size)));
}

static ablate_ladder_matrix matrix(builder *at, const char *part, int32_t outputs, int32_t inputs) {
    const ablate_tensor shape =
        ABLATE_SHAPE(2, ablate_ladder_padded(outputs), ablate_ladder_padded(inputs));
    return (ablate_ladder_matrix){outputs, inputs, .packed = buffer(at, part, shape)};
}

/* What every level has. */
static void declare_combinators(network *self, builder *at) {
    level_params *params = &self->params[at->depth];
    ablate_ladder_level *level = &self->levels[at->depth];
    const int32_t units = level->units;
    params->weights = param(at, "combinator.weights", ABLATE_ROLE_GAIN, "units",
                            ABLATE_SHAPE(units, ABLATE_LADDER_WEIGHTS));
    params->biases = param(at, "combinator.biases", ABLATE_ROLE_BIAS, "units",
                           ABLATE_SHAPE(units, ABLATE_LADDER_BIASES));
    level->moments =
        buffer(at, "moments", ABLATE_SHAPE(units, sizeof(ablate_ladder_moments) / sizeof(float)));
    level->noisy = sheet(at, "noisy", units, ABLATE_LADDER_STREAMS);
    level->signal = sheet(at, "signal", units, 1);
    level->signal_grad = sheet(at, "signal_grad", units, 1);
}

/* What every level above the inputs has. */
static void declare_layer(network *self, builder *at) {
    const int depth = at->depth;
    level_params *params = &self->params[depth];
    ablate_ladder_level *level = &self->levels[depth];
    const int32_t units = level->units;
    const int32_t below = self->levels[depth - 1].units;
    params->encoder =
        param(at, "encoder", depth == self->top ? ABLATE_ROLE_HEAD : ABLATE_ROLE_MATRIX, "matrices",
              ABLATE_SHAPE(units, below));
    params->decoder =
        param(at, "decoder", ABLATE_ROLE_MATRIX, "matrices", ABLATE_SHAPE(below, units));
    params->shift = param(at, "shift", ABLATE_ROLE_BIAS, "units", ABLATE_SHAPE(units));
    params->calibration =
        param(at, "calibration", ABLATE_ROLE_STATISTIC, NULL, ABLATE_SHAPE(units, 2));
    self->matrices[encoder_matrix(depth)] = matrix(at, "encoder.packed", units, below);
    self->matrices[decoder_matrix(depth)] = matrix(at, "decoder.packed", below, units);
    level->product_grad = sheet(at, "product_grad", units, ABLATE_LADDER_STREAMS);
    level->estimate = sheet(at, "estimate", units, 1);
    level->lateral_grad = sheet(at, "lateral_grad", units, 1);
}

/* Only the very next op reads these gradients, so all levels share a buffer, which stays cached. */
static void share_gradient_sheet(network *self, builder *at) {
    int32_t widest = 0;
    for (int depth = 1; depth <= self->top; depth++) {
        widest = self->levels[depth].units > widest ? self->levels[depth].units : widest;
    }
    float *shared = sheet(at, "gradient", widest, ABLATE_LADDER_STREAMS);
    for (int depth = 1; depth <= self->top; depth++) {
        self->levels[depth].hidden_grad = shared;
        self->levels[depth].estimate_grad = shared;
    }
}

void network_declare(network *self, ablate_trial *trial, const ablate_ints *widths) {
    self->top = (int)widths->count + 1;
    for (int depth = 0; depth <= self->top; depth++) {
        builder at = {trial, depth};
        ablate_ladder_level *level = &self->levels[depth];
        *level = (ablate_ladder_level){sizeof *level, depth, trial->data->features};
        if (depth > 0) {
            level->units =
                depth < self->top ? (int32_t)widths->values[depth - 1] : trial->data->classes;
            declare_layer(self, &at);
        }
        declare_combinators(self, &at);
        if (depth < self->top) {
            level->hidden = sheet(&at, "hidden", level->units, ABLATE_LADDER_STREAMS);
        } else {
            self->params[depth].gain =
                param(&at, "gain", ABLATE_ROLE_GAIN, "units", ABLATE_SHAPE(level->units));
        }
    }
    builder bottom = {trial};
    share_gradient_sheet(self, &bottom);
    self->training.key = buffer(&bottom, "key", ABLATE_SHAPE(sizeof(ablate_key) / sizeof(float)));
    self->training.clean = sheet(&bottom, "clean", trial->data->features, 1);
    self->training.residual = sheet(&bottom, "residual", trial->data->features, 1);
}

static void draw(const ablate_trial *trial, const ablate_param *weights, float deviation) {
    trial->ops->fill_normal(trial->device, weights->value,
                            ablate_random_key(trial->seed, weights->name), deviation);
}

void network_draw_weights(const network *self, const ablate_trial *trial) {
    for (int depth = 0; depth <= self->top; depth++) {
        const level_params *params = &self->params[depth];
        draw(trial, params->weights, 0.025F);
        if (depth > 0) {
            draw(trial, params->encoder, 1 / sqrtf((float)self->levels[depth - 1].units));
            draw(trial, params->decoder, 1 / sqrtf((float)self->levels[depth].units));
        }
    }
    ABLATE_COMBINE(trial, self->params[self->top].gain->value, {1});
}

static void bind_param(const float **value, float **grad, const ablate_param *source) {
    if (source) {
        *value = source->value.data;
        *grad = source->frozen ? NULL : source->grad.data;
    }
}

void network_bind(network *self) {
    for (int depth = 0; depth <= self->top; depth++) {
        const level_params *params = &self->params[depth];
        ablate_ladder_level *level = &self->levels[depth];
        bind_param(&level->shift, &level->shift_grad, params->shift);
        bind_param(&level->gain, &level->gain_grad, params->gain);
        bind_param(&level->weights, &level->weights_grad, params->weights);
        bind_param(&level->biases, &level->biases_grad, params->biases);
        if (depth > 0) {
            ablate_ladder_matrix *up = &self->matrices[encoder_matrix(depth)];
            ablate_ladder_matrix *down = &self->matrices[decoder_matrix(depth)];
            bind_param(&up->weights, &up->grad, params->encoder);
            bind_param(&down->weights, &down->grad, params->decoder);
            level->calibration = params->calibration->value.data;
        }
    }
}
