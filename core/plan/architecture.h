/* A recipe's model, and those of its tricks that add layers, ready to describe a network. */
#ifndef ABLATE_PLAN_ARCHITECTURE_H
#define ABLATE_PLAN_ARCHITECTURE_H

#include "net/network.h"
#include "plan/recipe.h"

typedef struct architecture {
    size_t count; /* of each array; the model comes first */
    recipe_part *parts;
    plugin_instance *instances;
    network_author *authors;
} architecture;

/* `self` borrows from the recipe, and must be freed whatever the outcome. */
ablate_status architecture_open(architecture *self, const recipe *source, ablate_error *error);
void architecture_free(architecture *self);

/* Refuses a trick that acts at sites which the model lacks, and writes its prefix of keys. */
ablate_status architecture_check(const char **culprit, const recipe *source, ablate_error *error);

#endif
