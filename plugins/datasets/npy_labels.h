/* Turns arrays of numbers, of one-hot rows or of names into classes numbered from 0. */
#ifndef ABLATE_DATASETS_NPY_LABELS_H
#define ABLATE_DATASETS_NPY_LABELS_H

#include "npy_file.h"

#include <ablate/dataset.h>

/* Writes a label for each row of `train`, and then of `test`, which may be NULL. */
ablate_status npy_labels_read(int32_t *labels, int32_t *classes, const npy_array *train,
                              const npy_array *test, ablate_data *data, ablate_error *error);

#endif
