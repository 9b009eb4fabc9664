/* Times a few steps of a setting, on several threads at once, for `--jobs auto`. */
#ifndef ABLATE_RUN_PACE_H
#define ABLATE_RUN_PACE_H

#include "engine/engine.h"

/* The request has "config", "seconds", and "threads": so many get it, and they start together.
 * The reply gains "steps_per_s", which is 0 for a training that is too short to be timed. */
ablate_status pace_measure(engine *trainer, const json_t *request, json_t *reply,
                           ablate_error *error);

#endif
