/* The devices under test, what has been found about each, and the checks that find it. */
#ifndef ABLATE_PROBE_SUBJECT_H
#define ABLATE_PROBE_SUBJECT_H

#include "machine/nvml.h"
#include "probe/probe.h"
#include "probe/record.h"

#include <ablate/ops/probe.h>
#include <ablate/ops/tensor.h>

#include <stdatomic.h>

typedef struct probe_run probe_run;

/* What the gauges showed during the burn: extremes, and counts of samples. */
typedef struct readings {
    double clock_mhz, temperature_c, power_w, power_capped, heat, hardware;
} readings;

/* One device. Only one thread works on it at a time. */
typedef struct subject {
    probe_run *run;
    char *id;   /* "cuda:1" */
    char *name; /* "NVIDIA H100 80GB HBM3" */
    ablate_device *handle;
    const ablate_tensor_ops *tensor;
    const ablate_probe_ops *probe; /* may be NULL */
    nvml_gpu gpu;

    void **held; /* memory of the current check */
    size_t held_count;
    ablate_status status; /* of opening, and then of the current check's allocations */
    ablate_error error;

    readings seen;
    double figures[FIGURE_COUNT]; /* NAN until measured */
    verdict verdicts[CHECK_COUNT];
    char *notes[CHECK_COUNT]; /* may be NULL */
} subject;

struct probe_run {
    const probe_request *request;
    probe_sizes sizes;
    const char *backend_name;
    const ablate_backend *backend;
    nvml *library;
    subject *subjects;
    size_t count;
    atomic_bool burning;
    int burn_samples;
};

/* Makes the device the calling thread's. */
void subject_enter(subject *self);
/* Memory until `subject_finish`. After a failure it gives NULL, and sets `status`. */
void *subject_take(subject *self, size_t bytes);
ablate_tensor subject_take_tensor(subject *self, ablate_tensor shape);
/* Waits for the device, and returns the time by `clock_seconds`, or NAN if the device is lost. */
double subject_drain(subject *self);
/* An invalid check keeps no figures. */
__attribute__((format(printf, 4, 5))) void subject_judge(subject *self, probe_check check,
                                                         verdict found, const char *format, ...);
/* Releases the check's memory. Lack of memory overrules its verdict, and so does a lost device. */
void subject_finish(subject *self, probe_check check);

/* Runs `work` on every device at once, a thread for each, and `meanwhile`, if any, in this one. */
void subjects_together(probe_run *run, void (*work)(subject *), void (*meanwhile)(probe_run *));

/* copies.c */
void check_transfer(subject *self); /* and PCIe, which it puts under load */
void check_memory(subject *self);
void check_peers(probe_run *run);
void check_all_reduce(probe_run *run);

/* products.c */
const char *product_format(subject *self);
void check_matmul(subject *self);
void check_burn(probe_run *run);

/* training.c */
void check_training(subject *self);
void check_stragglers(probe_run *run);

#endif
