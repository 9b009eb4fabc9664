/* Networks without a device: the table of `ablate check --network`, and the check of shapes. */
#include "inspect/subject.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "plan/architecture.h"
#include "plan/plan.h"

#include <inttypes.h>
#include <string.h>

static void add_op(grid *table, const ablate_node *node) {
    AUTO(text) op = {0};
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
}

static void add_inputs(grid *table, const ablate_node *node) {
    AUTO(text) inputs = {0};
    for (int32_t k = 0; k < node->input_count; k++) {
        text_printf(&inputs, "%s%d", k ? " " : "", node->inputs[k]);
    }
    grid_name(table, text_string(&inputs));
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
    AUTO(strings) groups = {0};
    int64_t count = 0;
    for (int k = 0; k < LAYER_PARAMS; k++) {
        const network_param *param = layer->params[k];
        if (!param || param->role == ABLATE_ROLE_STATISTIC) {
            continue;
        }
        const bool is_new = members_insert(seen, param->name);
        const char *group = param->group ? param->group : "(untrained)";
        group = is_new ? group : "(tied)";
        strings_add_once(&groups, group);
        count += is_new && param->group ? ablate_tensor_count(param->shape) : 0;
    }
    AUTO_FREE char *joined = strings_join(&groups, " ");
    add_count(table, (double)count);
    grid_name(table, joined);
    return count;
}

/* Each may be a slip in the description. */
static void note_unused(grid *table, const network *built, const char *const *groups) {
    if (built->dropped.count) {
        AUTO_FREE char *names = strings_join(&built->dropped, ", ");
        grid_note(table, "Left out, since the logits do not depend on them: %s.", names);
    }
    for (; *groups; groups++) {
        int32_t i = 0;
        while (i < built->param_count && built->params[i]->group != *groups) {
            i++;
        }
        if (i == built->param_count) {
            grid_note(table, "Group %s has no parameters, so its optimizer does nothing.", *groups);
        }
    }
}

static grid *list_layers(const network *built, const char *model) {
    grid *table = grid_headed(model, ">#,layer,op,inputs,shape,>parameters,groups,>FLOPs");
    json_auto_t *seen = json_object();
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
    grid_note(table, "%" PRId64 " trained parameters, and %.4g MFLOPs for each example.",
              parameters, flops / 1e6);
    grid_note(table, "Shapes are height x width x channels. FLOPs are those of the forward pass's "
                     "matrix products, where a multiply-add counts as two.");
    return table;
}

static ablate_status check_sizes(const network *built, const recipe *source, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < source->trick_count && status == ABLATE_OK; i++) {
        const recipe_part *part = &source->tricks[i];
        if (shrunk_sides_option(part->plugin)) {
            plugin_instance trick;
            status = plugin_instantiate(&trick, part->plugin, source->config, part->prefix, error);
            status = status ? status : network_check_sizes(built, &trick, error);
            plugin_instance_destroy(&trick);
        }
    }
    return status;
}

/* `table` may be NULL. */
static ablate_status build(grid **table, const recipe *source, const ablate_data_shape *data,
                           ablate_error *error) {
    const plugin *model = source->model.plugin;
    AUTO(architecture) parts = {0};
    AUTO(network) built = {0};
    TRY(architecture_open(&parts, source, error));
    TRY(network_build(&built, parts.authors, parts.count, data, error));
    TRY(check_sizes(&built, source, error));
    if (table) {
        *table = list_layers(&built, model->entry.name);
        note_unused(*table, &built, model->hooks.model.groups);
    }
    return ABLATE_OK;
}

ablate_status subject_list_layers(grid **table, const subject *self, ablate_error *error) {
    if (!self->model->hooks.model.describe) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "model %s does not describe its layers",
                           self->model->entry.name);
    }
    recipe parts;
    ablate_status status = recipe_read(&parts, self->plugins, self->config, error);
    status = status ? status : build(table, &parts, &self->data, error);
    recipe_free(&parts);
    return status;
}

static ablate_status check_shapes(const registry *plugins, const json_t *config,
                                  ablate_error *error) {
    recipe parts;
    plugin_instance source = {0};
    ablate_data_shape data = {0};
    ablate_status status = recipe_read(&parts, plugins, config, error);
    status = status ? status
                    : plugin_instantiate(&source, parts.dataset.plugin, config,
                                         parts.dataset.prefix, error);
    const ablate_dataset *hooks = status ? NULL : &parts.dataset.plugin->hooks.dataset;
    if (hooks && hooks->outline && parts.model.plugin->hooks.model.describe &&
        hooks->outline(source.state, &data)) {
        status = build(NULL, &parts, &data, error);
    }
    plugin_instance_destroy(&source);
    recipe_free(&parts);
    return status;
}

static bool shapes_layers(const char *key, const registry *plugins) {
    const char *rest = string_after(key, "trick.");
    if (!rest) {
        return string_after(key, "model.") || string_after(key, "dataset.");
    }
    AUTO_FREE char *name = string_slice(rest, strcspn(rest, "."));
    const plugin *trick = registry_find(plugins, ABLATE_KIND_TRICK, name);
    return trick && (trick->hooks.trick.on_site || shrunk_sides_option(trick));
}

/* For the caller to free. */
static char *keys_of_layers(const json_t *config, const registry *plugins) {
    json_auto_t *chosen = json_object();
    FOR_EACH_MEMBER (key, value, config) {
        if (shapes_layers(key, plugins)) {
            (void)json_object_set_nocheck(chosen, key, value);
        }
    }
    return json_dumps(chosen, JSON_COMPACT);
}

ablate_status networks_check(const plan *experiment, const registry *plugins, ablate_error *error) {
    json_auto_t *seen = json_object();
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < experiment->setting_count && status == ABLATE_OK; i++) {
        const plan_setting *setting = &experiment->settings[i];
        AUTO_FREE char *keys = setting->command ? NULL : keys_of_layers(setting->config, plugins);
        ablate_error cause;
        if (keys && !json_object_get(seen, keys) &&
            check_shapes(plugins, setting->config, &cause) != ABLATE_OK) {
            status = ablate_fail(error, ABLATE_BAD_INPUT, "%s: %.700s (in setting '%s')",
                                 experiment->path, cause.message, plan_setting_label(setting));
        }
        (void)members_insert(seen, keys);
    }
    return status;
}
