/* From what a plugin asks for to a node: defaults, limits, and the shape. */
#include "net/builder.h"

#include "base/memory.h"

enum { MAX_LAYERS = 100000, MAX_SIDE = 4096 };

static const struct {
    const char *name;
    int32_t input_count;
    bool mixes_positions; /* otherwise than causally */
} ops[] = {
    [ABLATE_OP_INPUT] = {"input", 0},
    [ABLATE_OP_PARAM] = {"param", 0},
    [ABLATE_OP_CONV] = {"conv", 1, true},
    [ABLATE_OP_LINEAR] = {"linear", 1},
    [ABLATE_OP_EMBEDDING] = {"embedding", 1},
    [ABLATE_OP_BATCH_NORM] = {"batch_norm", 1, true},
    [ABLATE_OP_GROUP_NORM] = {"group_norm", 1, true},
    [ABLATE_OP_LAYER_NORM] = {"layer_norm", 1},
    [ABLATE_OP_RMS_NORM] = {"rms_norm", 1},
    [ABLATE_OP_ACTIVATION] = {"activation", 1},
    [ABLATE_OP_ADD] = {"add", 2},
    [ABLATE_OP_MULTIPLY] = {"multiply", 2},
    [ABLATE_OP_SCALE] = {"scale", 1},
    [ABLATE_OP_DROPOUT] = {"dropout", 1},
    [ABLATE_OP_MAX_POOL] = {"max_pool", 1, true},
    [ABLATE_OP_MEAN_POOL] = {"mean_pool", 1, true},
    [ABLATE_OP_FLATTEN] = {"flatten", 1, true},
    [ABLATE_OP_ROPE] = {"rope", 1},
    [ABLATE_OP_ATTENTION] = {"attention", 3},
    [ABLATE_OP_CROSS_ENTROPY] = {"cross_entropy", 1},
    [ABLATE_OP_CUSTOM] = {"custom", 1},
};

static const char *const activations[] = {ABLATE_ACTIVATION_NAMES};

const char *layer_kind(const ablate_node *node) {
    return node->op == ABLATE_OP_ACTIVATION && node->activation < COUNT_OF(activations)
               ? activations[node->activation]
               : ops[node->op].name;
}

static double given_or(double given, double usual) {
    if (given == NET_ZERO) {
        return 0;
    }
    return given == 0 ? usual : given;
}

static int32_t count_or(int32_t given, int32_t usual) {
    return given ? given : usual;
}

/* The node gets only the fields that its op names. */
static void fill_fields(ablate_node *node, const ablate_layer *spec) {
    switch (spec->op) {
    case ABLATE_OP_CONV:
        node->side = count_or(spec->side, 3);
        node->stride = count_or(spec->stride, 1);
        node->padding = (int32_t)given_or(spec->padding, node->side % 2 * (node->side - 1) / 2.0);
        node->groups = count_or(spec->groups, 1);
        node->fp8 = spec->fp8;
        break;
    case ABLATE_OP_LINEAR:
        node->precision = spec->precision;
        break;
    case ABLATE_OP_BATCH_NORM:
        node->epsilon = (float)given_or(spec->epsilon, 1e-5);
        node->keep = (float)given_or(spec->keep, 0.9);
        break;
    case ABLATE_OP_GROUP_NORM:
    case ABLATE_OP_LAYER_NORM:
    case ABLATE_OP_RMS_NORM:
        node->epsilon = (float)given_or(spec->epsilon, 1e-5);
        node->groups = count_or(spec->groups, 1);
        break;
    case ABLATE_OP_ACTIVATION:
        node->activation = spec->activation;
        break;
    case ABLATE_OP_SCALE:
        node->factor = (float)spec->factor;
        node->offset = (float)spec->offset;
        break;
    case ABLATE_OP_DROPOUT:
        node->rate = (float)spec->rate;
        node->per_example = spec->per_example;
        break;
    case ABLATE_OP_MAX_POOL:
    case ABLATE_OP_MEAN_POOL:
        node->side = spec->side;
        node->stride = count_or(spec->stride, spec->side);
        node->padding = (int32_t)given_or(spec->padding, 0);
        break;
    case ABLATE_OP_ROPE:
        node->base = spec->base ? spec->base : 10000;
        node->groups = count_or(spec->groups, 1);
        break;
    case ABLATE_OP_ATTENTION:
        node->groups = count_or(spec->groups, 1);
        break;
    case ABLATE_OP_CUSTOM:
        node->input_count = count_or(spec->custom.input_count, spec->z ? 3 : 1 + (spec->y != 0));
        break;
    default:
        break;
    }
}

