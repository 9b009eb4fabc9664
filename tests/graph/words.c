#include "graph/words.h"

#include "base/memory.h"

#include <string.h>

enum { STACK_SIZE = 64 };

static int32_t field(const char *word, char letter, int32_t otherwise) {
    for (const char *at = strchr(word, ':'); at; at = strchr(at + 1, ',')) {
        if (at[1] == letter) {
            return at[2] && at[2] != ',' ? (int32_t)strtol(at + 2, NULL, 10) : 1;
        }
    }
    return otherwise;
}

static bool is_word(const char *word, const char *name) {
    const char *rest = string_after(word, name);
    return rest && (!*rest || *rest == ':');
}

/* x y, as a plugin would compute it. */
static void custom_forward(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    (void)state;
    trial->ops->map(trial->device, call->output, ABLATE_MULTIPLY, call->inputs[0], call->inputs[1],
                    0);
}

static void custom_backward(void *state, ablate_trial *trial, const ablate_custom_call *call) {
    (void)state;
    const ablate_tensor_ops *ops = trial->ops;
    const ablate_tensor grad = call->output_grad;
    ops->map(trial->device, call->input_grads[0], ABLATE_MULTIPLY, grad, call->inputs[1], 0);
    ops->map(trial->device, grad, ABLATE_MULTIPLY, grad, call->inputs[0], 0);
    ops->sum(trial->device, call->input_grads[1], grad); /* y is like x, or a single number */
}

static const struct {
    const char *name;
    int inputs;
    ablate_layer layer;
} vocabulary[] = {
    {"param", 0, {ABLATE_OP_PARAM}},
    {"conv", 1, {ABLATE_OP_CONV}},
    {"linear", 1, {ABLATE_OP_LINEAR}},
    {"head", 1, {ABLATE_OP_LINEAR, .is_head = true}},
    {"embed", 1, {ABLATE_OP_EMBEDDING}},
    {"bn", 1, {ABLATE_OP_BATCH_NORM}},
    {"gn", 1, {ABLATE_OP_GROUP_NORM}},
    {"ln", 1, {ABLATE_OP_LAYER_NORM}},
    {"rms", 1, {ABLATE_OP_RMS_NORM}},
    {"gelu", 1, {ABLATE_OP_ACTIVATION, .activation = ABLATE_GELU}},
    {"silu", 1, {ABLATE_OP_ACTIVATION, .activation = ABLATE_SILU}},
    {"relu", 1, {ABLATE_OP_ACTIVATION, .activation = ABLATE_RELU}},
    {"relu2", 1, {ABLATE_OP_ACTIVATION, .activation = ABLATE_RELU2}},
    {"sigmoid", 1, {ABLATE_OP_ACTIVATION, .activation = ABLATE_SIGMOID}},
    {"tanh", 1, {ABLATE_OP_ACTIVATION, .activation = ABLATE_TANH}},
    {"add", 2, {ABLATE_OP_ADD}},
    {"mul", 2, {ABLATE_OP_MULTIPLY}},
    {"scale", 1, {ABLATE_OP_SCALE, .factor = 0.75}},
    {"affine", 1, {ABLATE_OP_SCALE, .factor = -1.25, .offset = 0.5}},
    {"drop", 1, {ABLATE_OP_DROPOUT, .rate = 0.3}},
    {"max", 1, {ABLATE_OP_MAX_POOL}},
    {"mean", 1, {ABLATE_OP_MEAN_POOL}},
    {"flat", 1, {ABLATE_OP_FLATTEN}},
    {"rope", 1, {ABLATE_OP_ROPE}},
    {"attn", 3, {ABLATE_OP_ATTENTION}},
    {"custom", 2, {ABLATE_OP_CUSTOM, .custom = {2, custom_forward, custom_backward}}},
};

static ablate_value add_layer(ablate_net *net, ablate_layer layer, const char *word) {
    layer.out = field(word, 'o', 0);
    layer.side = field(word, 'k', 0);
    layer.stride = field(word, 's', 0);
    layer.padding = field(word, 'p', 0);
    layer.groups = field(word, 'g', 0);
    layer.bias = field(word, 'b', 0);
    layer.no_gain = field(word, 'G', 0);
    layer.no_bias = field(word, 'B', 0);
    layer.fp8 = field(word, 'f', 0);
    layer.weights.untrained = field(word, 'u', 0);
    layer.per_example = field(word, 'e', 0);
    layer.precision = (ablate_precision)field(word, 'q', 0);
    layer.tied = field(word, 't', 0);
    layer.height = field(word, 'h', 0);
    layer.width = field(word, 'w', 0);
    return net_layer(net, layer);
}

