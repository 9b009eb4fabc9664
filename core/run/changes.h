/* What differs between two stored plans, in words. */
#ifndef ABLATE_RUN_CHANGES_H
#define ABLATE_RUN_CHANGES_H

#include "base/text.h"

#include <jansson.h>

typedef struct plan_changes {
    size_t settings; /* how many have kept their name but not their identity */
    strings reasons; /* "train.epochs: 8 -> 4", "trick tta changed"; the caller's to free */
} plan_changes;

/* Both have an "identity" for each setting, and "sources". `before` may be NULL. */
plan_changes changes_between(const json_t *before, const json_t *now);

#endif
