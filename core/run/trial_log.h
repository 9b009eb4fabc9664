/* Sends what plugins print while they train to their trial's log. */
#ifndef ABLATE_RUN_TRIAL_LOG_H
#define ABLATE_RUN_TRIAL_LOG_H

/* Before a second thread trains. Threads share their descriptors, so from here on it is the C
 * library's `stdout` and `stderr` that lead to each thread's own log. */
void trial_log_by_thread(void);

/* Borrows the descriptor until `trial_log_end`. */
void trial_log_begin(int log);
void trial_log_end(void);

#endif