/* Returns the new top of the stack. */
static int apply(ablate_net *net, ablate_value *stack, int top, const char *word) {
    if (is_word(word, "dup") || (is_word(word, "over") && top > 0)) {
        stack[top + 1] = stack[top - is_word(word, "over")];
        return top + 1;
    }
    if (is_word(word, "swap") && top > 0) {
        const ablate_value upper = stack[top];
        stack[top] = stack[top - 1];
        stack[top - 1] = upper;
        return top;
    }
    for (size_t i = 0; i < COUNT_OF(vocabulary); i++) {
        const int first = top + 1 - vocabulary[i].inputs;
        if (is_word(word, vocabulary[i].name) && first >= 0) {
            ablate_layer layer = vocabulary[i].layer;
            layer.x = stack[first];
            layer.y = vocabulary[i].inputs > 1 ? stack[first + 1] : 0;
            layer.z = vocabulary[i].inputs > 2 ? stack[first + 2] : 0;
            stack[first] = add_layer(net, layer, word);
            return first;
        }
    }
    net_fail(net, "a word is unknown, or lacks its inputs");
    return top;
}

/* Each layer's scope is its word's place in the line. */
static ablate_value describe(void *state, ablate_net *net, ablate_value input) {
    const strings *words = state;
    NET_OPTIONS(net, .microbatch = field(words->items[0], 'm', 0),
                .workers_in_turn = field(words->items[0], 't', 0));
    ablate_value stack[STACK_SIZE + 1 + ABLATE_MAX_INPUTS] = {input};
    int top = 0;
    for (size_t i = 1; i < words->count && top < STACK_SIZE; i++) {
        net_enter(net, "%zu", i);
        top = apply(net, stack, top, words->items[i]);
        net_leave(net);
    }
    return stack[top];
}

static ablate_status add_plugin(test_network *self, size_t index, const registry *plugins,
                                const json_t *config, const char *name, ablate_error *error) {
    const plugin *found = NULL;
    char *prefix = index ? string_printf("trick.%s.", name) : string_copy("model.");
    ablate_status status = registry_require(
        &found, plugins, index ? ABLATE_KIND_TRICK : ABLATE_KIND_MODEL, name, error);
    if (status == ABLATE_OK) {
        status = plugin_instantiate(&self->instances[index], found, config, prefix, error);
    }
    free(prefix);
    return status;
}

static ablate_status build_model(test_network *self, const registry *plugins, ablate_error *error) {
    json_t *config = json_object();
    strings names = {0};
    for (size_t i = 1; i < self->words.count; i++) {
        char *word = self->words.items[i];
        char *value = word + strcspn(word, "=");
        json_t *parsed = *value ? json_loads(value + 1, JSON_DECODE_ANY, NULL) : json_true();
        *value = '\0';
        (void)json_object_set_new(config, word, parsed);
        const char *trick = string_after(word, "trick.");
        if (trick) {
            strings_adopt(&names, string_slice(trick, strcspn(trick, ".")));
        } else if (i == 1) {
            strings_add(&names, json_is_string(parsed) ? json_string_value(parsed) : "");
        }
    }
    network_author authors[MAX_AUTHORS];
    ablate_status status = ABLATE_OK;
    size_t count = 0;
    for (; count < names.count && count < MAX_AUTHORS && status == ABLATE_OK; count++) {
        status = add_plugin(self, count, plugins, config, names.items[count], error);
        if (status == ABLATE_OK) {
            authors[count] = network_author_of(&self->instances[count]);
        }
    }
    strings_free(&names);
    json_decref(config);
    return status ? status : network_build(&self->built, authors, count, &self->data, error);
}

ablate_status test_network_read(test_network *self, const char *line, const registry *plugins,
                                ablate_error *error) {
    *self = (test_network){.words = string_split(line, " ")};
    if (self->words.count < 2) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "a case needs data and layers");
    }
    const char *data = self->words.items[0];
    ablate_data_kind kind = is_word(data, "tokens") ? ABLATE_DATA_TOKENS : ABLATE_DATA_IMAGES;
    kind = is_word(data, "vectors") ? ABLATE_DATA_VECTORS : kind;
    const int32_t height = field(data, 'h', 1);
    self->data = (ablate_data_shape){.kind = kind,
                                     .classes = field(data, 'l', 10),
                                     .height = height,
                                     .width = field(data, 'w', height),
                                     .channels = field(data, 'c', 3),
                                     .features = field(data, 'c', 3),
                                     .context = field(data, 'w', 1)};
    self->replicas = field(data, 'r', 1);
    self->examples = field(data, 'n', 1) * self->replicas;
    self->loss_factor = pow(10, field(data, 'x', 0));
    if (string_after(self->words.items[1], "model.name=")) {
        return build_model(self, plugins, error);
    }
    static const char *const groups[] = {"all", NULL};
    static const ablate_model model = {.groups = groups, .describe = describe};
    const network_author author = {"words", &self->words, &model};
    return network_build(&self->built, &author, 1, &self->data, error);
}

void test_network_free(test_network *self) {
    network_free(&self->built);
    for (size_t i = 0; i < MAX_AUTHORS; i++) {
        plugin_instance_destroy(&self->instances[i]);
    }
    strings_free(&self->words);
}
