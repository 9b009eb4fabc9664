#include "npy.h"

#include "own_images.h"

#include <math.h>
#include <stdlib.h>

/* NaN unless the row is all zeros but for a single one. */
static double find_hot(const npy_array *labels, int64_t row) {
    double hot = NAN;
    for (int64_t i = 0; i < labels->shape[1]; i++) {
        const double value = npy_value(labels, row * labels->strides[0] + i * labels->strides[1]);
        if (value != 0 && (value != 1 || !isnan(hot))) {
            return NAN;
        }
        hot = value == 1 ? (double)i : hot;
    }
    return hot;
}

static ablate_status read_numbers(int32_t *labels, int32_t *classes, const npy_array *array,
                                  ablate_error *error) {
    const bool one_hot = array->count > array->shape[0];
    for (int64_t row = 0; row < array->shape[0]; row++) {
        const double label = one_hot ? find_hot(array, row) : npy_value(array, row);
        if (one_hot && isnan(label)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: row %lld is not one-hot", array->path,
                               (long long)row);
        }
        if (!(label >= 0 && label < OWN_MOST_CLASSES && label == floor(label))) {
            return ablate_fail(
                error, ABLATE_BAD_INPUT,
                "%s: image %lld has the label %g, but classes are numbered 0, 1, 2...", array->path,
                (long long)row, label);
        }
        labels[row] = (int32_t)label;
        *classes = labels[row] < *classes ? *classes : labels[row] + 1;
    }
    return ABLATE_OK;
}

static ablate_status read_numbered(int32_t *labels, int32_t *classes, const npy_array *train,
                                   const npy_array *test, ablate_error *error) {
    ablate_status status = read_numbers(labels, classes, train, error);
    int32_t test_classes = 0;
    if (status == ABLATE_OK && test) {
        status = read_numbers(labels + train->shape[0], &test_classes, test, error);
    }
    if (status == ABLATE_OK && test && test_classes > *classes) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has the label %d, but those of %s end at %d", test->path,
                           test_classes - 1, train->path, *classes - 1);
    }
    return status;
}

typedef struct name {
    const npy_array *array;
    int64_t row;
} name;

/* The order of code points is the byte order of UTF-8, which is that of folders too. */
static int compare_names(const void *left, const void *right) {
    const name *a = left;
    const name *b = right;
    for (size_t i = 0;; i++) {
        const uint32_t ours = npy_character(a->array, a->row, i);
        const uint32_t theirs = npy_character(b->array, b->row, i);
        if (ours != theirs || !ours) {
            return (ours > theirs) - (ours < theirs);
        }
    }
}

typedef struct name_text {
    char string[48];
} name_text;

static name_text print_name(name label) {
    name_text result = {""};
    for (size_t i = 0; i + 1 < sizeof result.string; i++) {
        const uint32_t character = npy_character(label.array, label.row, i);
        result.string[i] = (char)(character < 127 ? character : '?');
    }
    return result;
}

static ablate_status look_up(int32_t *labels, const npy_array *array, const name *classes,
                             size_t class_count, ablate_error *error) {
    for (int64_t row = 0; row < array->count; row++) {
        const name label = {array, row};
        const name *found = bsearch(&label, classes, class_count, sizeof label, compare_names);
        if (!found) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s: image %lld has the label '%s', which no training image has",
                               array->path, (long long)row, print_name(label).string);
        }
        labels[row] = (int32_t)(found - classes);
    }
    return ABLATE_OK;
}

static ablate_status read_named(int32_t *labels, int32_t *classes, const npy_array *train,
                                const npy_array *test, ablate_data *data, ablate_error *error) {
    name *names = calloc((size_t)train->count, sizeof *names);
    if (!names) {
        return own_out_of_memory(error);
    }
    for (int64_t row = 0; row < train->count; row++) {
        names[row] = (name){train, row};
    }
    qsort(names, (size_t)train->count, sizeof *names, compare_names);
    size_t count = 1;
    for (int64_t row = 1; row < train->count; row++) {
        if (compare_names(&names[count - 1], &names[row]) != 0) {
            names[count++] = names[row];
        }
    }
    *classes = (int32_t)count;
    own_remark(data, "the classes run from '%s' to '%s'", print_name(names[0]).string,
               print_name(names[count - 1]).string);
    ablate_status status = look_up(labels, train, names, count, error);
    if (status == ABLATE_OK && test) {
        status = look_up(labels + train->count, test, names, count, error);
    }
    free(names);
    return status;
}

ablate_status npy_labels_read(int32_t *labels, int32_t *classes, const npy_array *train,
                              const npy_array *test, ablate_data *data, ablate_error *error) {
    *classes = 0;
    if (test && npy_holds_text(test) != npy_holds_text(train)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "of %s and %s, one holds names and the other numbers", train->path,
                           test->path);
    }
    return npy_holds_text(train) ? read_named(labels, classes, train, test, data, error)
                                 : read_numbered(labels, classes, train, test, error);
}
