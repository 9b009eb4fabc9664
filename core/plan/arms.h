/* The arms of an experiment: the baseline, what [ablation] makes of it, and the named settings. */
#ifndef ABLATE_PLAN_ARMS_H
#define ABLATE_PLAN_ARMS_H

#include "plan/experiment_file.h"

#define NO_ARM SIZE_MAX

/* A key that the ablation toggles. */
typedef struct factor {
    char *name, *key;
    char *label;         /* of the arm in which it alone is toggled */
    bool on;             /* in the baseline */
    const char *written; /* a command's value, whose spelling its opposite follows; else NULL */
    place at;
} factor;

typedef struct arm {
    char *name;
    place at;
    overrides switches;           /* the value of each factor */
    const overrides *keys;        /* a named setting's, or NULL */
    const named_section *section; /* the same, or a [setting.baseline]; or NULL */
    strings toggled;              /* the names of the factors that differ from the first arm */
    size_t versus;                /* an earlier arm, or NO_ARM */
} arm;

typedef struct arms {
    arm *items; /* the first is the reference */
    size_t count;
    size_t baseline;
    factor *factors;
    size_t factor_count;
    const char *design; /* NULL without [ablation] */
} arms;

/* The arms borrow from `file`. Free them whatever the outcome. */
ablate_status arms_read(arms *self, const experiment_file *file, ablate_error *error);
void arms_free(arms *self);

/* The setting's own `extends`, or NULL. */
const assignment *arm_extends(const arm *self);

/* The arm's keys on top of the file's, ready for a sweep point. `varied` gains the keys that it
 * sets. Free both whatever the outcome. */
ablate_status arm_draft(overrides *draft, strings *varied, const arms *self, size_t index,
                        experiment_file *file, ablate_error *error);

#endif
