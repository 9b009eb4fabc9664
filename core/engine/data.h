/* A data set: read by its plugin, checked, and then kept on the device for many trials. */
#ifndef ABLATE_ENGINE_DATA_H
#define ABLATE_ENGINE_DATA_H

#include "engine/device.h"
#include "loader/instance.h"

#include <ablate/ops/image.h>

typedef struct dataset {
    plugin_instance source; /* owns the host's copy */
    ablate_data_shape shape;
    ablate_split train, test;
    char remarks[sizeof((ablate_data){0}.remarks)];

    const device *device; /* NULL until it is uploaded */
    void *memory;
    ablate_images train_images, test_images; /* the latter without labels */
    ablate_tensor vectors;                   /* the training rows, then the test rows */
    bool is_drawn;
    uint64_t drawn_seed;
} dataset;

/* Runs `source`, which the caller has filled in. It touches no device, so any thread may do it. */
ablate_status dataset_read(dataset *self, const char *folder, ablate_error *error);
ablate_status dataset_upload(dataset *self, const device *target, ablate_error *error);
/* Gives an uploaded data set the seed's examples, if they differ from seed to seed. */
ablate_status dataset_draw(dataset *self, uint64_t seed, ablate_error *error);
/* Accepts a zeroed or half-built one. */
void dataset_free(dataset *self);

/* Some of a data set's rows. The labels are on the host. Tokens have only the numbers. */
typedef struct data_rows {
    int64_t first, count; /* within their split */
    const int32_t *labels;
    ablate_images images;
    ablate_tensor vectors;
} data_rows;

/* Only the training rows have labels on the device. */
typedef struct data_cut {
    data_rows train, validation, test;
} data_cut;

/* Takes the first rows up to each limit (0: all), and holds out the last of the training rows. */
ablate_status dataset_cut(data_cut *cut, const dataset *self, int64_t train_limit,
                          int64_t test_limit, int64_t validation, ablate_error *error);

#endif
