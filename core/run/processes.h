/* Ending processes, so that none outlives the trial that started it. */
#ifndef ABLATE_RUN_PROCESSES_H
#define ABLATE_RUN_PROCESSES_H

#include <stdbool.h>
#include <sys/types.h>

/* Waits that long for a child to end, and leaves it to be reaped. */
bool process_ends_within(pid_t child, double seconds);

/* Kills and reaps this process's children until it has none. In a subreaper that is every
 * descendant, even one that has detached itself. */
void processes_kill_descendants(void);

/* Kills whatever is left in the session that `leader` founded. */
void processes_kill_session(pid_t leader);

/* "exited with status 3" or "killed by SIGSEGV", for the caller to free. */
char *process_describe_end(int wait_status);
/* Whether it looks like the work of `kill` or a job scheduler, and not like a fault. */
bool process_was_stopped(int wait_status);

#endif
