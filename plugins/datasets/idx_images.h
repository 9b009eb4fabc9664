/* The state and hooks of the plugins that give a set of idx files as it is. */
#ifndef ABLATE_DATASETS_IDX_IMAGES_H
#define ABLATE_DATASETS_IDX_IMAGES_H

#include "idx.h"

/* Each such plugin defines this. */
extern const idx_source *const idx_set;

typedef struct idx_data {
    idx_split train, test;
} idx_data;

ablate_status idx_load(void *state, const char *folder, ablate_data *data, ablate_error *error);
void idx_files(const void *state, const char *folder,
               void (*visit)(void *visitor, const char *path), void *visitor);
const ablate_data_source *idx_origin(const void *state);
bool idx_outline(const void *state, ablate_data_shape *shape);
void idx_destroy(void *state);

#endif
