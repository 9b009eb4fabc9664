/* Shared by crew.c, which keeps workers alive, and dispatch.c, which gives them trials. */
#ifndef ABLATE_RUN_CREW_INTERNAL_H
#define ABLATE_RUN_CREW_INTERNAL_H

#include "run/crew.h"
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
};

size_t crew_count(const crew *self, lane_state state);
/* Replaces the lane's worker. */
ablate_status crew_restart(crew *self, size_t index, ablate_error *error);
/* Waits a moment for an event of a lane that is preparing or working; anything else is dealt with
 * here and reads as EVENT_QUIET. */
ablate_status crew_next_event(crew *self, worker_event *event, ablate_error *error);
/* Fails if a file has changed that the identities were made from. */
ablate_status crew_check_sources(const crew *self, source_use use, ablate_error *error);

#endif
