/* The trials of one round that are still to be run, handed out as jobs. */
#ifndef ABLATE_RUN_QUEUE_H
#define ABLATE_RUN_QUEUE_H

#include "base/hash.h"
#include "run/order.h"
#include "store/claims.h"
#include "store/saved.h"
#include "store/store.h"

/* A setting is given up after this many crashes in a row, each within this many seconds. */
enum { QUEUE_CRASHES_TO_GIVE_UP = 5, QUEUE_QUICK_CRASH_S = 30 };

/* The metric that holds a trial's seconds from request to reply. */
#define QUEUE_WALL_METRIC "wall_s"

typedef struct queue queue;

/* All is borrowed for the queue's life. */
typedef struct queue_context {
    const plan *experiment;
    const hash *identities;
    records_store *store;
    const char *run_folder;
    bool retry_failed;
    save_request save; /* ok trials that lack these files are run again, for the files alone */
} queue_context;

typedef struct shard {
    size_t index, count;
} shard;

/* Trials of one seed that share a training, each under a claim. */
typedef struct job {
    size_t *trials; /* for `queue_trial` */
    size_t count;
} job;

typedef struct queue_tally {
    size_t broken;   /* of this shard's trials, those that crashed or timed out */
    size_t given_up; /* not run, because their setting crashes again and again */
    size_t missing;  /* of any shard: still to be run */
} queue_tally;

queue *queue_new(const queue_context *context);
/* Accepts NULL. */
void queue_free(queue *self);

/* Takes note that the plan has gained settings. `identities` has them all. */
void queue_extend(queue *self, const hash *identities);
/* Starts a round: `seeds` has a list for each setting. Trials on record are left out. */
void queue_fill(queue *self, const seed_list *seeds, shard part);
/* The trials that are neither finished nor known to be needless. */
size_t queue_remaining(const queue *self);
const ordered_trial *queue_trial(const queue *self, size_t trial);

/* Reads the folder anew, and gives a job that nobody has done or is doing; it is empty when there
 * is none for now. The job goes back through one of the next two. */
ablate_status queue_take(queue *self, job *taken, claims *locks, ablate_error *error);
/* Call it for each trial of a job, after recording it. */
void queue_settle(queue *self, size_t trial, const trial_record *record);
/* Releases the claims and empties the job. Its unsettled trials will be handed out singly. */
void queue_return(queue *self, job *done, claims *locks);

/* Where the round stands, by the records that have been read. */
queue_tally queue_count(const queue *self);
bool queue_has_given_up(const queue *self, size_t setting);

#endif
