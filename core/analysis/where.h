/* --where: conditions on the values of a sweep's points. */
#ifndef ABLATE_ANALYSIS_WHERE_H
#define ABLATE_ANALYSIS_WHERE_H

#include "analysis/results.h"

/* Sets `excluded` on each point that fails a condition: KEY=A[,B], KEY!=A[,B], or KEY<NUMBER with
 * <, <=, > or >=. Refuses a key that is not swept, a value that no point has, and conditions that
 * leave no point. */
ablate_status where_apply(results *subject, const char *const *conditions, size_t count,
                          ablate_error *error);

#endif
