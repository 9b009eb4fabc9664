/* Grey images in MNIST's four idx files, each plain or gzipped. */
#ifndef ABLATE_DATASETS_IDX_H
#define ABLATE_DATASETS_IDX_H

#include <ablate/dataset.h>

typedef struct idx_source {
    /* Ends with NULL. The first that has the training images is read. Relative ones lie in the
     * user's data folder. */
    const char *const *folders;
    const char *remedy; /* for a missing file */
    int32_t classes;
    float mean, deviation;
} idx_source;

/* A plugin's whole state. */
typedef struct idx_data {
    uint8_t *pixels[2]; /* training, test */
    int32_t *labels[2];
} idx_data;

ablate_status idx_load(idx_data *self, const idx_source *source, const char *folder,
                       ablate_data *data, ablate_error *error);
void idx_files(const idx_source *source, const char *folder,
               void (*visit)(void *visitor, const char *path), void *visitor);
void idx_destroy(void *state);

#endif
