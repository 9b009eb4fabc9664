/* A data set: read by its plugin, checked, and then kept on the device for many trials. */
#ifndef ABLATE_ENGINE_DATA_H
#define ABLATE_ENGINE_DATA_H

#include "engine/device.h"
#include "plugins/instance.h"

#include <ablate/ops/image.h>

typedef struct dataset {
    plugin_instance source; /* owns the host's copy */
    ablate_data_shape shape;
    ablate_split train, test;
    char remarks[sizeof((ablate_data){0}.remarks)];

    const device *device;
    void *memory;
    ablate_images train_images, test_images; /* the latter without labels */
} dataset;

/* Runs `source`, which the caller has filled in. It touches no device, so any thread may do it. */
ablate_status dataset_read(dataset *self, const char *folder, ablate_error *error);
ablate_status dataset_upload(dataset *self, const device *target, ablate_error *error);
/* Accepts a zeroed or half-built one. */
void dataset_free(dataset *self);

/* Some of a data set's rows. The labels are on the host. */
typedef struct data_rows {
    ablate_images images;
    const int32_t *labels;
    int64_t count;
} data_rows;

/* Only the training rows have labels on the device. */
typedef struct data_cut {
    data_rows train, validation, test;
} data_cut;

/* Takes the first rows up to each limit (0: all), and holds out the last of the training rows. */
ablate_status dataset_cut(data_cut *cut, const dataset *self, int64_t train_limit,
                          int64_t test_limit, int64_t validation, ablate_error *error);

#endif
