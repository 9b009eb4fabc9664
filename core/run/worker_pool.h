/* The workers of a run, one in each slot: it starts them, has them try the settings, and replaces
 * those that die. The slots of one device are threads of one process wherever they can be.
 *
 * A function that is interrupted by a signal returns ABLATE_FAILED; see `worker_pool_signal`. */
#ifndef ABLATE_RUN_WORKER_POOL_H
#define ABLATE_RUN_WORKER_POOL_H

#include "base/progress.h"
#include "run/fingerprints.h"
#include "run/queue.h"
#include "run/run_log.h"
#include "run/workers.h"

/* All is borrowed for the pool's life. */
typedef struct worker_pool_context {
    const plan *experiment;
    device_slot_list *slots;
    const char *kernels;
    const char *run_folder;
    fingerprints *files;
    progress *display;
    run_log *journal;
    registry *plugins;
} worker_pool_context;

typedef enum worker_phase {
    WORKER_UNSTARTED, /* it may have to wait for the first worker on its device */
    WORKER_OPENING,
    WORKER_IDLE,
    WORKER_PREPARING, /* at any request but a job */
    WORKER_WORKING,
    WORKER_LOST, /* its device did not open, or did not come back after a crash */
} worker_phase;

/* A slot, and whichever worker fills it at present. */
typedef struct worker_state {
    worker_phase state;
    json_t *opened;  /* the first reply to "open" */
    size_t prepared; /* settings that the preflight has come to */
    char *absence;   /* why its device never opened */

    job current;   /* an idle worker may hold one that cannot start yet */
    bool alone;    /* no other thread of its process may work meanwhile */
    bool is_retry; /* its first attempt was lost among other trials */
    char *log;
    double sent_at;
    /* The failure of `current`, while a new worker finds out whether the device was at fault. */
    json_t *suspect;
    double suspect_wall_s;
} worker_state;

typedef struct worker_pool {
    worker_pool_context context;
    worker_set *workers;
    worker_state *states;  /* room for DEVICE_SLOTS_MOST */
    const json_t *sources; /* of the identities, once known; a new worker's data must match */
    bool spread;           /* the devices were found, not named */
    bool suits_threads;    /* all settings do, and the user has not asked for processes */
} worker_pool;

/* Starts the workers, and returns without waiting for them. */
ablate_status worker_pool_start(worker_pool **started, const worker_pool_context *context,
                                ablate_error *error);
/* Ends the workers, and all that they started. Accepts NULL. */
void worker_pool_free(worker_pool *self);

/* Waits until every worker has its device. The first to answer tells what an open-ended list of
 * slots stands for, and more workers start then; of such devices, one that works is enough. From
 * here on, signals are caught. */
ablate_status worker_pool_await_devices(worker_pool *self, ablate_error *error);
/* Text that a worker gave about its device: "backend", "device" or "kernels". NULL if the plan has
 * no use for the built-in trainer. */
const char *worker_pool_device_fact(const worker_pool *self, const char *name);
/* The type of each device in use, under which it is priced. */
strings worker_pool_device_types(const worker_pool *self);

/* Has each worker set up each setting once, and stops at the first that is refused. A setting that
 * crashes or hangs here is passed over: its trials will record that. */
ablate_status worker_pool_preflight(worker_pool *self, ablate_error *error);

/* Whether its trials may run beside others in one process: it is the built-in trainer's, needs no
 * Python, and has only plugins that suit threads. */
bool setting_suits_threads(const plan_setting *setting, const registry *plugins);
/* Whether further slots on a device are threads. Known once a device is open. */
bool worker_pool_uses_threads(const worker_pool *self);
/* Makes it so many slots on each device, and waits until the new ones have opened it. Only while
 * the workers are idle, and for a list that names each device equally often. */
ablate_status worker_pool_resize(worker_pool *self, size_t on_each, ablate_error *error);

size_t worker_pool_count(const worker_pool *self);
size_t worker_pool_count_in(const worker_pool *self, worker_phase state);
/* Whether two slots are, or were last, in the same process. */
bool worker_pool_share_a_process(const worker_pool *self, size_t one, size_t other);
/* Replaces the process that the slot's worker is in. Jobs under way there are kept, as retries. */
ablate_status worker_pool_restart(worker_pool *self, size_t index, ablate_error *error);
/* Waits a moment for an event of a worker that is preparing or working; anything else is dealt with
 * here and reads as EVENT_QUIET. */
ablate_status worker_pool_next_event(worker_pool *self, worker_event *event, ablate_error *error);
/* Fails if a file of that use has changed since the run began. */
ablate_status worker_pool_check_sources(const worker_pool *self, source_use use,
                                        ablate_error *error);

/* The signal that interrupted the run, or 0. Accepts NULL. */
int worker_pool_signal(worker_pool *self);

#endif
