/* Finds the tricks that would never act: those whose option `start` is a duration that is not
 * before the end of the training, or before their own `until`. */
#ifndef ABLATE_PLAN_IDLE_TRICKS_H
#define ABLATE_PLAN_IDLE_TRICKS_H

#include "base/text.h"

#include <jansson.h>

/* Adds a sentence for each. With `steps` 0, for those that the resolved configuration alone shows.
 * Otherwise for the others, where epochs meet steps. */
void idle_tricks_describe(strings *sentences, const json_t *config, int64_t steps_per_epoch,
                          int64_t steps);

#endif
