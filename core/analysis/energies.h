/* Joins the results of `ablate energy` to the results. They go by identity, so a setting never gets
 * the joules of another version of itself. */
#ifndef ABLATE_ANALYSIS_ENERGIES_H
#define ABLATE_ANALYSIS_ENERGIES_H

#include "analysis/results.h"

/* Adds the passes of a run folder. For each setting and type of device, the newest result that is
 * not void counts. */
void energies_read(results *subject, const char *folder);

/* `preferred` if a setting was measured on it, else the type of device on which the most were. NULL
 * if none was measured. */
const char *energies_device(const results *subject, const char *preferred);
/* The joules above idle for one trial, or NaN. `device` may be NULL. */
double energies_trial_j(const results *subject, const results_setting *setting, const char *device);

#endif
