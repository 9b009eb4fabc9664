/* An array of numbers or of strings as numpy.save writes it, in any byte order and either memory
 * order. */
#ifndef ABLATE_DATASETS_NPY_FILE_H
#define ABLATE_DATASETS_NPY_FILE_H

#include <ablate/plugin.h>

enum { NPY_MOST_RANK = 8 };

typedef struct npy_array {
    const char *path;
    char kind; /* 'b'oolean, 'i'nteger, 'u'nsigned, 'f'loating point, 'U'nicode or byte 'S'tring */
    size_t size; /* of a value, in bytes */
    bool big_endian;
    int rank;
    int64_t shape[NPY_MOST_RANK];
    int64_t strides[NPY_MOST_RANK]; /* in values */
    int64_t count;                  /* of values; at least 1 */
    uint8_t *bytes;                 /* the caller's to free, whatever the outcome */
} npy_array;

/* `self` is zero but for its path. A refusal is ABLATE_BAD_INPUT, and names the file. */
ablate_status npy_read(npy_array *self, FILE *file, int64_t file_bytes, ablate_error *error);
/* All but the values, at the first of which it leaves `file`. */
ablate_status npy_read_header(npy_array *self, FILE *file, int64_t file_bytes, ablate_error *error);

static inline bool npy_holds_text(const npy_array *self) {
    return self->kind == 'U' || self->kind == 'S';
}

/* Of a string: its code point or byte at `place`; 0 beyond its end. */
uint32_t npy_character(const npy_array *self, int64_t index, size_t place);
double npy_value(const npy_array *self, int64_t index);

/* Returned by value: "(100, 28, 28)". */
typedef struct npy_shape_text {
    char string[NPY_MOST_RANK * 24];
} npy_shape_text;

npy_shape_text npy_print_shape(const npy_array *self);

#endif
