/* A data set that is kept on the device for many trials. */
#ifndef ABLATE_ENGINE_DATA_H
#define ABLATE_ENGINE_DATA_H

#include "data/reader.h"
#include "engine/device.h"

#include <ablate/ops/image.h>

typedef struct device_data {
    dataset host;
    const device *device; /* NULL until it is uploaded */
    void *memory;
    ablate_images train_images, test_images; /* the latter without labels */
    ablate_tensor vectors;                   /* the training rows, then the test rows */
    bool is_drawn;
    uint64_t drawn_seed;
} device_data;

ablate_status device_data_upload(device_data *self, const device *target, ablate_error *error);
/* Gives an uploaded data set the seed's examples, if they differ from seed to seed. */
ablate_status device_data_draw(device_data *self, uint64_t seed, ablate_error *error);
/* Accepts a zeroed or half-built one. */
void device_data_free(device_data *self);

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
ablate_status device_data_cut(data_cut *cut, const device_data *self, int64_t train_limit,
                              int64_t test_limit, int64_t validation, ablate_error *error);

#endif
