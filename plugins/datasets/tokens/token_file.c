#include "token_file.h"

#include "corpus.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { HEAD_BYTES = 4096 };
/* llm.c's files start with 256 int32: a magic number, a version and the count of tokens. */
enum { LLMC_HEADER_BYTES = 1024, LLMC_UINT16 = 20240520, LLMC_UINT32 = 20240801 };

/* The start of a file, padded with zeros. */
typedef struct head {
    uint8_t bytes[HEAD_BYTES];
    size_t count;
    int64_t file_bytes;
} head;

static ablate_status refuse(const token_file *self, const char *why, ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s %s", self->values.path, why);
}

static bool starts_with(const head *start, const char *magic) {
    return memcmp(start->bytes, magic, strlen(magic)) == 0;
}

static int32_t word_at(const head *start, size_t index) {
    int32_t word = 0;
    memcpy(&word, start->bytes + index * sizeof word, sizeof word);
    return word;
}

/* Text has no NUL, and hardly any control characters but for white space and escapes. */
static bool looks_like_text(const head *start) {
    size_t controls = 0;
    for (size_t i = 0; i < start->count; i++) {
        controls += start->bytes[i] < ' ' && !strchr("\b\t\n\v\f\r\x1b", start->bytes[i]);
    }
    return !memchr(start->bytes, 0, start->count) && controls <= start->count / 50;
}

static bool looks_like_uint32(const head *start) {
    bool small = true;
    for (size_t i = 0; i < start->count / sizeof(int32_t); i++) {
        small = small && (uint32_t)word_at(start, i) < 4U * MOST_VOCABULARY;
    }
    return small && start->file_bytes % 4 == 0;
}

static ablate_status take_raw(token_file *self, size_t size, int64_t bytes, ablate_error *error) {
    self->values.kind = 'u';
    self->values.size = size;
    self->values.count = bytes / (int64_t)size;
    self->is_text = size == 1;
    return bytes % (int64_t)size
               ? ablate_fail(error, ABLATE_BAD_INPUT, "%s ends within a token of %zu bytes",
                             self->values.path, size)
               : ABLATE_OK;
}

static ablate_status take_llmc(token_file *self, const head *start, ablate_error *error) {
    const size_t size = word_at(start, 0) == LLMC_UINT16 ? 2 : 4;
    const int64_t bytes = (int64_t)word_at(start, 2) * (int64_t)size;
    if (bytes < 1 || bytes != start->file_bytes - LLMC_HEADER_BYTES ||
        fseeko(self->file, LLMC_HEADER_BYTES, SEEK_SET) != 0) {
        return refuse(self, "does not have as many tokens as its llm.c header says", error);
    }
    return take_raw(self, size, bytes, error);
}

static ablate_status take_npy(token_file *self, const head *start, ablate_error *error) {
    npy_array *values = &self->values;
    const ablate_status status = npy_read_header(values, self->file, start->file_bytes, error);
    if (status != ABLATE_OK) {
        return status;
    }
    if (values->kind != 'u' && values->kind != 'i') {
        return refuse(self, "holds no integers, so it holds no tokens", error);
    }
    if (values->rank > 1 && values->strides[values->rank - 1] != 1) {
        return refuse(self, "is in Fortran's order; save numpy.ascontiguousarray of it", error);
    }
    return ABLATE_OK;
}

static bool is_llmc(const head *start) {
    return word_at(start, 0) == LLMC_UINT16 || word_at(start, 0) == LLMC_UINT32;
}

static bool is_compressed(const head *start) {
    return starts_with(start, "\x1f\x8b\x08") || starts_with(start, "\xfd\x37zXZ") ||
           starts_with(start, "\x28\xb5\x2f\xfd") || starts_with(start, "PK\3\4");
}

static ablate_status take_by_looks(token_file *self, const head *start, ablate_error *error) {
    const char *ending = strrchr(self->values.path, '.');
    const bool named_raw = ending && strcasecmp(ending, ".bin") == 0;
    if (looks_like_text(start) && !named_raw) {
        return take_raw(self, 1, start->file_bytes, error);
    }
    if (!looks_like_text(start) && !looks_like_uint32(start) && named_raw) {
        return take_raw(self, 2, start->file_bytes, error);
    }
    if (starts_with(start, "\xff\xfe") || starts_with(start, "\xfe\xff")) {
        return refuse(self,
                      "looks like UTF-16; convert it to UTF-8, or take its bytes as they are with "
                      "dataset.format=text",
                      error);
    }
    return refuse(self,
                  "could be read in more than one way; say which with --set dataset.format=text, "
                  "uint16 or uint32",
                  error);
}

ablate_status token_file_open(token_file *self, const char *path, token_format format,
                              ablate_error *error) {
    *self = (token_file){.values = {.path = path}};
    struct stat facts = {0};
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        return refuse(self, "is not a plain file", error);
    }
    self->file = fopen(path, "rbe");
    if (!self->file) {
        return fail_on(path, ABLATE_BAD_INPUT, error);
    }
    head start = {.file_bytes = facts.st_size};
    start.count = fread(start.bytes, 1, sizeof start.bytes, self->file);
    if (ferror(self->file) || fseeko(self->file, 0, SEEK_SET) != 0) {
        return fail_on(path, ABLATE_BAD_INPUT, error);
    }
    if (start.count == 0) {
        return refuse(self, "is empty", error);
    }
    if (format == FORMAT_TEXT) {
        return take_raw(self, 1, start.file_bytes, error);
    }
    /* A header is never taken for tokens, whatever width the user has named. */
    if (starts_with(&start, "\x93NUMPY")) {
        return take_npy(self, &start, error);
    }
    if (is_llmc(&start)) {
        return take_llmc(self, &start, error);
    }
    if (is_compressed(&start)) {
        return refuse(self, "is compressed; unpack it first", error);
    }
    return format == FORMAT_AUTO
               ? take_by_looks(self, &start, error)
               : take_raw(self, format == FORMAT_UINT16 ? 2 : 4, start.file_bytes, error);
}

void token_file_close(token_file *self) {
    if (self->file) {
        (void)fclose(self->file);
    }
    free(self->values.bytes);
    *self = (token_file){0};
}

/* The usual types go without `npy_value`, which is several times slower than a disk. */
static double value_at(const npy_array *values, int64_t index) {
    if (values->kind == 'u' && values->size == 1) {
        return values->bytes[index];
    }
    if (values->kind == 'u' && values->size == 2 && !values->big_endian) {
        return ((const uint16_t *)values->bytes)[index];
    }
    return npy_value(values, index);
}

ablate_status token_file_read(uint16_t *tokens, token_file *self, int64_t count, int32_t vocabulary,
                              ablate_error *error) {
    npy_array *values = &self->values;
    values->bytes = values->bytes ? values->bytes : malloc(TOKEN_FILE_CHUNK * values->size);
    if (!values->bytes) {
        return out_of_memory(error);
    }
    if (fread(values->bytes, values->size, (size_t)count, self->file) != (size_t)count) {
        return refuse(self, "cannot be read to its end", error);
    }
    for (int64_t i = 0; i < count; i++) {
        const double value = value_at(values, i);
        if (value < 0 || value >= vocabulary) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s has %.0f at index %" PRId64 ", but tokens are 0 to %d %s",
                               values->path, value, self->position + i, vocabulary - 1,
                               vocabulary < MOST_VOCABULARY ? "with this dataset.vocabulary"
                                                            : "in 16-bit shards");
        }
        tokens[i] = (uint16_t)value;
    }
    self->position += count;
    return ABLATE_OK;
}
