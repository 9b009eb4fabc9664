/* A setting whose network is looked into. Its data set gives only its shape: the examples are
 * noise, so a published one needs no files. */
#ifndef ABLATE_INSPECT_SUBJECT_H
#define ABLATE_INSPECT_SUBJECT_H

#include "base/grid.h"
#include "engine/inspect.h"

struct plan;

typedef struct subject {
    registry *plugins;
    json_t *config;
    ablate_data_shape data;      /* the caller may change the sides */
    int64_t batch_size, workers; /* and the batch's size */
    const plugin *model;
} subject;

/* `self` must be freed whatever the outcome. */
ablate_status subject_open(subject *self, registry *plugins, const json_t *config,
                           ablate_error *error);
void subject_free(subject *self);

/* As `engine_inspect`, in the first steps of a long training on the noise. */
ablate_status subject_inspect(subject *self, engine *trainer,
                              void (*look)(struct training *run, void *context), void *context,
                              ablate_error *error);

/* layers.c. Builds each setting's network, if its data set gives a shape without its files. */
ablate_status networks_check(const struct plan *experiment, const registry *plugins,
                             ablate_error *error);

/* Each of these makes a table, which the caller frees, or leaves it NULL. */

/* layers.c. The layers, their shapes, parameters and FLOPs. */
ablate_status subject_list_layers(grid **table, const subject *self, ablate_error *error);
/* gradients.c. On the CPU. With a table and ABLATE_FAILED, some gradient is wrong. */
ablate_status subject_check_gradients(grid **table, subject *self, ablate_error *error);
/* bench.c. Each time is the median of `repeats`. */
ablate_status subject_bench(grid **table, subject *self, engine *trainer, int repeats,
                            ablate_error *error);

#endif
