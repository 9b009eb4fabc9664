/* An experiment file with its parents and the --set flags, sorted into overrides. */
#ifndef ABLATE_PLAN_EXPERIMENT_FILE_H
#define ABLATE_PLAN_EXPERIMENT_FILE_H

#include "loader/registry.h"
#include "plan/snapshot.h"

enum { EXPERIMENT_MOST_PARENTS = 16, EXPERIMENT_MOST_WORKLOADS = 100 };

/* A [setting.NAME] or a [workload.NAME]. */
typedef struct named_section {
    char *name;
    place at;
    overrides keys;  /* by full names; its label is "experiment.label" */
    overrides sweep; /* its own axes, as "sweep.KEY" */
} named_section;

typedef struct experiment_file {
    place at;
    const registry *plugins;
    snapshot *files; /* borrowed */
    overrides own, set_flags;
    /* The parents, `own`, a workload and `set_flags`, stacked: one for each workload, or just one.
     */
    overrides *bases;
    size_t base_count;
    const overrides *base; /* the one in use */
    bool has_parent;
    overrides design; /* [ablation], [sweep], [select] and [minimum], by full keys */
    named_section *settings, *workloads;
    size_t setting_count, workload_count;
    strings paths; /* of the files read, which the places borrow */
} experiment_file;

/* `set_flags` are KEY=VALUE. Free the result whatever the outcome. */
ablate_status experiment_file_read(experiment_file *self, snapshot *files,
                                   const char *const *set_flags, size_t override_count,
                                   const registry *plugins, ablate_error *error);
void experiment_file_free(experiment_file *self);

/* NULL if it has none. The caller frees it. */
char *section_label(const named_section *self);

/* What `base` would be with another parent. A file without a parent is itself the recipe, which
 * the new one replaces. Free `draft` whatever the outcome. */
ablate_status experiment_file_rebase(overrides *draft, experiment_file *self,
                                     const assignment *extends, ablate_error *error);

#endif
