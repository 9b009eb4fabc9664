/* An experiment whose trials the test makes up, and its tables. */
#ifndef ABLATE_TESTS_TABLES_RIG_H
#define ABLATE_TESTS_TABLES_RIG_H

#include "analysis/rounds.h"
#include "plan/plan.h"
#include "render/print.h"
#include "stats/near.h"

/* The start of an experiment with keys a, b, c (true), lr and steps. */
#define RIG_COMMAND                                                                                \
    "[command]\nrun = train {seed} {a} {b} {c} {lr} {steps}\n"                                     \
    "a = true\nb = true\nc = true\nlr = 2\nsteps = 100\n"

typedef struct rig {
    json_t *stored; /* each setting's identity is its name */
    plan *design;   /* `stored` as of the last `rig_design` */
    records_store *store;
    json_t *data;  /* of the last `rig_data` */
    char *printed; /* by the last `rig_print` */
} rig;

/* Writes the experiment into the working directory. */
rig rig_open(const char *experiment);
void rig_close(rig *self);

/* Adds `trial`, with these metrics, which end with `{0}`. */
void rig_add_trial(rig *self, trial_record trial, const trial_metric *metrics);
/* Adds a trial with each accuracy, on the seeds from `first_seed` up. NaN diverges. */
void rig_add_accuracies(rig *self, const char *setting, uint64_t first_seed, const double *values,
                        size_t count);
#define rig_add(self, setting, first_seed, ...)                                                    \
    rig_add_accuracies(self, setting, first_seed, (const double[]){__VA_ARGS__},                   \
                       sizeof((const double[]){__VA_ARGS__}) / sizeof(double))

const plan *rig_design(rig *self);
const char *rig_print(rig *self, print_request request);
/* The text tables, with the footnotes unwrapped. */
const char *rig_text(rig *self);
/* The JSON table `name` of the headline: "rows", "effects", "selection" or "fresh". */
const json_t *rig_data(rig *self, const char *name);

/* These fail the test if there is no such row, or no field of that type. */
const json_t *row_named(const json_t *rows, const char *name);
double number_in(const json_t *row, const char *field);
bool flag_in(const json_t *row, const char *field);
#define assert_undefined(row, field) assert_true(json_is_null(json_object_get(row, field)))

#endif
