/* The shape of each layer's result, and which inputs a layer refuses. */
#include "net/builder.h"

#include "base/status.h"

#include "base/members.h"
#include "base/memory.h"

#define SHAPE_FORMAT "%d x %d x %d"
#define SHAPE_SIDES(shape) (shape).height, (shape).width, (shape).channels

static bool shape_equal(ablate_shape a, ablate_shape b) {
    return a.height == b.height && a.width == b.width && a.channels == b.channels;
}

static bool has_one_position(ablate_shape shape) {
    return shape.height == 1 && shape.width == 1;
}

static ablate_status slide(ablate_shape *shape, const ablate_node *node, ablate_shape x,
                           ablate_error *error) {
    const int32_t rest = node->side - 2 * node->padding;
    if (x.height < rest || x.width < rest) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "its window of side %d does not fit an input of %d x %d", node->side,
                           x.height, x.width);
    }
    shape->height = (x.height - rest) / node->stride + 1;
    shape->width = (x.width - rest) / node->stride + 1;
    return ABLATE_OK;
}

static ablate_status divide(int32_t channels, int32_t groups, ablate_error *error) {
    return channels % groups == 0
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "%d channels do not make %d equal groups",
                             channels, groups);
}

static ablate_status broadcast(ablate_shape x, ablate_shape y, ablate_error *error) {
    const bool positions_fit = has_one_position(y) || (x.height == y.height && x.width == y.width);
    if (positions_fit && (y.channels == 1 || y.channels == x.channels)) {
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "its inputs are " SHAPE_FORMAT " and " SHAPE_FORMAT
                       "; the second must be like the first, or have one position or channel",
                       SHAPE_SIDES(x), SHAPE_SIDES(y));
}

static ablate_status attend(const ablate_node *node, const ablate_shape *inputs,
                            ablate_error *error) {
    if (!shape_equal(inputs[0], inputs[1]) || !shape_equal(inputs[0], inputs[2])) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "its queries, keys and values differ: " SHAPE_FORMAT ", " SHAPE_FORMAT
                           " and " SHAPE_FORMAT,
                           SHAPE_SIDES(inputs[0]), SHAPE_SIDES(inputs[1]), SHAPE_SIDES(inputs[2]));
    }
    return divide(inputs[0].channels, node->groups, error);
}

static ablate_status apply_op(ablate_shape *shape, const network_layer *layer,
                              const ablate_shape *inputs, ablate_error *error) {
    const ablate_node *node = &layer->node;
    const ablate_shape x = inputs[0];
    const int32_t out = shape->channels;
    *shape = x;
    switch (node->op) {
    case ABLATE_OP_CONV:
        shape->channels = out;
        return divide(x.channels, node->groups, error) || divide(out, node->groups, error)
                   ? ABLATE_BAD_INPUT
                   : slide(shape, node, x, error);
    case ABLATE_OP_LINEAR:
    case ABLATE_OP_EMBEDDING:
        shape->channels = out;
        return ABLATE_OK;
    case ABLATE_OP_GROUP_NORM:
    case ABLATE_OP_LAYER_NORM:
    case ABLATE_OP_RMS_NORM:
        return divide(x.channels, node->groups, error);
    case ABLATE_OP_ADD:
    case ABLATE_OP_MULTIPLY:
        return broadcast(x, inputs[1], error);
    case ABLATE_OP_MAX_POOL:
    case ABLATE_OP_MEAN_POOL:
        shape->height = shape->width = 1;
        return node->side ? slide(shape, node, x, error) : ABLATE_OK;
    case ABLATE_OP_FLATTEN:
        *shape = (ablate_shape){1, 1, x.height * x.width * x.channels};
        return ABLATE_OK;
    case ABLATE_OP_ROPE:
        return x.channels % (2 * node->groups) == 0
                   ? ABLATE_OK
                   : ablate_fail(error, ABLATE_BAD_INPUT,
                                 "%d channels do not make %d heads of an even size", x.channels,
                                 node->groups);
    case ABLATE_OP_ATTENTION:
        return attend(node, inputs, error);
    case ABLATE_OP_CUSTOM:
        *shape = layer->custom_shape ? layer->custom_shape(layer->custom.state, inputs) : x;
        return ABLATE_OK;
    default:
        return ABLATE_OK;
    }
}

ablate_status shape_infer(ablate_shape *shape, const network_layer *layer,
                          const ablate_shape *inputs, ablate_error *error) {
    if (layer->node.input_count > 0 && apply_op(shape, layer, inputs, error) != ABLATE_OK) {
        return ABLATE_BAD_INPUT;
    }
    if (shape->height < 1 || shape->width < 1 || shape->channels < 1 ||
        (double)shape->height * shape->width * shape->channels > INT32_MAX) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "its result of " SHAPE_FORMAT " is empty or too large",
                           SHAPE_SIDES(*shape));
    }
    return ABLATE_OK;
}

