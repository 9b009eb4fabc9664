/* A plan joined with its trials: what every table is made from. It borrows from both.
 * Its lists of seeds are sorted. */
#ifndef ABLATE_ANALYSIS_RESULTS_H
#define ABLATE_ANALYSIS_RESULTS_H

#include "base/text.h"
#include "plan/plan.h"
#include "store/store.h"

/* Sorted by seed, so that no result depends on the order of the files. */
typedef struct trial_list {
    const trial_record **items;
    size_t count;
} trial_list;

typedef struct results_setting {
    const char *name, *arm;
    const char *point_name;          /* the part of its name that gives the sweep point, or "" */
    const char *label, *point_label; /* those two as people see them */
    const json_t *entry;             /* in the plan */
    const json_t *point;             /* NULL outside the sweep */
    size_t versus;                   /* the setting that it is compared with */
    size_t group;                    /* settings with the same number compete to be the best */
    bool untuned;
    bool excluded;       /* from the fit of the axes, by `conditions` */
    bool foreign;        /* it comes from another plan, whose seeds are not known here */
    seed_list own_seeds; /* empty: it has the results' */
    trial_list trials[STAGE_COUNT];
} results_setting;

typedef struct results {
    const json_t *plan;
    const json_t *axes, *select; /* parts of the plan, or NULL */
    const char *reference;       /* the plan's reference arm, or NULL */
    bool random_search, retuned;
    bool has_baseline;  /* if not, settings are compared with the best */
    bool narrowed;      /* to some of its seeds */
    strings labels;     /* none if the names serve */
    strings conditions; /* see where.h */
    seed_list seeds, extra_seeds, fresh_seeds;

    results_setting *settings;
    size_t setting_count, group_count;
    strings metric_names; /* of its trials, in the order of first sight */
    strings devices;      /* the types of its ok trials, the most used first */
    size_t other_trials;  /* in the store, but of no setting here */
    json_t *energies;     /* {device: {identity: row of a pass}}; see energies.h */
} results;

/* Takes any JSON, and passes over what it cannot use. */
results *results_new(const json_t *stored, const records_store *store);
void results_free(results *self);

/* Drops the trials of other seeds from the main stage. */
void results_keep_seeds(results *self, const seed_list *seeds);
/* Shows people the full names. */
void results_drop_labels(results *self);
/* Compares with this setting, or with the same point of this arm, in place of the plan's choice. */
ablate_status results_set_baseline(results *self, const char *name, ablate_error *error);

/* Whether the two have main seeds in common by design, however many of them have ended. */
bool results_pairs(const results *self, const results_setting *a, const results_setting *b);
/* How many of the planned main trials have no record. */
size_t results_pending_trials(const results *self);

/* "" if it is not known. */
static inline const char *trial_device(const trial_record *trial) {
    return trial->device ? trial->device : "";
}

#endif
