/* Sends what plugins print while they train to their trial's log. */
#ifndef ABLATE_RUN_TRIAL_LOG_H
#define ABLATE_RUN_TRIAL_LOG_H

#include <stdbool.h>

/* Before a second thread trains. Threads share their descriptors, so from here on it is the C
 * library's `stdout` and `stderr` that lead to each thread's own log. */
void trial_log_by_thread(void);

/* Borrows the descriptor until `trial_log_end`. With `alone`, no other thread trains meanwhile, so
 * the log also gets what bypasses those streams, such as the C library's last words. */
void trial_log_begin(int log, bool alone);
void trial_log_end(void);

#endif
