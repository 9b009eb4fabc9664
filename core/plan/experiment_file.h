/* An experiment file with its parents and the --set flags, sorted into overrides. */
#ifndef ABLATE_PLAN_EXPERIMENT_FILE_H
#define ABLATE_PLAN_EXPERIMENT_FILE_H

#include "loader/registry.h"
#include "plan/snapshot.h"

enum { EXPERIMENT_MOST_PARENTS = 16 };

typedef struct experiment_file {
    place at;
    const registry *plugins;
    snapshot *files; /* borrowed */
    overrides own, set_flags;
    overrides base; /* the parents, `own` and `set_flags`, stacked */
    bool has_parent;
    overrides design;      /* [ablation], [sweep], [select] and [minimum], by full keys */
    ini_section *settings; /* named without "setting." */
    size_t setting_count;
    strings paths; /* of the files read, which the places borrow */
} experiment_file;

/* `set_flags` are KEY=VALUE. Free the result whatever the outcome. */
ablate_status experiment_file_read(experiment_file *self, snapshot *files,
                                   const char *const *set_flags, size_t override_count,
                                   const registry *plugins, ablate_error *error);
void experiment_file_free(experiment_file *self);

/* What `base` would be with another parent. A file without a parent is itself the recipe, which
 * the new one replaces. Free `draft` whatever the outcome. */
ablate_status experiment_file_rebase(overrides *draft, experiment_file *self,
                                     const assignment *extends, ablate_error *error);

#endif
