/* How one trial ended, in the form in which a worker sends it:
 *
 *     {"status": "ok", "cause": text, "metrics": {name: finite number}}
 *
 * Each function that returns a `json_t *` makes a new one. */
#ifndef ABLATE_RUN_OUTCOME_H
#define ABLATE_RUN_OUTCOME_H

#include "engine/engine.h"

/* `cause` may be any bytes, and becomes one line of valid text. Frees `metrics`. */
json_t *outcome_new(trial_status status, const char *cause, json_t *metrics);
json_t *outcome_failed(trial_status status, const char *cause);
json_t *outcome_of_training(const engine_result *result);

trial_status outcome_status(const json_t *outcome);
/* NULL when there is none. */
const char *outcome_cause(const json_t *outcome);

#endif
