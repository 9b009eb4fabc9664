/* What the columns and states mean in the tables of W&B, MLflow, Optuna and Ray Tune. */
#ifndef ABLATE_STORE_TRACKERS_H
#define ABLATE_STORE_TRACKERS_H

#include "store/trial.h"

/* The name without a prefix such as "params.", "config/" or "metrics.". It points into `column`. */
const char *tracker_bare_name(const char *column);
/* Whether its prefix says that it is an input of the run. */
bool tracker_is_parameter(const char *column);
/* "params_seed", "random_seed", "random_state". */
bool tracker_is_seed(const char *column);
bool tracker_is_run_id(const char *column);
/* Whether it is a run's name, or its group's. */
bool tracker_is_label(const char *column);
/* How surely it counts the steps of a run: 0 for not at all. */
int tracker_step_rank(const char *column);

typedef enum tracker_state { STATE_UNKNOWN, STATE_ENDED, STATE_UNDER_WAY } tracker_state;

/* Takes our own statuses too. Sets `status` for a run that has ended. */
tracker_state tracker_read_state(trial_status *status, const char *word);

/* The cause of a failure that has only its state to show for it starts with this. */
#define TRACKER_CAUSE "state "

/* W&B exports a chart, over any axis, with the columns "RUN - METRIC", and those with __MIN and
 * __MAX. */
bool tracker_ends_chart(const char *column);

#endif
