/* Trials of an outside program: the [command] of an experiment.
 *
 * A served program outlives its trial. It prints the line PROGRAM_READY, reads a line
 * {"keys": {...}, "out": folder} from its input, prints its metrics like any other, and so on until
 * its input ends. */
#ifndef ABLATE_RUN_PROGRAM_H
#define ABLATE_RUN_PROGRAM_H

#include "plan/plan.h"

#define PROGRAM_READY "ablate: ready"

/* A new "run" request for a worker, without its "log". `stem` names what the trial leaves: its own
 * folder, and its curve if that is wanted. */
json_t *program_request(const plan *experiment, const plan_setting *setting, uint64_t seed,
                        const strings *environment, const char *stem, bool wants_curve);

typedef struct running_program running_program;

/* What runs one trial after another. */
typedef struct program_host {
    const char *folder;     /* where programs start */
    const char *out_folder; /* where stems start */
    /* A program and all that it started are ended if this descriptor hangs up. With -1 the program
     * is in the foreground instead: it keeps our standard input and process group. */
    int lifeline;
    void (*on_start)(void);  /* if set, it is called as a served trial begins */
    running_program *server; /* NULL at first */
} program_host;

/* Call once, before any thread starts. The process becomes a subreaper and blocks SIGCHLD. */
void program_prepare_process(void);

/* Runs one trial, with its output going to `log`. With a lifeline, the process must have no other
 * children. Returns a new object:
 *
 *   outcomes    [one, as in outcome.h]
 *   stopped     by a signal from outside, it seems
 *   log_errno   of the first write to the log that failed, or 0
 *   startup_s   what a served program took to get ready for it */
json_t *program_run(program_host *host, const json_t *request, int log);
/* Ends the served program, if there is one. */
void program_host_close(program_host *host);

/* The file that the plan's command `name` stands for, for the caller to free. */
ablate_status program_locate(char **found, const char *name, const plan *experiment,
                             ablate_error *error);

#endif
