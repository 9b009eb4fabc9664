/* The file is a magic string, a version, the header's length, a header such as
 * {'descr': '<f4', 'fortran_order': False, 'shape': (100, 28, 28), } and the values. */
#include "npy_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_HEADER_BYTES = 4096, MAGIC_BYTES = 6 };

static ablate_status refuse(const npy_array *self, const char *why, ablate_error *error) {
    (void)ablate_fail(error, ABLATE_BAD_INPUT, "%s %s", self->path, why);
    return ABLATE_BAD_INPUT;
}

static uint64_t read_unsigned(const uint8_t *bytes, size_t count, bool big_endian) {
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++) {
        bits = bits << 8U | bytes[big_endian ? i : count - 1 - i];
    }
    return bits;
}

/* Takes what it reads off `*bytes_left`. */
static ablate_status read_header(char header[MOST_HEADER_BYTES], int64_t *bytes_left,
                                 const npy_array *self, FILE *file, ablate_error *error) {
    uint8_t start[MAGIC_BYTES + 2] = {0};
    const bool whole = fread(start, sizeof start, 1, file) == 1;
    if (!whole || memcmp(start, "\x93NUMPY", MAGIC_BYTES) != 0) {
        return refuse(self, "is not an .npy file; write one with numpy.save", error);
    }
    uint8_t digits[4];
    const size_t width = start[MAGIC_BYTES] == 1 ? 2 : 4;
    if (start[MAGIC_BYTES] < 1 || start[MAGIC_BYTES] > 3) {
        return refuse(self, "has a format version other than 1, 2 and 3", error);
    }
    const size_t length = fread(digits, width, 1, file) ? read_unsigned(digits, width, false) : 0;
    if (length >= MOST_HEADER_BYTES || fread(header, length, 1, file) != 1) {
        return refuse(self, "is truncated, or its header is damaged", error);
    }
    header[length] = '\0';
    *bytes_left -= (int64_t)(sizeof start + width + length);
    return ABLATE_OK;
}

/* What follows the key and its colon; "" if the header lacks it. */
static const char *value_of(const char *header, const char *key) {
    const char *found = strstr(header, key);
    found = found ? found + strlen(key) : "";
    return found + strspn(found, "'\": ");
}

static bool parse_type(npy_array *self, const char *type) {
    static const char *const known[] = {"b1", "u1", "u2", "u4", "u8", "i1",
                                        "i2", "i4", "i8", "f2", "f4", "f8"};
    for (size_t i = 0; i < sizeof known / sizeof known[0] && type[0]; i++) {
        if (strchr("<>|", type[0]) && strncmp(type + 1, known[i], 2) == 0 &&
            (type[3] == '\'' || type[3] == '"')) {
            self->big_endian = type[0] == '>';
            self->kind = type[1];
            self->size = (size_t)(type[2] - '0');
            return true;
        }
    }
    if (type[0] && strchr("<>|", type[0]) && (type[1] == 'U' || type[1] == 'S')) {
        const long characters = strtol(type + 2, NULL, 10);
        self->big_endian = type[0] == '>';
        self->kind = type[1];
        self->size = (size_t)characters * (type[1] == 'U' ? 4 : 1);
        return characters > 0 && characters <= UINT16_MAX;
    }
    return false;
}

static bool parse_shape(npy_array *self, const char *at) {
    if (*at != '(') {
        return false;
    }
    for (at++; *at >= '0' && *at <= '9' && self->rank < NPY_MOST_RANK; at += strspn(at, "L, ")) {
        char *end = NULL;
        self->shape[self->rank++] = strtoll(at, &end, 10);
        at = end;
    }
    return *at == ')';
}

