/* A data set as it lies on disk: a plugin with its options, and the files that it would read. */
#ifndef ABLATE_DATA_SET_H
#define ABLATE_DATA_SET_H

#include "loader/registry.h"
#include "plan/plan.h"

typedef struct data_set {
    plugin_instance instance;
    const char *name;
    const ablate_data_source *source; /* NULL: the files are the user's own */
    char *root;                       /* the data folder */
    char *home;                       /* the source's folder in it, or NULL */
    strings paths;                    /* they may not exist */
    char *arguments;                  /* what names it to `ablate data`, for advice */
} data_set;

/* Data sets that differ in their plugin or its options. It starts as `{0}`. */
typedef struct data_sets {
    data_set **items;
    size_t count;
} data_sets;

/* Finds the data set with the options in `config`'s dataset.* keys, or else adds it. `config` may
 * be NULL. `*found` lives as long as the list. */
ablate_status data_sets_open(data_set **found, data_sets *self, const plugin *source,
                             const json_t *config, ablate_error *error);
/* Adds those that the settings train on. */
ablate_status data_sets_open_settings(data_sets *self, const registry *plugins,
                                      const plan_setting *settings, size_t count,
                                      ablate_error *error);
void data_sets_free(data_sets *self);

/* Asks the plugin for `paths` again, after files have come or gone. */
void data_set_refresh(data_set *self);
size_t data_set_count_missing(const data_set *self);

#endif
