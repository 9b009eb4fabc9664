/* Brings published data sets into the data folder, and says so on standard error. Any number of
 * processes may do that at once: one works, and the others wait for it.
 *
 * ABLATE_OFFLINE forbids downloads, as `offline` does. ABLATE_DATA_MIRROR names URLs or folders
 * that take the place of the publishers' hosts. Data that cannot be had is ABLATE_BAD_INPUT. */
#ifndef ABLATE_DATA_SUPPLY_H
#define ABLATE_DATA_SUPPLY_H

#include "data/fetch/fetch.h"
#include "data/set.h"

/* Before training: fetches the files that the settings lack, and refuses those that have changed
 * since they were fetched or verified. When all is well, it reads no data. */
ablate_status data_supply(const registry *plugins, const plan_setting *settings, size_t count,
                          bool offline, ablate_error *error);

/* These two need a data set with a source. They verify its files, and replace those that are
 * missing or damaged: from the hosts, or from local archives, files and folders. */
ablate_status data_fetch(data_set *set, ablate_error *error);
ablate_status data_import(data_set *set, const strings *paths, ablate_error *error);

ablate_status fetch_module_load(const fetch_module **module, ablate_error *error);

typedef enum data_verdict {
    DATA_GOOD,
    DATA_UNCHECKED, /* there is nothing to compare it with */
    DATA_DAMAGED,
    DATA_MISSING,
} data_verdict;

/* Reads a file whole, and compares it with what was published. It also renews the stored
 * fingerprint, and approves a good file. */
data_verdict data_verify_file(const fetch_module *module, const ablate_data_source *source,
                              const char *path);
const char *data_verdict_name(data_verdict verdict);

#endif
