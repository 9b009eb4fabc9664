/* A validated experiment: its settings, its seeds, and the rules for judging them.
 *
 * An *arm* is the baseline, a named setting or a combination of ablated *factors*. A *point* is a
 * value for each *axis* of the sweep. The settings are the arms times the points, arm by arm.
 *
 * A run has up to three stages:
 *   1. Each setting runs on its `seeds`.
 *   2. With `target_se`, settings whose differences are still too uncertain go on through
 *      `extra_seeds`, in order.
 *   3. With `fresh_seeds`, the finalists run on those: the winner of each arm or the pick of the
 *      selection rule, what they are compared with, and every `untuned` setting. */
#ifndef ABLATE_PLAN_PLAN_H
#define ABLATE_PLAN_PLAN_H

#include "loader/registry.h"
#include "plan/seeds.h"
#include "plan/snapshot.h"

#include <jansson.h>

enum {
    PLAN_FORMAT_VERSION = 1,
    PLAN_MOST_SETTINGS = 10000,
    PLAN_MOST_TRIALS = 1000000,
};

/* An outside program as the trainer. */
typedef struct plan_command {
    strings words;   /* values are in, but not the seed: see `plan_command_words` */
    strings depends; /* globs, from the plan's folder */
} plan_command;

typedef struct plan_setting {
    char *name;
    char *label;    /* what people see in place of `name`, if it has one: see label.h */
    json_t *config; /* resolved, as plan/recipe.h describes; for a command, its command.* keys */
    /* All in the experiment that decides results, for the trial's identity: `config` without the
     * tricks that are off, the time limit and `depends`. Two settings may have equal ones. */
    json_t *definition;
    plan_command *command; /* NULL: the built-in trainer */
    /* The first setting that differs from this one in prediction-only tricks alone, perhaps
     * itself. Settings with the same `training` can share one for each seed. */
    size_t training;
    seed_list seeds;  /* the plan's, unless it has its own; none if `untuned` */
    double timeout_s; /* for one trial; 0: no limit */

    char *arm;
    json_t *changes;    /* {full key: value} for what it varies */
    json_t *point;      /* [value of each axis], or NULL */
    json_t *toggled;    /* [name of each factor that differs from the reference arm] */
    const char *versus; /* the setting that it is compared with, or NULL */
    bool untuned;       /* in a retuned plan: an arm without a point, run on fresh seeds only */
} plan_setting;

static inline const char *plan_setting_label(const plan_setting *setting) {
    return setting->label ? setting->label : setting->name;
}

typedef struct plan {
    char *name;   /* the file's name without its extension */
    char *path;   /* absolute */
    char *folder; /* absolute: where commands start */
    plan_setting *settings;
    size_t setting_count;
    seed_list seeds, extra_seeds, fresh_seeds; /* no seed is in two of them */
    double target_se;                          /* 0: none */
    size_t max_seeds; /* with `target_se`: of `seeds` and `extra_seeds` together */
    json_t *rules;    /* the fields of the JSON form from "metric" to "select" */
    snapshot *files;  /* what it was made from */
    strings warnings; /* for standard error, through `terminal_safe` */
} plan;

typedef struct plan_request {
    const char *path;             /* of an experiment file, or of a saved snapshot */
    const char *seeds;            /* the text of --seeds, or NULL */
    const char *const *set_flags; /* KEY=VALUE from each --set */
    size_t override_count;
} plan_request;

/* Needs neither data nor a device. Any failure is ABLATE_BAD_INPUT and leaves `*loaded` NULL; the
 * message may quote the user's text. The plan does not refer to `plugins`. */
ablate_status plan_load(plan **loaded, const plan_request *request, const registry *plugins,
                        ablate_error *error);
/* Accepts NULL. */
void plan_free(plan *self);

/* By name or label. The message for an unknown one offers the nearest. */
ablate_status plan_find_setting(const plan_setting **found, const plan *self, const char *name,
                                ablate_error *error);

/* The argument vector of one trial. */
strings plan_command_words(const plan_command *command, uint64_t seed);

/* A new object: what `check --format json` prints and a run folder stores. Fields may be added;
 * "plan_version" rises only if one changes its meaning. What does not apply is null or [].
 *
 *   plan_version, name, path
 *   seeds, extra_seeds, fresh_seeds   [integer]
 *   target_se
 *   metric       the headline; null if a command's experiment names none
 *   goal         "min" | "max"; null: the metric's name tells
 *   target       for a one-sided test that a mean is on the goal's side of this number
 *   minimum      {figure of `ablate probe`: its least value}; absent without [minimum]
 *   design       "leave-one-out" | "add-one-in" | "factorial"; null without [ablation]
 *   reference    the arm that others are compared with: "baseline", or "bare" for add-one-in;
 *                null for a sweep alone, whose points are compared with the best
 *   factors      [{name: "tta", key: "trick.tta.enabled", label: "no-tta" | "with-x" | "only-x"}]
 *   sweep        {random: bool, axes: [{name, keys: [full key], values: [value], labels: [text],
 *                ordered: bool, log: bool}]}. `values` are in the order written; where keys move
 *                together, each is an array with an element per key. `ordered` axes are numeric,
 *                so they have edges. A random search has no values or labels, but `listed`: a value
 *                for each one written, null for an interval or if it was never drawn.
 *   select       {by: the metric that picks winners, null for the headline; retune: bool;
 *                 rule: {cheapest: a full key of `config` or else a metric, metric,
 *                        relation: "<=" | ">=", bound, margin} | null}. A setting meets the rule
 *                if its mean <= bound - margin, or >= bound + margin. Never null itself.
 *   settings     [{name, arm, config, changes, versus, toggled, untuned, point: [value] | null,
 *                  seeds: [integer] | null for the plan's}] */
json_t *plan_to_json(const plan *self);

bool plan_is_on_tokens(const plan_setting *setting, const registry *plugins);

#endif
