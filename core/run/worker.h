/* A worker process: it keeps a device and its data, and answers the runner's requests one by one.
 *
 *   request                                                    reply, besides "status" and "error"
 *   {"do": "open", "first": config or null}                    "backend", "device", "kernels"
 *   {"do": "prepare", "config"}
 *   {"do": "train", "configs", "seed", "log"}                  "outcomes", "log_errno"
 *   {"do": "run", ..., "log"}                                  see program.h
 *   {"do": "watch", ...}                                       see gpu_sampler.h
 *   {"do": "watched"}                                          the same
 *   {"do": "pace", ...}                                        see pace.h
 *   {"do": "room"}                                             "free_bytes", "peak_bytes"
 *   {"do": "host"}, with a socket                              no reply
 *   {"do": "nothing"}
 *   {"do": "reference", "seconds"}                             "tflop", "seconds", "exact"
 *
 * A reply has the "phases" of its work. That to "open" also has the clock's reading "opening_at",
 * and perhaps a "uuid"; with "needs_device": true, a device is opened without "first" too.
 * "train" also takes the fields of a `save_request`: "save", "curve_epochs"; and "stems", which
 * start with "./" for the run folder.
 * With "checkpoint": {"identity", "sources", "every_s"}, "train" resumes from one if it is there,
 * and its reply has "resumed_s" and "checkpoint_refused". Unless "every_s" is 0, a signal then ends
 * the worker only once it has saved.
 * "status" is an `ablate_status`. Without a device, only "run" and "watch" may follow.
 * With a "turn" in "open", the worker lists what its device's name stands for, as "visible" in a
 * reply of any status; if that is several devices, it opens number "turn" modulo their count.
 * If "open" has replied "hosts": true, "host" starts a guest: a thread that serves that socket as
 * a worker of its own on the same device. "train" with "alone": true has the process to itself,
 * and frees its memory afterwards, for the next such trial.
 * As a served trial begins, {"started": true} comes ahead of the reply.
 * The worker ends when the runner hangs up or dies. */
#ifndef ABLATE_RUN_WORKER_H
#define ABLATE_RUN_WORKER_H

#include "base/spawn.h"

#include <ablate/plugin.h>

/* The descriptor on which a worker finds its socket. */
enum { WORKER_SOCKET = SPAWN_EXTRA_FILE };

typedef struct worker_options {
    const char *device, *kernels;
    int64_t threads;
    const char *run_folder;     /* a request's "log" starts here */
    const char *program_folder; /* where outside programs start */
    const strings *python;      /* objects to import first, or NULL; see python.h */
    bool expects_guests;
} worker_options;

ablate_status worker_serve(const worker_options *options, ablate_error *error);

#endif
