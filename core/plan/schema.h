/* The keys that a draft may have, which depend on the plugins that it names. */
#ifndef ABLATE_PLAN_SCHEMA_H
#define ABLATE_PLAN_SCHEMA_H

#include "loader/registry.h"
#include "plan/overrides.h"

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
} schema;

/* Takes any draft, however wrong. */
schema schema_of(const overrides *draft, const registry *plugins);
void schema_free(schema *self);

/* The scope with the longest prefix of the key, or NULL. */
const scope *schema_scope(const schema *self, const char *key);
/* NULL if the key is unknown. */
const ablate_option *schema_find(const schema *self, const char *key);

/* Puts `top` over `draft`. Where `top` swaps a plugin, the draft's keys that only the earlier
 * plugin has are dropped. */
void draft_stack(overrides *draft, const overrides *top, const registry *plugins);

#endif
