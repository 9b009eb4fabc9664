/* For tests that run experiments through the real program, in a scratch folder. */
#ifndef ABLATE_TESTS_RUN_FIXTURE_H
#define ABLATE_TESTS_RUN_FIXTURE_H

#include "base/file.h"
#include "base/memory.h"
#include "support/support.h"

#include <jansson.h>

#define FOLDER "runs/study"
#define ABLATION "[ablation]\noff = command.trick\n"

/* Writes study.ini for mock_trainer.c, with the trick on at the rate 0.1. `more` continues its
 * [command] section. */
void write_study(const char *more_words, const char *more);

/* Runs the program, which must end with that status. The result lasts until the next call. */
#define expect_ablate(status, ...) expect(run_ablate(__VA_ARGS__), status, __FILE__, __LINE__)
/* The same for a process that has been started. */
#define expect_end(status, started) expect(started, status, __FILE__, __LINE__)
const process *expect(process subject, int status, const char *file, int line);

/* Every whole record in a folder, in the order of writing. It lasts until the next call. */
const json_t *records_in(const char *folder);
/* The last of them for that trial; the test fails if there is none. */
const json_t *record_of(const char *folder, const char *setting, int seed);
size_t count_records(const char *folder, const char *setting);
/* A row of `ablate table --format json`, which lasts until the next call. */
const json_t *row_of(const char *folder, const char *setting);
/* The rows' statistics as text, for the caller to free. */
char *table_of(const char *folder);
/* Compares with such a text, and frees it. */
void assert_table(const char *folder, char *expected);
/* For the caller to free. */
char *log_of(const char *folder, const json_t *record);

const char *text_in(const json_t *object, const char *key);
double number_in(const json_t *object, const char *key);

/* 0 if the file does not exist. */
size_t count_lines(const char *path);
void await_lines(const char *path, size_t count);
void assert_file(const char *path, const char *expected);

/* Of the processes that have put their ids in the file `pids`. */
size_t count_living(void);
void await_none_living(void);
/* The id in a line of that file. */
pid_t noted_pid(size_t line);

#endif
