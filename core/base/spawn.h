/* The one way to start a child process, and how to end it. */
#ifndef ABLATE_BASE_SPAWN_H
#define ABLATE_BASE_SPAWN_H

#include "base/text.h"

#include <signal.h>
#include <stdbool.h>
#include <sys/types.h>

enum { SPAWN_NO_FILE = -1, SPAWN_EXTRA_FILE = 3 };

typedef enum spawn_group { SPAWN_SAME_GROUP, SPAWN_NEW_GROUP, SPAWN_NEW_SESSION } spawn_group;

/* Only `words` is needed. */
typedef struct spawn_request {
    char *const *words;         /* they end with NULL */
    const char *program;        /* NULL: the first word, which is looked up in PATH */
    const char *folder;         /* to work in */
    const strings *environment; /* NAME=VALUE, over this process's; a later one wins */
    /* What become its files 0 to 3, in this order. 0: as here. SPAWN_NO_FILE: /dev/null. */
    int input, output, errors, extra;
    spawn_group group;
    bool dies_with_parent;
    const sigset_t *blocked; /* NULL: none, and SIGXFSZ is not ignored, as after a shell */
} spawn_request;

/* Returns once the program runs. -1 if it cannot, and `errno` says why. */
pid_t spawn_start(const spawn_request *request);

/* Starts it and waits for its end. Returns the wait status, or -1 as above. Its standard output
 * is added to `output`, unless that is NULL. */
int spawn_run(spawn_request request, text *output);

/* Ending processes, so that none outlives the trial that started it. */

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
