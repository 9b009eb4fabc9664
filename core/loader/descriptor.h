/* From the descriptor that a shared object exports to the host's checked, full-size copy. */
#ifndef ABLATE_LOADER_DESCRIPTOR_H
#define ABLATE_LOADER_DESCRIPTOR_H

#include "loader/registry.h"

/* A refusal is ABLATE_BAD_INPUT, with a message that starts with `path`. */
ablate_status descriptor_copy(plugin **copy, const ablate_plugin *entry, const char *path,
                              ablate_error *error);
/* Accepts NULL. */
void descriptor_free(plugin *copy);

/* Lower-case letters, digits and underscores: for plugins, options and groups. */
bool descriptor_name_is_valid(const char *name);

/* Replaces the pages of the shared object that holds `address` by private copies. They are mapped
 * from its file, so `cp` over that would change the running code, and undo its relocations. */
void library_detach(const void *address);

/* Whether its trials may be threads of one process. Releases before ABI 1.2 never asked that of a
 * plugin, and one that calls `rand` or its kin would share their hidden state. */
bool plugin_suits_threads(const plugin *source);

#endif
