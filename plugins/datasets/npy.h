/* The parts of the npy data set: its files, which array plays which role, the labels and the
 * pixels. */
#ifndef ABLATE_DATASETS_NPY_H
#define ABLATE_DATASETS_NPY_H

#include "npy_file.h"

#include <ablate/dataset.h>

#include <math.h>

/* The arrays of one of NumPy's files: the only one of an .npy, or all of an .npz. */

typedef struct npy_member {
    char *label;      /* for messages: "x.npy", or "set.npz:x_train" */
    const char *name; /* "" in an .npy file */
    npy_array array;
    /* An archive may hold objects beside what is wanted, so this waits until one is asked for. */
    ablate_status status;
    ablate_error error;
    bool used; /* the caller's */
} npy_member;

typedef struct npy_archive {
    const char *path;
    bool zipped;
    npy_member *members;
    size_t count;
} npy_archive;

/* A refusal is ABLATE_BAD_INPUT, and names the file. Free `self` whatever the outcome. */
ablate_status npy_archive_read(npy_archive *self, const char *path, ablate_error *error);
void npy_archive_free(npy_archive *self);

/* Which of the arrays are the images and the labels of each split. */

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

/* Turns arrays of numbers, of one-hot rows or of names into classes numbered from 0. */

/* Writes a label for each row of `train`, and then of `test`, which may be NULL. */
ablate_status npy_labels_read(int32_t *labels, int32_t *classes, const npy_array *train,
                              const npy_array *test, ablate_data *data, ablate_error *error);

/* Finds the factor that turns an array of pixel values into bytes. */

/* Gives a factor for the training images and one for the test images, which may be NULL. Values
 * that bytes cannot hold faithfully, such as standardised ones, are ABLATE_BAD_INPUT. */
ablate_status npy_pixels_scale(double scales[2], const npy_array *train, const npy_array *test,
                               ablate_data *data, ablate_error *error);

static inline bool npy_holds_bytes(const npy_array *array) {
    return array->kind == 'u' && array->size == 1;
}

static inline uint8_t npy_pixel_byte(double value, double scale) {
    const double level = value * scale;
    return level < 0 ? 0 : (uint8_t)lrint(level > 255 ? 255 : level);
}

#endif
