/* The table of `ablate check --network`. */
#include "inspect/subject.h"

#include "base/memory.h"
#include "plan/architecture.h"

#include <inttypes.h>

static void add_op(grid *table, const ablate_node *node) {
    text op = {0};
    text_add(&op, layer_kind(node));
    if (node->side) {
        text_printf(&op, " %dx%d", node->side, node->side);
    }
    if (node->stride > 1) {
        text_printf(&op, " stride %d", node->stride);
    }
    if (node->groups > 1) {
        const bool has_heads = node->op == ABLATE_OP_ROPE || node->op == ABLATE_OP_ATTENTION;
        text_printf(&op, " in %d %s", node->groups, has_heads ? "heads" : "groups");
    }
    grid_text(table, "%s%s", text_string(&op), node->fp8 ? " fp8" : "");
    text_free(&op);
}

static void add_inputs(grid *table, const ablate_node *node) {
    text inputs = {0};
    for (int32_t k = 0; k < node->input_count; k++) {
        text_printf(&inputs, "%s%d", k ? " " : "", node->inputs[k]);
    }
    grid_name(table, text_string(&inputs));
    text_free(&inputs);
}

static void add_count(grid *table, double count) {
    if (count > 0) {
        grid_number(table, count, "%.0f", count);
    } else {
        grid_blank(table);
    }
}

/* Returns the number of trained values that no earlier layer has. */
static int64_t add_params(grid *table, const network_layer *layer, json_t *seen) {
    strings groups = {0};
    int64_t count = 0;
    for (int k = 0; k < LAYER_PARAMS; k++) {
        const network_param *param = layer->params[k];
        if (!param || param->role == ABLATE_ROLE_STATISTIC) {
            continue;
        }
        const bool is_new = !json_object_get(seen, param->name);
        const char *group = param->group ? param->group : "(untrained)";
        group = is_new ? group : "(tied)";
        if (!strings_contain(&groups, group)) {
            strings_add(&groups, group);
        }
        count += is_new && param->group ? ablate_tensor_count(param->shape) : 0;
        (void)json_object_set_new_nocheck(seen, param->name, json_true());
    }
    char *joined = strings_join(&groups, " ");
    add_count(table, (double)count);
    grid_name(table, joined);
    free(joined);
    strings_free(&groups);
    return count;
}

static grid *list_layers(const network *built, const char *model) {
    static const char *const headings[] = {"#",     "layer",      "op",     "inputs",
                                           "shape", "parameters", "groups", "FLOPs"};
    grid *table = grid_new(model);
    for (size_t i = 0; i < COUNT_OF(headings); i++) {
        grid_column(table, headings[i], i == 0 || i == 5 || i == 7 ? GRID_RIGHT : GRID_LEFT);
    }
    json_t *seen = json_object();
    int64_t parameters = 0;
    double flops = 0;
    for (int32_t i = 0; i < built->layer_count; i++) {
        const network_layer *layer = built->layers[i];
        grid_number(table, i, "%d", i);
        grid_name(table, layer->node.name);
        add_op(table, &layer->node);
        add_inputs(table, &layer->node);
        grid_text(table, "%d x %d x %d", layer->shape.height, layer->shape.width,
                  layer->shape.channels);
        parameters += add_params(table, layer, seen);
        add_count(table, layer_flops(built, i));
        flops += layer_flops(built, i);
    }
    json_decref(seen);
    grid_note(table, "%" PRId64 " trained parameters, and %.4g MFLOPs for each example.",
              parameters, flops / 1e6);
    grid_note(table, "Shapes are height x width x channels. FLOPs are those of the forward pass's "
                     "matrix products, where a multiply-add counts as two.");
    return table;
}

ablate_status subject_list_layers(grid **table, const subject *self, ablate_error *error) {
    const char *name = self->model->entry.name;
    if (!self->model->hooks.model.describe) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "model %s does not describe its layers", name);
    }
    recipe plan;
    architecture parts = {0};
    network built = {0};
    ablate_status status = recipe_read(&plan, self->plugins, self->config, error);
    status = status ? status : architecture_open(&parts, &plan, error);
    status =
        status ? status : network_build(&built, parts.authors, parts.count, &self->data, error);
    if (status == ABLATE_OK) {
        *table = list_layers(&built, name);
    }
    network_free(&built);
    architecture_free(&parts);
    recipe_free(&plan);
    return status;
}
