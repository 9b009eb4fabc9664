/* The runner's side of its workers: it starts them, and waits for replies, deaths and signals.
 *
 * Each worker is a fresh image of the very file that this process runs, in a session of its own.
 * So this process never shares a GPU's state, a rebuild in mid-run changes nothing, and a
 * terminal's Ctrl-C reaches the runner alone. A guest is a worker that is only a thread in the
 * process of another, its host, and ends with it. */
#ifndef ABLATE_RUN_WORKERS_H
#define ABLATE_RUN_WORKERS_H

#include "run/worker.h"

#include <jansson.h>

typedef struct worker_set worker_set;

typedef enum worker_event_kind {
    EVENT_QUIET, /* nothing happened for a moment */
    EVENT_REPLY,
    EVENT_DEATH,   /* the worker ended by itself */
    EVENT_TIMEOUT, /* the worker overran its time limit, and its process has been ended */
    EVENT_SIGNAL,
} worker_event_kind;

typedef struct worker_event {
    worker_event_kind kind;
    size_t worker;
    json_t *reply;   /* the caller's to free */
    int wait_status; /* of a death */
    double limit_s;  /* of a timeout */
} worker_event;

/* Room for `count` workers, none of them started. */
worker_set *workers_new(size_t count);
/* Makes room for `count` in all. */
void workers_grow(worker_set *self, size_t count);
/* Ends every worker, and gives signals their usual effect again. Accepts NULL. */
void workers_free(worker_set *self);

/* From now on SIGINT, SIGTERM and SIGHUP are events. */
void workers_catch_signals(worker_set *self);
/* The signal that has arrived, or that does within `wait_s`; else 0. */
int workers_signal(worker_set *self, double wait_s);
/* From now on `workers_wait` reports only a further signal, which says to wait no longer. */
void workers_linger(worker_set *self);

/* Ends the worker first, if it is running. */
ablate_status workers_start(worker_set *self, size_t worker, const worker_options *options,
                            ablate_error *error);
/* Starts a guest, which needs no answer from the host, only that it be idle. */
ablate_status workers_attach(worker_set *self, size_t guest, size_t host, ablate_error *error);
/* Whose process the worker is in, or was in last. */
size_t workers_host(const worker_set *self, size_t worker);
/* Ends its process, and so all workers in it. Only a guest that is idle can end by itself. */
void workers_stop(worker_set *self, size_t worker);
/* Sends SIGTERM, which a worker that keeps a checkpoint puts off until it has saved. */
void workers_interrupt(worker_set *self, size_t worker);
/* Frees `request`. A limit of 0 is none. */
void workers_send(worker_set *self, size_t worker, json_t *request, double limit_s);

/* A reply comes before a signal and its own time limit, so no finished trial is thrown away. */
worker_event workers_wait(worker_set *self);
/* What came of a request. The message of a death or a timeout starts with `if_lost`. */
ablate_status event_status(const worker_event *event, const char *if_lost, ablate_error *error);

#endif
