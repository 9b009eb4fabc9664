/* One trial of an outside program: the [command] of an experiment. */
#ifndef ABLATE_RUN_PROGRAM_H
#define ABLATE_RUN_PROGRAM_H

#include "plan/plan.h"

typedef struct program_request {
    const strings *words;
    const char *folder;         /* where it starts */
    const strings *environment; /* NAME=VALUE, on top of this process's own */
    const char *headline;       /* the metric that it must report, or NULL */
    int log;                    /* receives its standard output and error */
    /* The program and all that it started are ended if this descriptor hangs up. With -1 the
     * program is in the foreground instead: it keeps our standard input and process group. */
    int lifeline;
} program_request;

typedef struct program_result {
    json_t *outcome; /* see outcome.h; the caller's to free */
    bool stopped;    /* by a signal from outside, it seems */
    int log_errno;   /* of the first write to the log that failed, or 0 */
} program_result;

/* Call once, before any thread starts. The process becomes a subreaper and blocks SIGCHLD. */
void program_prepare_process(void);

/* With a lifeline, the process must have no other children, for it ends with none. */
program_result program_run(const program_request *request);

/* A new "run" request for a worker, without its "log". */
json_t *request_program(const plan *experiment, const plan_command *command, uint64_t seed,
                        const strings *environment);

/* The file that the plan's command `name` stands for, for the caller to free. */
ablate_status program_locate(char **found, const char *name, const plan *experiment,
                             ablate_error *error);

#endif
