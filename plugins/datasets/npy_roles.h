/* Decides which of the user's arrays are the images and the labels of each split. */
#ifndef ABLATE_DATASETS_NPY_ROLES_H
#define ABLATE_DATASETS_NPY_ROLES_H

#include "npy_archive.h"

#include <ablate/dataset.h>

typedef enum npy_role { TRAIN_IMAGES, TRAIN_LABELS, TEST_IMAGES, TEST_LABELS, NPY_ROLES } npy_role;

typedef struct npy_roles {
    const npy_array *arrays[NPY_ROLES]; /* those of the test split may be NULL */
    npy_archive files[NPY_ROLES];
    size_t file_count;
} npy_roles;

/* An empty path stands for the archive that holds the images. `names` has a word for each role,
 * or is empty: then the arrays' names and shapes decide. Free `self` whatever the outcome. */
ablate_status npy_roles_find(npy_roles *self, const char *const paths[NPY_ROLES], const char *names,
                             ablate_data *data, ablate_error *error);
void npy_roles_free(npy_roles *self);

#endif
