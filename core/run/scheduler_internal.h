/* Shared by scheduler.c, which keeps workers alive, dispatch.c, which gives them trials, and
 * wind_down.c, which lets them save. */
#ifndef ABLATE_RUN_SCHEDULER_INTERNAL_H
#define ABLATE_RUN_SCHEDULER_INTERNAL_H

#include "run/scheduler.h"
#include "run/workers.h"

typedef enum lane_state {
    LANE_OPENING,
    LANE_IDLE,
    LANE_PREPARING,
    LANE_WORKING,
    LANE_LOST, /* its device did not open, or did not come back after a crash */
} lane_state;

/* A slot, and whichever worker fills it at present. */
typedef struct lane {
    lane_state state;
    json_t *opened;  /* the first reply to "open" */
    size_t prepared; /* settings that the preflight has come to */
    job current;
    char *log;
    double sent_at, limit_s;
    /* The failure of `current`, while a new worker finds out whether the device was at fault. */
    json_t *suspect;
    double suspect_wall_s;
    char *absence; /* why its device never opened */
} lane;

struct crew {
    crew_context context;
    worker_set *workers;
    lane *lanes; /* room for SLOTS_MOST */
    bool spread; /* the devices were found, not named */
    size_t trials_run;
    bool refused_checkpoint;
};

size_t crew_count(const crew *self, lane_state state);
/* Replaces the lane's worker. */
ablate_status crew_restart(crew *self, size_t index, ablate_error *error);
/* Waits a moment for an event of a lane that is preparing or working; anything else is dealt with
 * here and reads as EVENT_QUIET. */
ablate_status crew_next_event(crew *self, worker_event *event, ablate_error *error);
/* Fails if a file has changed that the identities were made from. */
ablate_status crew_check_sources(const crew *self, source_use use, ablate_error *error);

/* Records the trials of a lane whose worker has replied with their outcomes. */
ablate_status crew_record_reply(crew *self, const crew_work *work, size_t index,
                                const json_t *reply, ablate_error *error);
/* That of a job's trial number `which`, for the caller to free. NULL if it keeps none. */
char *crew_checkpoint_of(const crew *self, const crew_work *work, const job *shared, size_t which);
/* Says what a lane's interrupted trial has left behind, if anything. */
void crew_tell_of_checkpoint(const crew *self, const crew_work *work, size_t index);
/* Interrupts the long trials under way, and waits while they save. */
void crew_wind_down(crew *self, const crew_work *work);

#endif
