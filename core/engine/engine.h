/* The built-in trainer: a resolved configuration and a seed in, metrics out.
 *
 * An engine keeps its device, its data and its memory between trials, so that a change of setting
 * costs next to nothing. No result depends on what the engine ran before. A configuration is a flat
 * object of full keys and typed values, and is only borrowed for the call. */
#ifndef ABLATE_ENGINE_ENGINE_H
#define ABLATE_ENGINE_ENGINE_H

#include "base/memory.h"
#include "base/text.h"
#include "engine/device.h"
#include "store/journal.h"
#include "store/saved.h"
#include "store/trial.h"

#include <jansson.h>

typedef struct engine engine;

/* The data is read from `data_folder()`. With `first`, which may be NULL, that
 * configuration's data is read while the device starts. `plugins` must outlive the engine. */
ablate_status engine_open(engine **self, struct registry *plugins, const device_spec *spec,
                          const json_t *first, ablate_error *error);
/* Accepts NULL. */
void engine_close(engine *self);
FREED_BY(engine_close, engine)

/* Engines on several threads can keep one copy of a data set, if their device has the "sharing"
 * family. This gives one that the engine holds, or NULL. It lasts until that engine is closed. */
struct device_data *engine_lend_data(engine *self);
/* As `engine_open`, on the same hardware as the lender. */
ablate_status engine_open_guest(engine **self, struct registry *plugins, const device_spec *spec,
                                const json_t *first, struct device_data *lent, ablate_error *error);

/* Gives the device back what the last trials took. */
void engine_release_memory(engine *self);

/* For its back end's name and `info`: the device's name, kernel path and peak memory. */
const device *engine_device(const engine *self);

/* What the user should hear of the device and the data since the last call, a line each. */
strings engine_take_notes(engine *self);

/* Where its time has gone since the last call. */
phase_times engine_take_phases(engine *self);

/* Loads the data, sets every plugin up and allocates, but trains nothing. Bad data, unsuitable
 * shapes and too small a device are ABLATE_BAD_INPUT, and leave the engine usable. */
ablate_status engine_preflight(engine *self, const json_t *config, ablate_error *error);

#define ENGINE_MAX_METRICS 48

/* Metrics: accuracy, error, loss, their val_ forms if rows are held out, train_loss, train_s,
 * steps, peak_memory_mib, and those that the feed and plugins add; tokens have no accuracy or
 * error. A diverged trial has only the times, counts and memory. The names live until the next call
 * of the engine. */
typedef struct engine_result {
    trial_status status; /* TRIAL_OK or TRIAL_DIVERGED */
    char cause[128];     /* empty when ok */
    trial_metric metrics[ENGINE_MAX_METRICS];
    size_t metric_count;
} engine_result;

/* Where a training keeps its checkpoint, and what came of that. It resumes from one that is there,
 * and never removes it. Notes and warnings go to standard error. */
typedef struct checkpointing {
    const char *path;
    /* A checkpoint must have the same identity and seed. `sources` are as in run/identity.h, and
     * only help to say what differs. */
    const char *identity;
    const json_t *sources;
    const char *accepted_identity; /* or this one, of an earlier build; may be NULL */
    double every_s;                /* of training */
    double least_s;                /* a whole training that takes less is not saved when it stops */
    bool (*must_stop)(void);       /* asked after each step */

    double resumed_s; /* the training time that the checkpoint brought */
    bool refused;     /* it is damaged or another trial's; the status is ABLATE_BAD_INPUT */
    bool stopped;     /* the status is ABLATE_FAILED */
} checkpointing;

typedef struct engine_job {
    /* One training serves them all, so they may differ only in prediction-only tricks. */
    const json_t *const *configs;
    size_t config_count;
    uint64_t seed;
    /* Optional: hears each step's mean loss, with `step` from 1. It makes every step wait. */
    void (*on_loss)(void *listener, int64_t step, int64_t steps, double loss);
    void *listener;
    /* Optional: files to write, off the clock, with a stem for each configuration. */
    save_request save;
    char *const *stems;
    checkpointing *checkpoint; /* optional */
} engine_job;

/* Fills one result for each configuration. After ABLATE_FAILED the device may be lost, so the
 * engine is only good for closing. */
ablate_status engine_train(engine *self, const engine_job *job, engine_result *results,
                           ablate_error *error);

#endif
