/* A study's trials as CSV, which `records_import_csv` reads back. */
#ifndef ABLATE_TABLES_EXPORT_H
#define ABLATE_TABLES_EXPORT_H

#include "tables/study.h"

#include <stdio.h>

/* setting, seed, status; the metrics, headline first; the times; device, host; and where any trial
 * has one: shared, stage, cause. */
void export_trials(FILE *out, const study *subject);

#endif
