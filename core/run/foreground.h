/* One trial in the calling process, with no time limit and no record, so that a debugger can
 * follow it. The loss, or a command's output, goes to standard error as it comes. */
#ifndef ABLATE_RUN_FOREGROUND_H
#define ABLATE_RUN_FOREGROUND_H

#include "plan/plan.h"
#include "run/device_slots.h"
#include "store/saved.h"

typedef struct foreground_request {
    const plan *experiment;
    const plan_setting *setting;
    uint64_t seed;
    registry *plugins;
    const device_slot *place;
    const char *kernels; /* forces a kernel path, or NULL */
    save_request save;
    const char *folder;        /* of the saved files */
    const char *checkpoint;    /* its path, or NULL */
    double checkpoint_every_s; /* 0: only when interrupted */
    bool accept_rebuild;       /* see rebuild.h */
} foreground_request;

/* `outcome` is as in outcome.h, and the caller's to free. With a checkpoint, a signal ends the
 * process once that is saved; a trial that finishes removes it. */
ablate_status foreground_run(json_t **outcome, const foreground_request *request,
                             ablate_error *error);

#endif
