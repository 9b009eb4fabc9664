/* The settings of several plans in one table. */
#ifndef ABLATE_ANALYSIS_MERGE_H
#define ABLATE_ANALYSIS_MERGE_H

#include "analysis/results.h"

/* Adds the settings of `other` that `self` lacks, and returns how many. With `by_keys`, a name that
 * is taken gets the keys in which the two recipes differ, if there are few. `other` must outlive
 * `self`'s use. */
size_t merge_results(results *self, const results *other, bool by_keys);

/* Where `other` runs some of the same settings, its seeds count for them too. */
void merge_seeds(plan *self, const plan *other);

#endif
