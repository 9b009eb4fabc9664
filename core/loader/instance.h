/* One use of a plugin: its state, with the options written in. */
#ifndef ABLATE_LOADER_INSTANCE_H
#define ABLATE_LOADER_INSTANCE_H

#include "loader/registry.h"

#include <jansson.h>

typedef struct plugin_instance {
    const plugin *plugin;
    void *state;
    json_t *options; /* {option: value}: keeps texts alive, and tells two instances apart */
} plugin_instance;

/* Option NAME comes from `config`'s key PREFIX + NAME, as in "trick.flip." + "mode", else from its
 * preset; `config` may be NULL. Then the plugin's `check` runs. On failure `*self` is zero. */
ablate_status plugin_instantiate(plugin_instance *self, const plugin *source, const json_t *config,
                                 const char *prefix, ablate_error *error);
/* Calls the plugin's `destroy`, and zeroes `*self`. Accepts a zeroed instance. */
void plugin_instance_destroy(plugin_instance *self);

#endif