static bool is_given(const ablate_param_spec *spec) {
    return spec->name || spec->group || spec->init.kind || spec->untrained;
}

/* A field that the layer would ignore is most likely a mistake. Returns its name, or NULL. */
static const char *ignored_field(const ablate_layer *spec, const ablate_node *node) {
    const ablate_op op = spec->op;
    const bool maps = op == ABLATE_OP_CONV || op == ABLATE_OP_LINEAR;
    const bool is_source = op == ABLATE_OP_INPUT || op == ABLATE_OP_PARAM;
    const bool has_out = maps || is_source || op == ABLATE_OP_EMBEDDING;
    const bool has_weights = has_out || (is_norm(op) && !spec->no_gain);
    const struct {
        const char *name;
        bool is_given, is_used;
    } fields[] = {
        {"y", spec->y, node->input_count > 1},
        {"z", spec->z, node->input_count > 2},
        {"out", spec->out, has_out},
        {"height", spec->height, is_source},
        {"width", spec->width, is_source},
        {"side", spec->side, node->side},
        {"stride", spec->stride, node->side},
        {"padding", spec->padding, node->side},
        {"groups", spec->groups, node->groups},
        {"weights", is_given(&spec->weights), has_weights},
        {"biases", is_given(&spec->biases), has_bias(spec)},
        {"bias", spec->bias, maps},
        {"no_gain", spec->no_gain, is_norm(op)},
        {"no_bias", spec->no_bias, !spec->bias},
        {"is_head", spec->is_head, maps},
        {"fp8", spec->fp8, node->fp8},
        {"per_example", spec->per_example, node->per_example},
        {"activation", spec->activation, node->activation},
        {"precision", spec->precision, node->precision},
        {"epsilon", spec->epsilon != 0, is_norm(op)},
        {"keep", spec->keep != 0, op == ABLATE_OP_BATCH_NORM},
        {"base", spec->base != 0, op == ABLATE_OP_ROPE},
        {"factor", spec->factor != 0, op == ABLATE_OP_SCALE},
        {"offset", spec->offset != 0, op == ABLATE_OP_SCALE},
        {"rate", spec->rate != 0, op == ABLATE_OP_DROPOUT},
        {"custom", spec->custom.forward != NULL, op == ABLATE_OP_CUSTOM},
    };
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        if (fields[i].is_given && !fields[i].is_used) {
            return fields[i].name;
        }
    }
    return NULL;
}

static const char *flaw_of_custom(const ablate_layer *spec, const ablate_node *node) {
    const bool is_whole = spec->custom.forward && spec->custom.backward && node->input_count >= 1 &&
                          node->input_count <= ABLATE_MAX_INPUTS;
    return spec->op == ABLATE_OP_CUSTOM && !is_whole
               ? "a custom layer needs forward, backward, and 1 to 3 inputs"
               : NULL;
}

static const char *flaw_of_numbers(const ablate_node *node) {
    const int32_t most_padding = node->op == ABLATE_OP_CONV ? node->side - 1 : node->side / 2;
    if (node->side < 0 || node->side > MAX_SIDE || node->stride < 0 || node->groups < 0 ||
        node->groups > INT32_MAX / 2) {
        return "its side, stride or groups are negative or too large";
    }
    if (node->padding < 0 || node->padding > most_padding) {
        return "its padding must be below a convolution's side, and at most half a pool's";
    }
    if (node->fp8 && (node->side != 3 || node->stride * node->groups != 1 || node->padding != 1)) {
        return "only a 3x3 convolution of stride, padding and groups 1 can have fp8";
    }
    if (node->activation >= COUNT_OF(activations) || node->precision > ABLATE_BF16) {
        return "its activation or precision is unknown";
    }
    if (!(node->rate >= 0 && node->rate < 1 && node->keep >= 0 && node->keep <= 1)) {
        return "its rate must be from 0 to below 1, and keep from 0 to 1";
    }
    const bool sound =
        node->epsilon >= 0 && node->base >= 0 && isfinite(node->factor) && isfinite(node->offset);
    return sound ? NULL : "its epsilon or base is negative, or a number is not finite";
}

