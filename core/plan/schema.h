/* The keys of the built-in trainer: the host's own, and those of the plugins that a draft names. */
#ifndef ABLATE_PLAN_SCHEMA_H
#define ABLATE_PLAN_SCHEMA_H

#include "loader/registry.h"
#include "plan/overrides.h"

enum { LAST_BATCH_DROP, LAST_BATCH_FILL };

/* The fields of all the tables below. */
typedef struct host_values {
    const char *name;
    int64_t train_limit, test_limit, validation;
    double epochs;
    int64_t steps, batch_size, workers;
    int last_batch;
    bool whole_epochs;
    double lr, start, floor;
    const char *schedule;
    ablate_duration warmup, until, freeze_after;
    bool enabled;
} host_values;

extern const ablate_option dataset_keys[], model_keys[], train_keys[];
extern const ablate_option group_keys[];    /* of [optimizer.GROUP] */
extern const ablate_option schedule_keys[]; /* what follows "schedule." there */
extern const ablate_option trick_keys[];

/* The keys that every plugin of the kind has besides its own options; NULL for back ends. */
const ablate_option *host_keys_of(ablate_kind kind);

/* The keys under one prefix: the host's, and those of the plugin chosen there. */
typedef struct scope {
    char *prefix; /* "optimizer.head." */
    const ablate_option *host_keys;
    ablate_kind kind;     /* 0 for [train], which has no plugin */
    char *choosing_key;   /* "optimizer.head.name" */
    char *chosen;         /* the plugin's name as written, or NULL */
    const plugin *plugin; /* NULL if there is none of that name */
} scope;

typedef struct schema {
    scope *scopes;
    size_t count;
    const plugin *model; /* may be NULL */
    /* The group that `optimizer.hidden` names: that of this name, or else the model's first. */
    const char *hidden;
    bool general; /* the draft has keys of `optimizer.*` or `optimizer.hidden` */
} schema;

/* Takes any draft, however wrong. */
schema schema_of(const overrides *draft, const registry *plugins);
void schema_free(schema *self);

/* The key's assignment, or else the one that names its group as `hidden`, or else as `*`. */
const assignment *schema_lookup(const schema *self, const overrides *draft, const char *key);
/* Whether stacking a value for `key` removes `item`. */
bool schema_replaces(const schema *self, const char *key, const assignment *item);

/* How surely a draft has a key. A command has those that it declares, but may not pass them on. */
typedef enum key_claim { CLAIM_NONE, CLAIM_DECLARED, CLAIM_USED } key_claim;
key_claim schema_claim(const schema *self, const overrides *draft, const char *key);

/* The scope with the longest prefix of the key, or NULL. For `optimizer.*`, it is the first group's
 * that has the option. `*name` is the rest of the key. */
const scope *schema_scope(const schema *self, const char *key, const char **name);
/* NULL if the key is unknown. */
const ablate_option *schema_find(const schema *self, const char *key);

/* Puts `top` over `draft`. Where `top` swaps a plugin, the draft's keys that only the earlier
 * plugin has are dropped. */
void draft_stack(overrides *draft, const overrides *top, const registry *plugins);

#endif
