/* Writing requests to a worker, and reading its replies. See worker.h. */
#ifndef ABLATE_RUN_REQUESTS_H
#define ABLATE_RUN_REQUESTS_H

#include "plan/plan.h"
#include "run/workers.h"

/* A new "run" request, without its "log". */
json_t *request_program(const plan *experiment, const plan_command *command, uint64_t seed,
                        const strings *environment);

/* The status in a reply, with its message in `error`. */
ablate_status reply_status(const json_t *reply, ablate_error *error);
/* The same for whatever came of a request: a reply, a death or a timeout. */
ablate_status event_status(const worker_event *event, ablate_error *error);

#endif
