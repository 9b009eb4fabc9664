/* One trial in the calling process, with no time limit and no record, so that a debugger can
 * follow it. The loss, or a command's output, goes to standard error as it comes. */
#ifndef ABLATE_RUN_SINGLE_H
#define ABLATE_RUN_SINGLE_H

#include "plan/plan.h"
#include "records/saved.h"
#include "run/slots.h"

typedef struct single_request {
    const plan *experiment;
    const plan_setting *setting;
    uint64_t seed;
    registry *plugins;
    const slot *place;
    const char *kernels; /* forces a kernel path, or NULL */
    save_request save;
    const char *folder; /* of the saved files */
} single_request;

/* `outcome` is as in outcome.h, and the caller's to free. */
ablate_status single_run(json_t **outcome, const single_request *request, ablate_error *error);

#endif
