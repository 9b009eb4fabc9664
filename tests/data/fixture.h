/* What the data tests share. Each runs in a scratch folder, with data/ as its data folder. */
#ifndef ABLATE_TESTS_DATA_FIXTURE_H
#define ABLATE_TESTS_DATA_FIXTURE_H

#include "base/file.h"
#include "base/memory.h"
#include "data/reader.h"
#include "support/support.h"

#include <ablate/random.h>

#define data_test(function) cmocka_unit_test_setup_teardown(function, data_enter, scratch_leave)
int data_enter(void **state);

/* Waits for the program, and checks its exit status and that its output or errors have `words`. */
#define expect(status, words, ...)                                                                 \
    check_end(start_ablate(__VA_ARGS__), status, words, __FILE__, __LINE__)
void check_end(process started, int status, const char *words, const char *file, int line);

/* Packs the files, which end with NULL; the archive's name picks the format. */
void pack(const char *archive, const char *const *paths);
/* Writes the toy data set's files into plain/, and its downloads into served/. */
void write_toy(void);
/* data/toy has the toy data set's files and nothing else. */
void assert_toy_is_whole(void);
/* The names in a folder, with spaces between them. */
void assert_listing(const char *folder, const char *expected);
/* Writes study.ini, which trains for two steps on the data set of this section. */
void write_study(const char *dataset);

/* `type` is as NumPy writes it; a trailing F asks for Fortran's order. */
text make_npy(const char *type, const char *shape, const void *values, size_t bytes);
void write_npy(const char *path, const char *type, const char *shape, const void *values,
               size_t bytes);

text bytes_of(const char *path);
void flip_byte(const char *path, long offset);
/* Writes the bytes with a few of them changed, and sometimes fewer of them. */
void write_mutant(const char *path, const void *bytes, size_t count, ablate_key key);

/* A shipped data set, read in this process. It starts as `{0}`. */
typedef struct reading {
    registry *plugins;
    dataset data;
    ablate_error error;
} reading;

/* `options` is "KEY=VALUE, KEY=VALUE". */
ablate_status read_dataset(reading *self, const char *name, const char *options);
void reading_free(reading *self);
/* After a fuzzed file: what is accepted is whole, and a refusal names `path`. True if accepted. */
bool read_or_refuse(reading *self, const char *name, const char *options, const char *path);

#endif
