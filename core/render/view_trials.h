/* What was run, where, and what failed, as grids for the caller to free. Those that would be empty
 * are NULL. */
#ifndef ABLATE_RENDER_VIEW_TRIALS_H
#define ABLATE_RENDER_VIEW_TRIALS_H

#include "analysis/results.h"
#include "base/grid.h"

/* Those of both stages. The caller frees `items`. */
trial_list all_trials(const results *subject);

/* A row for each setting, status and cause. */
grid *view_failures(const results *subject);
/* A row for each host and type of device. */
grid *view_machines(const results *subject);
/* The keys that each setting varies, and its identity. */
grid *view_changes(const results *subject);
/* The keys on which all settings agree. */
grid *view_common_keys(const results *subject);
/* The digests of the programs, plugins and data. */
grid *view_sources(const results *subject);

#endif
