/* A measuring pass: one worker on one device runs windows of trials, one setting at a time. It
 * writes a journal, and no trial records.
 *
 * The first failure or signal sticks: later calls return at once, and `pass_close` reports it. */
#ifndef ABLATE_MEASURE_PASS_H
#define ABLATE_MEASURE_PASS_H

#include "machine/nvml.h"
#include "plan/plan.h"
#include "run/device_slots.h"

typedef struct pass pass;

/* All is borrowed for the pass's life. */
typedef struct pass_request {
    const char *kind; /* of the journal */
    const plan *experiment;
    const plan_setting *const *settings; /* those to measure */
    size_t setting_count;
    registry *plugins;
    const char *folder;
    const device_slot *place;
    const char *kernels; /* forces a kernel path, or NULL */
    bool needs_device;   /* even if the trials are an outside program's */
} pass_request;

typedef struct pass_result {
    json_t *journal;   /* the caller's to free; NULL if the pass did not begin */
    bool has_failures; /* a trial crashed or timed out */
    int signal;        /* what interrupted the pass, or 0 */
} pass_result;

/* Opens the device and sets each setting up. A refusal leaves no file. */
pass *pass_open(const pass_request *request);
/* Frees the pass. An interruption is ABLATE_OK. */
ablate_status pass_close(pass *self, pass_result *result, ablate_error *error);
bool pass_goes_on(const pass *self);

/* The device's type, and its gauges, which read NaN if it is no GPU. */
const char *pass_device_name(const pass *self);
nvml_gpu pass_gpu(const pass *self);

/* A window lasts until it has both. */
typedef struct window_length {
    double seconds;
    int64_t trials;
} window_length;

typedef struct trial_window {
    size_t trials;
    double median_s;
    const char *metric;  /* "train_s" if each trial gave one, else "wall_s" */
    const char *failure; /* NULL, or why a trial ended the window; it lives as long as the pass */
} trial_window;

/* Trains on the setting's seeds from the first on, and round again. */
trial_window pass_train(pass *self, const plan_setting *setting, window_length length);
/* Frees `request`, which is one of worker.h's. The reply is the caller's to free, or NULL. */
json_t *pass_ask(pass *self, json_t *request);
void pass_sleep(pass *self, double seconds);

/* Adds to the journal, and frees `fields`. */
void pass_note(pass *self, json_t *fields);
/* A new object with the setting's name and identity, for an element of "settings". */
json_t *pass_describe_setting(const pass *self, const plan_setting *setting);

#endif
