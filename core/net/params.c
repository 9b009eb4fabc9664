/* A layer's parameters: their names, roles, groups and first values. */
#include "net/builder.h"

#include "base/memory.h"

#include <string.h>

/* The group that the model names for the role, or else for a like one. */
static const char *group_of_role(const ablate_net_options *named, ablate_role role) {
    const char *const filters = named->filters ? named->filters : named->matrices;
    const char *const matrices = named->matrices ? named->matrices : named->filters;
    switch (role) {
    case ABLATE_ROLE_FILTERS:
    case ABLATE_ROLE_STEM:
        return filters;
    case ABLATE_ROLE_HEAD:
        return named->head ? named->head : matrices;
    case ABLATE_ROLE_EMBEDDING:
        return named->embedding ? named->embedding : matrices;
    case ABLATE_ROLE_GAIN:
        return named->gains ? named->gains : named->biases;
    case ABLATE_ROLE_BIAS:
        return named->biases ? named->biases : named->gains;
    default:
        return matrices;
    }
}

static const char *find_group(builder *self, const network_layer *layer, const char *name) {
    const char *const *group = self->authors[0].model->groups;
    while (name && *group && !string_equal(*group, name)) {
        group++;
    }
    if (!*group) {
        builder_fail(self, layer->node.name, "'%s' is not among the model's groups", name);
    }
    return *group;
}

/* `usual` has the part's name, and all else that the plugin's `spec` does not give. */
static network_param *add_param(builder *self, const network_layer *layer, const char *layer_name,
                                const ablate_param_spec *spec, network_param usual) {
    network_param *param = memory_new(1, sizeof *param);
    *param = usual;
    param->name =
        builder_name(self, self->param_names, layer_name, spec->name ? spec->name : usual.name);
    if (!spec->untrained) {
        param->group = find_group(
            self, layer, spec->group ? spec->group : group_of_role(&self->options, usual.role));
    }
    if (spec->init.kind != ABLATE_INIT_USUAL) {
        param->init = spec->init;
    }
    if (param->init.kind > ABLATE_INIT_RESCALED || !isfinite(param->init.amount)) {
        builder_fail(self, layer->node.name, "the init of %s is unknown or not finite",
                     param->name);
    }
    *ARRAY_PUSH(self->built->params, self->built->param_count) = param;
    return param;
}

static ablate_init by_fan_in(ablate_tensor weights) {
    return NET_INIT(UNIFORM, sqrt((double)weights.shape[0] / (double)ablate_tensor_count(weights)));
}

/* Without a name if the layer has none. */
static network_param usual_weights(const builder *self, const network_layer *layer,
                                   const ablate_layer *spec) {
    const ablate_node *node = &layer->node;
    const ablate_shape out = layer->shape;
    const int32_t in = self->built->layers[node->inputs[0]]->shape.channels;
    network_param usual = {"gain", ABLATE_ROLE_GAIN, NULL, ABLATE_SHAPE(out.channels),
                           NET_INIT(CONSTANT, 1)};
    if (node->op == ABLATE_OP_CONV) {
        usual.name = "filters";
        usual.role = node->inputs[0] == 0 ? ABLATE_ROLE_STEM : ABLATE_ROLE_FILTERS;
        usual.shape = ABLATE_SHAPE(out.channels, node->side, node->side, in / node->groups);
        usual.init = by_fan_in(usual.shape);
    } else if (node->op == ABLATE_OP_LINEAR) {
        usual.name = "weights";
        usual.role = spec->is_head ? ABLATE_ROLE_HEAD : ABLATE_ROLE_MATRIX;
        usual.shape = ABLATE_SHAPE(out.channels, in);
        usual.init = by_fan_in(usual.shape);
    } else if (node->op == ABLATE_OP_EMBEDDING) {
        usual = (network_param){"embedding", ABLATE_ROLE_EMBEDDING, NULL,
                                ABLATE_SHAPE(self->shown.data->classes, out.channels),
                                NET_INIT(NORMAL, 1)};
    } else if (node->op == ABLATE_OP_PARAM && out.height * out.width > 1) {
        usual.shape = ABLATE_SHAPE(out.height, out.width, out.channels);
    } else if (node->op != ABLATE_OP_PARAM && (!is_norm(node->op) || spec->no_gain)) {
        usual.name = NULL;
    }
    return usual;
}