/* A back end has compiled the network for the data set's size, so smaller images must leave the
 * channels, and what is broadcast, as they are. */
static ablate_status resize_layer(ablate_node_state *states, const network *self, int32_t index,
                                  ablate_error *error) {
    const network_layer *layer = self->layers[index];
    const ablate_node *node = &layer->node;
    ablate_shape inputs[ABLATE_MAX_INPUTS] = {0};
    for (int32_t k = 0; k < node->input_count; k++) {
        inputs[k] = states[node->inputs[k]].shape;
    }
    ablate_shape *shape = &states[index].shape;
    TRY(shape_infer(shape, layer, inputs, error));
    const bool is_binary = node->op == ABLATE_OP_ADD || node->op == ABLATE_OP_MULTIPLY;
    const bool newly_broadcast = is_binary && has_one_position(inputs[1]) &&
                                 !has_one_position(inputs[0]) &&
                                 !has_one_position(self->layers[node->inputs[1]]->shape);
    if (shape->channels != layer->shape.channels || shape->height > layer->shape.height ||
        shape->width > layer->shape.width || newly_broadcast) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "it needs the images at their full size");
    }
    return ABLATE_OK;
}

static ablate_status plan_shapes(ablate_node_state *states, const network *self, network_mode mode,
                                 ablate_error *error) {
    for (int32_t i = 0; i < self->layer_count; i++) {
        states[i] = (ablate_node_state){.shape = self->layers[i]->shape};
    }
    ablate_shape *input = &states[0].shape;
    if (!mode.height || (mode.height == input->height && mode.width == input->width)) {
        return ABLATE_OK;
    }
    input->height = mode.height;
    input->width = mode.width;
    for (int32_t i = 1; i < self->layer_count; i++) {
        ablate_error cause;
        if (resize_layer(states, self, i, &cause) != ABLATE_OK) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "the batch's images of %d x %d are too small for layer %s: %.600s",
                               mode.height, mode.width, self->layers[i]->node.name, cause.message);
        }
    }
    return ABLATE_OK;
}

const char *shrunk_sides_option(const plugin *trick) {
    return trick->entry.extension ? trick->entry.extension("shrunk_sides", 1) : NULL;
}

ablate_status network_check_sizes(const network *self, const plugin_instance *trick,
                                  ablate_error *error) {
    const char *option = shrunk_sides_option(trick->plugin);
    const ablate_shape full = self->layers[0]->shape;
    AUTO_FREE ablate_node_state *states = memory_new((size_t)self->layer_count, sizeof *states);
    FOR_EACH_ELEMENT (side, option ? json_object_get(trick->options, option) : NULL) {
        const double scale = fmin(1, json_number_value(side) / fmin(full.height, full.width));
        const network_mode mode = {(int32_t)lround(scale * full.height),
                                   (int32_t)lround(scale * full.width)};
        ablate_error cause;
        if (self->kind == ABLATE_DATA_IMAGES && plan_shapes(states, self, mode, &cause)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "trick.%s.%s: %.800s",
                               trick->plugin->entry.name, option, cause.message);
        }
    }
    return ABLATE_OK;
}

static bool trains(const ablate_param *param) {
    return param && param->group && !param->frozen;
}

ablate_status network_plan(ablate_node_state *states, const network *self, network_mode mode,
                           ablate_error *error) {
    TRY(plan_shapes(states, self, mode, error));
    /* Layers in and below which nothing changes any more run as in an evaluation. */
    for (int32_t i = 0; i < self->layer_count && mode.training; i++) {
        const ablate_node *node = &self->layers[i]->node;
        ablate_node_state *state = &states[i];
        state->needs_grad = trains(node->weights) || trains(node->bias);
        state->training = state->needs_grad || (node->running && !node->running->frozen);
        for (int32_t k = 0; k < node->input_count; k++) {
            state->needs_grad |= states[node->inputs[k]].needs_grad;
            state->training |= states[node->inputs[k]].training;
        }
        state->fp8 = mode.fp8 && node->fp8 && states[node->inputs[0]].training;
    }
    for (int32_t i = 0; i < self->layer_count && mode.training; i++) {
        const ablate_op op = self->layers[i]->node.op;
        states[i].training |= op == ABLATE_OP_DROPOUT || op == ABLATE_OP_CUSTOM;
    }
    return ABLATE_OK;
}

double layer_flops(const network *self, int32_t index) {
    const network_layer *layer = self->layers[index];
    const double positions = (double)layer->shape.height * layer->shape.width;
    switch (layer->node.op) {
    case ABLATE_OP_CONV:
    case ABLATE_OP_LINEAR:
        return 2 * positions * (double)ablate_tensor_count(layer->params[LAYER_WEIGHTS]->shape);
    case ABLATE_OP_ATTENTION: {
        const double keys = self->kind == ABLATE_DATA_TOKENS ? (positions + 1) / 2 : positions;
        return 4 * positions * keys * layer->shape.channels;
    }
    default:
        return 0;
    }
}
