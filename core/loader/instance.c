#include "loader/instance.h"

#include "base/memory.h"
#include "loader/option.h"

ablate_status plugin_instantiate(plugin_instance *self, const plugin *source, const json_t *config,
                                 const char *prefix, ablate_error *error) {
    const ablate_plugin *entry = &source->entry;
    *self = (plugin_instance){
        .plugin = source, .state = memory_new(1, entry->state_size), .options = json_object()};
    ablate_status status =
        options_fill(self->state, self->options, entry->options, config, prefix, error);
    if (status == ABLATE_OK && entry->check) {
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "'%s' refuses its options", entry->name);
        status = entry->check(self->state, error);
    }
    if (status != ABLATE_OK) {
        plugin_instance_destroy(self);
    }
    return status;
}

void plugin_instance_destroy(plugin_instance *self) {
    if (self->plugin && self->plugin->entry.destroy) {
        self->plugin->entry.destroy(self->state);
    }
    free(self->state);
    json_decref(self->options);
    *self = (plugin_instance){0};
}
