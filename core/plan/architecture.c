#include "plan/architecture.h"

#include "base/memory.h"
#include "base/status.h"
#include "loader/compatibility.h"

static const recipe_part *next_layer_trick(const recipe *source, size_t *index) {
    while (*index < source->trick_count) {
        const recipe_part *trick = &source->tricks[(*index)++];
        if (trick->plugin->hooks.trick.on_site) {
            return trick;
        }
    }
    return NULL;
}

ablate_status architecture_open(architecture *self, const recipe *source, ablate_error *error) {
    const size_t most = source->trick_count + 1;
    *self = (architecture){0, memory_new(most, sizeof *self->parts),
                           memory_new(most, sizeof *self->instances),
                           memory_new(most, sizeof *self->authors)};
    size_t index = 0;
    for (const recipe_part *part = &source->model; part; part = next_layer_trick(source, &index)) {
        plugin_instance *instance = &self->instances[self->count];
        TRY(plugin_instantiate(instance, part->plugin, source->config, part->prefix, error));
        self->parts[self->count] = *part;
        self->authors[self->count++] = network_author_of(instance);
    }
    return ABLATE_OK;
}

void architecture_free(architecture *self) {
    for (size_t i = 0; i < self->count; i++) {
        plugin_instance_destroy(&self->instances[i]);
    }
    free(self->parts);
    free(self->instances);
    free(self->authors);
}

ablate_status architecture_check(const char **culprit, const recipe *source, ablate_error *error) {
    const plugin *model = source->model.plugin;
    const recipe_part *first = next_layer_trick(source, &(size_t){0});
    if (!first) {
        return ABLATE_OK;
    }
    if (!model->hooks.model.describe) {
        *culprit = first->prefix;
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "trick %s adds layers, but model %s does not describe its layers",
                           first->plugin->entry.name, model->entry.name);
    }
    /* Options that a plugin refuses are reported with their own keys. */
    architecture parts;
    size_t place = 0;
    if (architecture_open(&parts, source, error) == ABLATE_OK &&
        network_check_sites(&place, parts.authors, parts.count,
                            data_kind_of(source->dataset.plugin), error) != ABLATE_OK) {
        *culprit = parts.parts[place].prefix;
    }
    architecture_free(&parts);
    return place ? ABLATE_BAD_INPUT : ABLATE_OK;
}
