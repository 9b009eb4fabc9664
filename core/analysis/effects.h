/* Main effects and interactions of a full factorial.
 *
 * Each seed that ended well in every cell gives one value of each effect, and the effect's t test
 * is over those values. A main effect is the change from one toggle, and the interaction of two is
 * AB - A - B + neither; both are averaged over the states of the other toggles. */
#ifndef ABLATE_ANALYSIS_EFFECTS_H
#define ABLATE_ANALYSIS_EFFECTS_H

#include "analysis/analysis.h"

/* With more factors than this, interactions of three or more are left out. */
#define EFFECTS_ALL_ORDERS_UP_TO 4

typedef struct effect {
    char *name;        /* "no-tta", "no-tta × no-flip" */
    const char *point; /* of the sweep, as in settings' names; "" without one */
    size_t order;      /* how many factors it is of */
    size_t seed_count;
    stats_estimate estimate;
    double p_holm;
} effect;

/* Point by point: the main effects, then the interactions, the largest of each order first. */
typedef struct effect_list {
    effect *items;
    size_t count;
} effect_list;

/* Empty unless the design is a factorial. */
effect_list effects_estimate(const analysis *analysed);
void effects_free(effect_list *self);

#endif
