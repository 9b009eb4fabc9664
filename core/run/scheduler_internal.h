/* Shared by scheduler.c, which keeps workers alive, dispatch.c, which gives them trials, and
 * wind_down.c, which lets them save. */
#ifndef ABLATE_RUN_SCHEDULER_INTERNAL_H
#define ABLATE_RUN_SCHEDULER_INTERNAL_H

#include "run/scheduler.h"
#include "run/workers.h"

typedef enum worker_phase {
    WORKER_OPENING,
    WORKER_IDLE,
    WORKER_PREPARING,
    WORKER_WORKING,
    WORKER_LOST, /* its device did not open, or did not come back after a crash */
} worker_phase;

/* A slot, and whichever worker fills it at present. */
typedef struct worker_state {
    worker_phase state;
    json_t *opened;  /* the first reply to "open" */
    size_t prepared; /* settings that the preflight has come to */
    job current;
    char *log;
    double sent_at, limit_s;
    /* The failure of `current`, while a new worker finds out whether the device was at fault. */
    json_t *suspect;
    double suspect_wall_s;
    char *absence; /* why its device never opened */
} worker_state;

struct scheduler {
    scheduler_context context;
    worker_set *workers;
    worker_state *worker_states; /* room for DEVICE_SLOTS_MOST */
    bool spread;                 /* the devices were found, not named */
    size_t trials_run;
    bool refused_checkpoint;
};

size_t scheduler_count(const scheduler *self, worker_phase state);
/* Replaces the slot's worker. */
ablate_status scheduler_restart(scheduler *self, size_t index, ablate_error *error);
/* Waits a moment for an event of a worker that is preparing or working; anything else is dealt with
 * here and reads as EVENT_QUIET. */
ablate_status scheduler_next_event(scheduler *self, worker_event *event, ablate_error *error);
/* Fails if a file has changed that the identities were made from. */
ablate_status scheduler_check_sources(const scheduler *self, source_use use, ablate_error *error);

/* Records the trials of a worker that has replied with their outcomes. */
ablate_status scheduler_record_reply(scheduler *self, const scheduler_work *work, size_t index,
                                     const json_t *reply, ablate_error *error);
/* That of a job's trial number `which`, for the caller to free. NULL if it keeps none. */
char *scheduler_checkpoint_of(const scheduler *self, const scheduler_work *work, const job *shared,
                              size_t which);
/* Says what a worker's interrupted trial has left behind, if anything. */
void scheduler_tell_of_checkpoint(const scheduler *self, const scheduler_work *work, size_t index);
/* Interrupts the long trials under way, and waits while they save. */
void scheduler_wind_down(scheduler *self, const scheduler_work *work);

#endif
