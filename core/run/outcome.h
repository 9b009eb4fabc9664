/* How one trial ended, in the form in which a worker sends it:
 *
 *     {"status": "ok", "cause": text, "metrics": {name: finite number}}
 *
 * Each function that returns a `json_t *` makes a new one. */
#ifndef ABLATE_RUN_OUTCOME_H
#define ABLATE_RUN_OUTCOME_H

#include "engine/engine.h"

/* `cause` may be any bytes, and becomes one line of valid text. */
json_t *outcome_failed(trial_status status, const char *cause);
json_t *outcome_of_training(const engine_result *result);

/* The JSON object on one line of a command's output, or NULL. The bare NaN and Infinity that
 * Python and printf write are accepted. */
json_t *outcome_parse_report(const char *line);
/* Judges the last such object. `headline` is the experiment's metric, or NULL. */
json_t *outcome_of_report(json_t *report, const char *headline);

trial_status outcome_status(const json_t *outcome);
/* NULL when there is none. */
const char *outcome_cause(const json_t *outcome);

#endif
