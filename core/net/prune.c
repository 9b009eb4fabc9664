/* Frees layers and parameters: those that the loss does not depend on, or all. */
#include "net/builder.h"

#include "base/members.h"
#include "base/memory.h"

static void free_layer(network_layer *layer) {
    free((char *)layer->node.name);
    free(layer);
}

static void free_param(network_param *param) {
    free(param->name);
    free(param);
}

static void prune_params(network *self) {
    json_auto_t *used = json_object();
    for (int32_t i = 0; i < self->layer_count; i++) {
        for (int k = 0; k < LAYER_PARAMS; k++) {
            const network_param *param = self->layers[i]->params[k];
            if (param) {
                (void)members_insert(used, param->name);
            }
        }
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < self->param_count; i++) {
        if (json_object_get(used, self->params[i]->name)) {
            self->params[kept++] = self->params[i];
        } else {
            free_param(self->params[i]);
        }
    }
    self->param_count = kept;
}

void network_prune(network *self) {
    AUTO_FREE bool *used = memory_new((size_t)self->layer_count, sizeof *used);
    AUTO_FREE ablate_value *places = memory_new((size_t)self->layer_count, sizeof *places);
    used[self->layer_count - 1] = true;
    for (int32_t i = self->layer_count - 1; i >= 0; i--) {
        const ablate_node *node = &self->layers[i]->node;
        for (int32_t k = 0; used[i] && k < node->input_count; k++) {
            used[node->inputs[k]] = true;
        }
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < self->layer_count; i++) {
        network_layer *layer = self->layers[i];
        if (!used[i]) {
            strings_add(&self->dropped, layer->node.name);
            free_layer(layer);
            continue;
        }
        for (int32_t k = 0; k < layer->node.input_count; k++) {
            layer->node.inputs[k] = places[layer->node.inputs[k]];
        }
        places[i] = kept;
        self->layers[kept++] = layer;
    }
    self->layer_count = kept;
    prune_params(self);
}

void network_free(network *self) {
    for (int32_t i = 0; i < self->layer_count; i++) {
        free_layer(self->layers[i]);
    }
    for (int32_t i = 0; i < self->param_count; i++) {
        free_param(self->params[i]);
    }
    strings_free(&self->dropped);
    free((void *)self->layers);
    free((void *)self->params);
    *self = (network){0};
}
