/* A data set in host memory: read by its plugin, and checked. */
#ifndef ABLATE_DATA_READER_H
#define ABLATE_DATA_READER_H

#include "loader/registry.h"

/* ABLATE_DATA, else ablate/ in the XDG cache; for the caller to free. */
char *data_folder(void);

typedef struct dataset {
    plugin_instance source; /* owns the examples */
    ablate_data_shape shape;
    ablate_split train, test;
    char remarks[sizeof((ablate_data){0}.remarks) + 256]; /* the plugin's lines, and ours */
} dataset;

/* Runs `source`, which the caller has filled in. Any thread may do it. */
ablate_status dataset_read(dataset *self, const char *folder, ablate_error *error);
/* Gives a data set that has a `draw` hook the seed's examples. */
ablate_status dataset_draw(dataset *self, uint64_t seed, ablate_error *error);
/* Accepts a zeroed or half-built one. */
void dataset_free(dataset *self);

#endif
