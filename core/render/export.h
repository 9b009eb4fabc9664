/* The results' trials as CSV, which `records_import_csv` reads back. */
#ifndef ABLATE_RENDER_EXPORT_H
#define ABLATE_RENDER_EXPORT_H

#include "analysis/results.h"

#include <stdio.h>

/* setting, seed, status; the metrics, headline first; the times; device, host; and where any trial
 * has one: shared, stage, cause. */
void export_trials(FILE *out, const results *subject);

#endif
