/* The plugins that this program can use: those in the folders under `plugins/` beside it, and
 * those in the folders of ABLATE_PLUGIN_PATH. The working directory is never searched. */
#ifndef ABLATE_LOADER_REGISTRY_H
#define ABLATE_LOADER_REGISTRY_H

#include "base/memory.h"
#include "base/text.h"

#include <ablate/backend.h>
#include <ablate/dataset.h>
#include <ablate/model.h>
#include <ablate/optimizer.h>
#include <ablate/schedule.h>
#include <ablate/trick.h>

#include <jansson.h>

/* Full-size copies of a plugin's tables, in which all that an older plugin lacks is zero. It lives
 * as long as its registry. A hook without which the plugin could do nothing is there; the rest,
 * `setup` of an optimizer and `files` of a data set among them, may be NULL. */
typedef struct plugin {
    ablate_plugin entry; /* `entry.options` and `entry.summary` are never NULL */
    union {
        ablate_trick trick;
        ablate_optimizer optimizer;
        ablate_schedule schedule;
        ablate_dataset dataset;
        ablate_model model;
        ablate_backend backend;
    } hooks;
    char *path; /* absolute */
} plugin;

typedef struct registry registry;

/* Loads all plugins but those in a folder named `backends`. A user's plugin takes the place of a
 * shipped one of its kind and name. A file that does not load, is for another ABI or else repeats a
 * name is ABLATE_BAD_INPUT, and `*opened` is NULL. One that only lacks a library is left out, and
 * `registry_require` of its file's name says why. */
ablate_status registry_open(registry **opened, ablate_error *error);
/* Accepts NULL. Destroy all instances first. */
void registry_close(registry *self);
FREED_BY(registry_close, registry)

/* For the calling thread: the loaded plugins, with the user's own loaded once more, so that any
 * variables in them are this thread's. One that cannot be is shared. `original` must outlive the
 * copy, and load nothing more. */
registry *registry_copy(const registry *original);

/* The parts of `registry_open`, for tests. `registry_add` takes a descriptor from memory. */
registry *registry_new(void);
ablate_status registry_add_folder(registry *self, const char *folder, ablate_error *error);
ablate_status registry_add(registry *self, const ablate_plugin *entry, const char *path,
                           ablate_error *error);

/* The loaded plugins, by kind and then by name. */
size_t registry_count(const registry *self);
const plugin *registry_at(const registry *self, size_t index);
/* NULL if there is none. */
const plugin *registry_find(const registry *self, ablate_kind kind, const char *name);
/* As `registry_find`, but with a message that offers the nearest name. */
ablate_status registry_require(const plugin **found, const registry *self, ablate_kind kind,
                               const char *name, ablate_error *error);
/* Sorted. For back ends this includes those not yet loaded. */
strings registry_names(const registry *self, ablate_kind kind);
/* A message for each shipped plugin whose place one of the user's has taken. */
const strings *registry_notices(const registry *self);
/* A message for each plugin that was left out. */
const strings *registry_unusable(const registry *self);

/* Back ends load only on demand, from backends/NAME.so, because a GPU's libraries are slow to load
 * or missing, and a process that starts workers must not touch them. A failure is
 * ABLATE_BAD_INPUT, with the loader's own words. */
ablate_status registry_load_backend(const plugin **backend, registry *self, const char *name,
                                    ablate_error *error);
/* The back end's file, without loading it, or NULL. */
const char *registry_backend_path(const registry *self, const char *name);

/* "trick", "optimizer", "schedule", "dataset", "model" or "backend". */
const char *plugin_kind_name(ablate_kind kind);

/* One use of a plugin: its state, with the options written in. */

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
