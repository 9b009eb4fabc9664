#ifndef ABLATE_BASE_CLOCK_H
#define ABLATE_BASE_CLOCK_H

#include <stdbool.h>

/* Seconds on a clock that never jumps, and that the processes of one machine share. */
double clock_seconds(void);
/* The date, in seconds. It may jump. */
double clock_since_1970(void);

/* Returned by value. */
typedef struct date_text {
    char string[32];
} date_text;

/* "2026-01-31T12:00:00Z", or for a file's name "20260131T120000Z". A date before 1970 or beyond all
 * reason, NaN too, counts as 0. */
date_text clock_print(double seconds, bool for_name);

#endif
