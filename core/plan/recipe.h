/* A resolved configuration, and its typed view for the built-in trainer.
 *
 * A resolved configuration is a flat JSON object {full key: typed value} with every default filled
 * in: {"dataset.name": "cifar10", "model.widths": [64, 256, 256], "train.epochs": 8.0,
 * "optimizer.head.schedule.warmup": "23%", "trick.tta.enabled": true, ...}. It has one of
 * train.epochs and train.steps. A trick that is off has no key but `enabled`, or none at all. */
#ifndef ABLATE_PLAN_RECIPE_H
#define ABLATE_PLAN_RECIPE_H

#include "loader/registry.h"

#include <jansson.h>

enum { MAX_STEPS = 100 * 1000 * 1000 };

/* What `plugin_instantiate` needs besides the configuration. */
typedef struct recipe_part {
    const plugin *plugin;
    char *prefix;
} recipe_part;

typedef struct recipe_group {
    const char *name;
    recipe_part optimizer, schedule;
    double lr;
    double start, floor; /* shares of `lr` */
    ablate_duration warmup, until, freeze_after;
} recipe_group;

typedef struct recipe {
    const json_t *config; /* borrowed */
    recipe_part dataset, model;
    int64_t train_limit, test_limit; /* 0: all */
    int64_t validation;              /* rows held out of the limited training set */
    ablate_duration length;          /* in steps or epochs */
    int64_t batch_size, workers;
    bool fills_last_batch, whole_epochs;
    recipe_group *groups; /* in the model's order */
    size_t group_count;
    recipe_part *tricks; /* those that are on, by priority and then by name */
    size_t trick_count;
} recipe;

/* Keys that are absent take their defaults. On failure `*self` is zero. */
ablate_status recipe_read(recipe *self, const registry *plugins, const json_t *config,
                          ablate_error *error);
/* Refuses parts that do not go together. `*key` is the one to blame, for the caller to free. */
ablate_status recipe_check(const recipe *self, char **key, ablate_error *error);
/* Accepts a zeroed recipe. */
void recipe_free(recipe *self);
/* The data set, the model, each group's optimizer and schedule, the tricks; then NULL. */
const recipe_part *recipe_part_at(const recipe *self, size_t index);

#endif