static ablate_status parse_header(npy_array *self, const char *header, ablate_error *error) {
    const char *order = value_of(header, "fortran_order");
    const bool fortran = strncmp(order, "True", strlen("True")) == 0;
    if (!parse_shape(self, value_of(header, "shape")) ||
        (!fortran && strncmp(order, "False", strlen("False")) != 0)) {
        return refuse(self, "has a damaged header", error);
    }
    if (!parse_type(self, value_of(header, "descr"))) {
        return refuse(self,
                      "holds objects or records, not plain numbers or strings; images must have "
                      "one size, and labels may need .astype(str)",
                      error);
    }
    self->count = 1;
    for (int i = 0; i < self->rank; i++) {
        const int axis = fortran ? i : self->rank - 1 - i;
        self->strides[axis] = self->count;
        if (__builtin_mul_overflow(self->count, self->shape[axis], &self->count)) {
            return refuse(self, "has a damaged header", error);
        }
    }
    return self->count ? ABLATE_OK : refuse(self, "is empty", error);
}

/* A header's word alone never decides how much is allocated. */
static ablate_status check_length(const npy_array *self, int64_t bytes, ablate_error *error) {
    const int64_t size = (int64_t)self->size;
    if (bytes / size < self->count) {
        return refuse(self, "is truncated", error);
    }
    if (bytes != self->count * size) {
        return refuse(self, "is longer than its header says; save one array to each file", error);
    }
    return ABLATE_OK;
}

ablate_status npy_read_header(npy_array *self, FILE *file, int64_t file_bytes,
                              ablate_error *error) {
    char header[MOST_HEADER_BYTES];
    ablate_status status = read_header(header, &file_bytes, self, file, error);
    if (status == ABLATE_OK) {
        status = parse_header(self, header, error);
    }
    return status == ABLATE_OK ? check_length(self, file_bytes, error) : status;
}

static ablate_status read_values(npy_array *self, FILE *file, ablate_error *error) {
    const size_t bytes = (size_t)self->count * self->size;
    self->bytes = malloc(bytes);
    if (!self->bytes) {
        return refuse(self, "does not fit in memory", error);
    }
    return fread(self->bytes, bytes, 1, file) == 1 ? ABLATE_OK
                                                   : refuse(self, "cannot be read", error);
}

ablate_status npy_read(npy_array *self, FILE *file, int64_t file_bytes, ablate_error *error) {
    const ablate_status status = npy_read_header(self, file, file_bytes, error);
    return status == ABLATE_OK ? read_values(self, file, error) : status;
}

uint32_t npy_character(const npy_array *self, int64_t index, size_t place) {
    const size_t width = self->kind == 'U' ? 4 : 1;
    const uint8_t *string = self->bytes + (size_t)index * self->size;
    return place < self->size / width
               ? (uint32_t)read_unsigned(string + place * width, width, self->big_endian)
               : 0;
}

static double from_half(uint64_t bits) {
    const int exponent = (int)(bits >> 10U & 31U);
    const double fraction = (double)(bits & 1023U);
    if (exponent == 31) {
        return NAN; /* or infinite, which is no more of use */
    }
    const double size = exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24);
    return bits >> 15U ? -size : size;
}

double npy_value(const npy_array *self, int64_t index) {
    const uint64_t bits =
        read_unsigned(self->bytes + (size_t)index * self->size, self->size, self->big_endian);
    if (self->kind == 'i') {
        const uint64_t sign = (uint64_t)ldexp(0.5, 8 * (int)self->size);
        return (double)(int64_t)((bits ^ sign) - sign);
    }
    if (self->kind != 'f') {
        return (double)bits;
    }
    const union {
        uint32_t bits;
        float value;
    } single = {(uint32_t)bits};
    const union {
        uint64_t bits;
        double value;
    } wide = {bits};
    if (self->size == 2) {
        return from_half(bits);
    }
    return self->size == 4 ? single.value : wide.value;
}

npy_shape_text npy_print_shape(const npy_array *self) {
    npy_shape_text result = {"("};
    size_t used = 1;
    for (int axis = 0; axis < self->rank; axis++) {
        used += (size_t)snprintf(result.string + used, sizeof result.string - used, "%s%lld",
                                 axis ? ", " : "", (long long)self->shape[axis]);
    }
    result.string[used] = ')';
    return result;
}
