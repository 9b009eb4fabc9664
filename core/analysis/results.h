/* A plan joined with its trials: what every table is made from. It borrows from both. */
#ifndef ABLATE_ANALYSIS_RESULTS_H
#define ABLATE_ANALYSIS_RESULTS_H

#include "base/memory.h"
#include "base/text.h"
#include "plan/plan.h"
#include "store/store.h"

/* Sorted by seed, so that no result depends on the order of the files. */
typedef struct trial_list {
    const trial_record **items;
    size_t count;
} trial_list;

typedef struct results_setting {
    const plan_setting *planned;
    const char *name, *arm;
    const char *point_name;          /* what follows the arm in its name, or "" */
    const char *label, *point_label; /* those two as people see them */
    const json_t *point;             /* NULL outside the sweep */
    const json_t *changes;
    size_t versus;      /* the setting that it is compared with */
    size_t group;       /* settings with the same number compete to be the best */
    size_t rival_group; /* the reference arm's on the same workload and length, or NO_SETTING */
    size_t section;     /* the plan's workload, which has a metric and tables of its own */
    size_t workload;    /* among `workloads`: also tells the data sets of an axis apart */
    bool untuned;
    bool rebuilt;  /* a later build has carried on under its identity */
    bool excluded; /* from the fit of the axes, by `conditions` */
    bool foreign;  /* it comes from another plan, and has no place in this one's design */
    bool hidden;   /* it is of another section or workload than this view, and has no trials */
    trial_list trials[STAGE_COUNT];
} results_setting;

typedef struct results {
    const plan *plan;
    const plan_objective *objective;
    const char *title;         /* or NULL */
    const char *reference;     /* the arm that others are compared with, or NULL */
    const char *baseline;      /* the arm or a setting that --baseline named, or NULL */
    bool sampled;              /* its sweep is no grid */
    bool against_best;         /* the design gives the settings no baseline */
    bool narrowed;             /* to some of its seeds */
    bool short_labels;         /* points have numbers in place of their names */
    results_setting *settings; /* the plan's, in its order, and then the foreign ones */
    size_t setting_count, group_count;
    strings workloads;    /* one empty name if there are none */
    strings conditions;   /* see `where_apply` */
    strings metric_names; /* of its trials, in the order of first sight */
    strings devices;      /* the types of its ok trials, the most used first */
    json_t *energies;     /* {device: {identity: row of a pass of `ablate energy`}} */

    /* Set by sources.h. */
    bool from_tracker;       /* see store/import.h */
    const json_t *faults;    /* likewise */
    strings remarks;         /* on what differs between the plans, for a footnote */
    struct results **others; /* each further folder under its own plan */
    size_t other_count;
    bool is_other;

    strings texts; /* what its names and labels point to */
} results;

results *results_new(const plan *design, const records_store *store);
void results_free(results *self);
FREED_BY(results_free, results)

/* Views, to free before `self`, which number the settings as it does. */
static inline size_t results_section_count(const results *self) {
    return self->plan->workload_count ? self->plan->workload_count : 1;
}
results *results_of_section(const results *self, size_t section);
results *results_of_workload(const results *self, size_t workload);

/* Appends a copy of a setting of another plan. Its `versus` and groups are the caller's to set. */
results_setting *results_adopt(results *self, const results *from, size_t setting);
/* Lists the metrics and devices anew, once settings were adopted. */
void results_survey(results *self);
/* Keeps `string`, which it will free. */
const char *results_keep_text(results *self, char *string);

/* Drops the trials of other seeds from the main stage. */
void results_keep_seeds(results *self, const seed_list *seeds);
/* Shows the points' full names, and with `arms_too` the arms' names in place of their labels. */
void results_drop_labels(results *self, bool arms_too);
/* Whether the two have main seeds in common by design, however many of them have ended. */
bool results_pairs(const results *self, const results_setting *a, const results_setting *b);
/* How many of the planned main trials have no record. */
size_t results_pending_trials(const results *self);

/* Adds a run folder's passes of `ablate energy`. They go by identity, and for each setting and type
 * of device the newest result that is not void counts. */
void results_read_energies(results *self, const char *folder);
/* The joules above idle for one trial, or NaN. `device` may be NULL. */
double results_trial_j(const results *self, const results_setting *setting, const char *device);

/* "" if it is not known. */
static inline const char *trial_device(const trial_record *trial) {
    return trial->device ? trial->device : "";
}

/* baselines.c: what each setting is compared with. */

/* Sets `against_best`, and each setting's `rival_group`. */
void baselines_follow_plan(results *self);

/* Compares with this setting, with the same point of this arm, or with this value of an axis, in
 * place of the plan's choice. */
ablate_status baselines_choose(results *self, const char *name, ablate_error *error);

/* merge.c: the settings of several plans in one table. */

/* Adds the settings of `other` that `self` lacks, and returns how many. With `by_keys`, a name that
 * is taken gets the keys in which the two recipes differ, if there are few. `other` must outlive
 * `self`'s use. */
size_t merge_results(results *self, const results *other, bool by_keys);

/* Where `other` runs some of the same settings, its seeds count for them too. */
void merge_seeds(plan *self, const plan *other);

/* where.c: conditions on the values of a sweep's points. */

/* Sets `excluded` on each point that fails a condition: KEY=A[,B], KEY!=A[,B], or KEY<NUMBER with
 * <, <=, > or >=. Refuses a key that is not swept, a value that no point has, and conditions that
 * leave no point. */
ablate_status where_apply(results *subject, const char *const *conditions, size_t count,
                          ablate_error *error);

#endif
