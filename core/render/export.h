/* The results' trials as CSV, which `import_csv` reads back. */
#ifndef ABLATE_RENDER_EXPORT_H
#define ABLATE_RENDER_EXPORT_H

#include "analysis/results.h"

#include <stdio.h>

/* setting, seed, status; the metrics, headline first; the times; device, host; where any trial has
 * one: shared, stage, cause; the headline; the identity; and each key that is varied. */
void export_trials(FILE *out, const results *subject);

#endif
