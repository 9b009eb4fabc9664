/* Runs what a folder lacks of a plan. Progress and messages go to standard error. */
#ifndef ABLATE_RUN_RUN_H
#define ABLATE_RUN_RUN_H

#include "run/device_slots.h"
#include "run/prices.h"
#include "run/queue.h"

typedef struct run_request {
    plan *experiment; /* it gains its identities, and what the rounds decide */
    registry *plugins;
    const char *folder;
    device_slot_list *slots; /* an open-ended list is spread over the devices that are found */
    const char *kernels;     /* forces a kernel path, or NULL */
    shard part;
    budget limit;
    bool retry_failed;
    bool accept_rebuild; /* see rebuild.h */
    save_request save;
    double checkpoint_every_s; /* 0: never */
    double sample_every_s;     /* of the GPUs' use and power; 0: never */
    double started_at;         /* of the process, by `clock_seconds` */
} run_request;

typedef struct run_result {
    records_store *store; /* the folder's trials */
    json_t *stored;       /* the plan as stored, with identities */
    size_t broken;        /* its trials that stand as crashed or timed out */
    bool over_budget;     /* it stopped for that reason, with trials left */
    int signal;           /* what interrupted the run, or 0 */
} run_result;

/* ABLATE_BAD_INPUT means that nothing was run or written. An interruption is ABLATE_OK. No process
 * is left when it returns, and `result` must be freed whatever the outcome. */
ablate_status run_plan(run_result *result, const run_request *request, ablate_error *error);
void run_result_free(run_result *result);

#endif
