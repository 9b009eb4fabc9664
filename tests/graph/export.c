/* A case and its results as JSON, for tests/pytorch/check_layers.py. */
#include "base/memory.h"
#include "graph/rig.h"

static json_t *list_floats(const float *values, int64_t count) {
    json_t *list = json_array();
    for (int64_t i = 0; i < count; i++) {
        (void)json_array_append_new(list, isfinite(values[i]) ? json_real(values[i]) : json_null());
    }
    return list;
}

static json_t *list_buffer(const rig *self, int buffer, int64_t count) {
    float *values = rig_fetch(self, self->buffers[buffer]);
    if (buffer == INPUTS && self->batch.tokens.data) {
        count += self->net->examples;
        uint16_t *tokens = memory_new((size_t)count, sizeof *tokens);
        ablate_download(&self->trial, tokens, self->batch.tokens);
        for (int64_t i = 0; i < count; i++) {
            values[i] = tokens[i];
        }
        free(tokens);
    }
    json_t *list = list_floats(values, count);
    free(values);
    return list;
}

static const char *name_of(const ablate_param *param) {
    return param ? param->name : NULL;
}

static json_t *export_layer(const rig *self, const network_layer *layer) {
    const ablate_node *node = &layer->node;
    const ablate_key step_key =
        ablate_random_bits(ablate_random_key(self->trial.seed, "network"), 0);
    return json_pack(
        "{s:s, s:[iii], s:[iii], s:i, s:i, s:i, s:i, s:b, s:f, s:f, s:f, s:f, s:f, s:f, s:I, s:s?, "
        "s:s?, s:s?}",
        "kind", layer_kind(node), "inputs", node->inputs[0], node->inputs[1], node->inputs[2],
        "shape", layer->shape.height, layer->shape.width, layer->shape.channels, "side", node->side,
        "stride", node->stride, "padding", node->padding, "groups", node->groups, "per_example",
        node->per_example, "epsilon", node->epsilon, "keep", node->keep, "factor", node->factor,
        "offset", node->offset, "rate", node->rate, "base", node->base, "key",
        (json_int_t)ablate_random_bits(step_key, ablate_node_salt(node)), "weights",
        name_of(node->weights), "bias", name_of(node->bias), "running", name_of(node->running));
}

static json_t *export_rig(const rig *self) {
    const test_network *net = self->net;
    json_t *layers = json_array();
    json_t *params = json_object();
    json_t *outputs = json_object();
    for (int32_t i = 0; i < net->built.layer_count; i++) {
        (void)json_array_append_new(layers, export_layer(self, net->built.layers[i]));
    }
    for (int32_t i = 0; i < net->built.param_count; i++) {
        const ablate_param *param = &self->params[i];
        (void)json_object_set_new(
            params, param->name,
            list_floats(self->weights + param->offset, ablate_tensor_count(param->value)));
    }
    for (size_t i = 0; i < self->results.count; i++) {
        const pass_output *output = &self->results.outputs[i];
        (void)json_object_set_new(outputs, output->name,
                                  list_floats(output->values, output->count));
    }
    const bool on_tokens = net->data.kind == ABLATE_DATA_TOKENS;
    return json_pack("{s:b, s:i, s:i, s:f, s:o, s:o, s:o, s:o, s:o}", "on_tokens", on_tokens,
                     "examples", net->examples, "replicas", net->replicas, "loss_scale",
                     rig_loss_scale(net), "layers", layers, "params", params, "outputs", outputs,
                     "inputs", list_buffer(self, INPUTS, rig_input_floats(net)), "targets",
                     list_buffer(self, TARGETS, on_tokens ? 0 : self->buffers[TARGETS].shape[0]));
}

json_t *passes_export(test_network *net, pass_setting setting) {
    rig self;
    json_t *exported = NULL;
    net->built.fp8_until = (ablate_duration){0};
    if (rig_open(&self, net, setting)) {
        rig_draw_weights(&self);
        rig_draw_batch(&self);
        rig_run_pass(&self, "training", true);
        rig_run_pass(&self, "evaluation", false);
        rig_gather_images(&self);
        exported = export_rig(&self);
    }
    pass_results results = rig_close(&self);
    pass_results_free(&results);
    return exported;
}