static network_param *tie(builder *self, const network_layer *layer, ablate_value owner,
                          const network_param *usual) {
    network_param *param =
        builder_knows(self, owner) ? self->built->layers[owner]->params[LAYER_WEIGHTS] : NULL;
    if (!param || !usual->name || memcmp(&param->shape, &usual->shape, sizeof param->shape) != 0) {
        builder_fail(self, layer->node.name, "the layer that it is tied to has no such weights");
    }
    return param;
}

void builder_add_params(builder *self, network_layer *layer, const ablate_layer *spec) {
    const ablate_op op = layer->node.op;
    const network_param weights = usual_weights(self, layer, spec);
    if (spec->tied) {
        layer->params[LAYER_WEIGHTS] = tie(self, layer, spec->tied, &weights);
    } else if (weights.name) {
        layer->params[LAYER_WEIGHTS] = add_param(self, layer, spec->name, &spec->weights, weights);
    }

    const ablate_init zero = NET_INIT(CONSTANT, 0);
    if (has_bias(spec)) {
        const network_param bias = {"bias", ABLATE_ROLE_BIAS, NULL,
                                    ABLATE_SHAPE(layer->shape.channels),
                                    spec->bias ? weights.init : zero};
        layer->params[LAYER_BIAS] = add_param(self, layer, spec->name, &spec->biases, bias);
    }
    if (op == ABLATE_OP_BATCH_NORM) {
        const network_param running = {"running", ABLATE_ROLE_STATISTIC, NULL,
                                       ABLATE_SHAPE(2, layer->shape.channels), zero};
        layer->params[LAYER_RUNNING] =
            add_param(self, layer, spec->name, &(ablate_param_spec){.untrained = true}, running);
    }
}

void network_bind(network *self, ablate_trial *trial) {
    for (int32_t i = 0; i < self->layer_count; i++) {
        network_layer *layer = self->layers[i];
        const ablate_param **fields[LAYER_PARAMS] = {&layer->node.weights, &layer->node.bias,
                                                     &layer->node.running};
        for (int k = 0; k < LAYER_PARAMS; k++) {
            *fields[k] = layer->params[k] ? layer->params[k]->bound : NULL;
        }
        layer->custom.trial = trial;
    }
}

/* The bound at which the very values that this key gives have a sample deviation of 1. */
static double unit_bound(ablate_key key, int64_t count) {
    double sum = 0;
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = 2.0 * ablate_random_uniform(key, (uint64_t)i) - 1;
        sum += value;
        squares += value * value;
    }
    return count > 1 ? sqrt((double)(count - 1) / (squares - sum * sum / (double)count)) : sqrt(3);
}

static void draw(const ablate_trial *trial, ablate_tensor values, const network_param *param) {
    const ablate_key key = ablate_random_key(trial->seed, param->name);
    double amount = param->init.amount;
    if (param->init.kind == ABLATE_INIT_RESCALED) {
        amount *= unit_bound(key, ablate_tensor_count(values));
    }
    if (param->init.kind == ABLATE_INIT_CONSTANT) {
        ABLATE_COMBINE(trial, values, {amount});
    } else if (param->init.kind == ABLATE_INIT_NORMAL) {
        trial->ops->fill_normal(trial->device, values, key, (float)amount);
    } else {
        trial->ops->fill_uniform(trial->device, values, key, (float)-amount, (float)amount);
    }
    if (param->role == ABLATE_ROLE_STATISTIC) {
        ABLATE_COMBINE(trial, ablate_tensor_at(values, 1), {1}); /* the variances */
    }
}

void network_draw(const network *self, const ablate_trial *trial) {
    for (int32_t i = 0; i < self->param_count; i++) {
        for (int32_t replica = 0; replica < trial->replicas; replica++) {
            draw(trial, ablate_tensor_at(self->params[i]->bound->value, replica), self->params[i]);
        }
    }
}