static const char *flaw_of_inputs(const network *built, const ablate_node *node) {
    const bool on_tokens = built->kind == ABLATE_DATA_TOKENS;
    const bool is_binary = node->op == ABLATE_OP_ADD || node->op == ABLATE_OP_MULTIPLY;
    if (on_tokens && ops[node->op].mixes_positions) {
        return "on tokens it would let each position see later ones, which are its targets";
    }
    for (int32_t k = 0; k < node->input_count; k++) {
        if ((on_tokens && node->inputs[k] == 0) != (node->op == ABLATE_OP_EMBEDDING)) {
            return "an embedding takes the tokens themselves, and nothing else does";
        }
        if (built->layers[node->inputs[k]]->node.is_shared && node->op != ABLATE_OP_SCALE &&
            !(k > 0 && (is_binary || node->op == ABLATE_OP_CUSTOM))) {
            return "a NET_PARAM can only be scaled, or be a later input of an add, a multiply or "
                   "a custom layer";
        }
    }
    return NULL;
}

static void check_logits(builder *self, const network_layer *loss) {
    const ablate_data_shape *data = self->shown.data;
    const ablate_shape got = loss->shape;
    const int32_t positions = data->kind == ABLATE_DATA_TOKENS ? data->context : 1;
    if (got.height != 1 || got.width != positions || got.channels != data->classes) {
        builder_fail(self, self->built->layers[loss->node.inputs[0]]->node.name,
                     "it gives logits of %d x %d x %d, but the data need 1 x %d x %d", got.height,
                     got.width, got.channels, positions, data->classes);
    }
}

static void shape_layer(builder *self, network_layer *layer, const ablate_layer *spec) {
    const ablate_node *node = &layer->node;
    ablate_shape inputs[ABLATE_MAX_INPUTS] = {{.channels = 1}};
    for (int32_t k = 0; k < node->input_count; k++) {
        inputs[k] = self->built->layers[node->inputs[k]]->shape;
    }
    const int32_t usual_out = spec->is_head ? self->shown.data->classes : inputs[0].channels;
    layer->shape = (ablate_shape){count_or(spec->height, 1), count_or(spec->width, 1),
                                  count_or(spec->out, usual_out)};
    ablate_error error;
    if (shape_infer(&layer->shape, layer, inputs, &error) != ABLATE_OK) {
        builder_fail(self, node->name, "%s", error.message);
    } else if (node->op == ABLATE_OP_CROSS_ENTROPY) {
        check_logits(self, layer);
    }
}

static void connect(builder *self, ablate_node *node, const ablate_layer *spec) {
    const ablate_value inputs[ABLATE_MAX_INPUTS] = {spec->x, spec->y, spec->z};
    for (int32_t k = 0; k < node->input_count && k < ABLATE_MAX_INPUTS; k++) {
        node->inputs[k] = builder_knows(self, inputs[k]) ? inputs[k] : 0;
    }
    node->is_shared =
        node->op == ABLATE_OP_PARAM ||
        (node->op == ABLATE_OP_SCALE && self->built->layers[node->inputs[0]]->node.is_shared);
}

ablate_value builder_add_layer(builder *self, const ablate_layer *spec) {
    network *built = self->built;
    if (built->layer_count == MAX_LAYERS) {
        builder_fail(self, NULL, "the network has more than %d layers", MAX_LAYERS);
    }
    if (self->status != ABLATE_OK) {
        return 0;
    }
    network_layer *layer = memory_new(1, sizeof *layer);
    ablate_node *node = &layer->node;
    *node = (ablate_node){.op = spec->op, .input_count = ops[spec->op].input_count};
    fill_fields(node, spec);
    connect(self, node, spec);
    node->name =
        builder_name(self, self->layer_names, spec->name ? spec->name : layer_kind(node), NULL);
    if (spec->op == ABLATE_OP_CUSTOM) {
        layer->custom = (ablate_custom_layer){self->authors[self->active].state, NULL,
                                              spec->custom.forward, spec->custom.backward};
        layer->custom_shape = spec->custom.shape;
        node->custom = &layer->custom;
    }
    *ARRAY_PUSH(built->layers, built->layer_count) = layer;

    const char *flaw = flaw_of_custom(spec, node);
    flaw = flaw ? flaw : flaw_of_numbers(node);
    flaw = flaw ? flaw : flaw_of_inputs(built, node);
    const char *ignored = ignored_field(spec, node);
    if (ignored) {
        builder_fail(self, node->name,
                     "it would ignore the field '%s', given its kind and its "
                     "other fields",
                     ignored);
    } else if (flaw) {
        builder_fail(self, node->name, "%s", flaw);
    } else {
        shape_layer(self, layer, spec);
    }
    if (self->status == ABLATE_OK) {
        builder_add_params(self, layer, spec);
    }
    return self->status == ABLATE_OK ? built->layer_count - 1 : 0;
}
