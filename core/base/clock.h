#ifndef ABLATE_BASE_CLOCK_H
#define ABLATE_BASE_CLOCK_H

/* Seconds on a clock that never jumps, and that the processes of one machine share. */
double clock_seconds(void);
/* The date, in seconds. It may jump. */
double clock_since_1970(void);

#endif
