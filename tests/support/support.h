/* What tests share: scratch folders, files, and running the program. A helper that cannot do its
 * job fails the test. A returned `char *` is the caller's to free. Includes cmocka. Every test
 * program starts with ABLATE_OFFLINE set.
 *
 * Link `test_support`. ABLATE_PROGRAM, ABLATE_BUILD_DIR and ABLATE_SOURCE_DIR are absolute. */
#ifndef ABLATE_TESTS_SUPPORT_H
#define ABLATE_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include <cmocka.h>

/* A test that runs inside a new, empty working directory, which is removed afterwards. Its state
 * is that folder's absolute path. */
#define scratch_test(function)                                                                     \
    cmocka_unit_test_setup_teardown(function, scratch_enter, scratch_leave)
int scratch_enter(void **state);
int scratch_leave(void **state);

/* These create the folders above `path`. */
void write_file(const char *path, const char *content);
void write_bytes(const char *path, const void *bytes, size_t count);
void copy_file(const char *to, const char *from); /* with its permissions */
char *read_file(const char *path);

/* A program with no input, whose output is captured. It leads a process group of its own. */
typedef struct process {
    pid_t pid;
    FILE *out_file, *err_file;
    /* Once it has ended: */
    int status; /* the exit status, or 128 + the signal */
    char *out, *err;
} process;

/* `arguments` ends with NULL, and its first is looked up in PATH. */
process process_start(const char *const *arguments);
void process_wait(process *self);
process process_run(const char *const *arguments);
void process_free(process *self);

/* `process result = run_ablate("check", "a.ini");` */
#define run_ablate(...) process_run((const char *const[]){ABLATE_PROGRAM, __VA_ARGS__, NULL})
#define start_ablate(...) process_start((const char *const[]){ABLATE_PROGRAM, __VA_ARGS__, NULL})

/* Polls until the condition holds, and fails the test after a minute. */
void wait_until(bool (*condition)(void *argument), void *argument);

/* On failure these print the whole text, or the process's standard error. */
#define assert_contains(whole, part) check_contains(whole, part, true, __FILE__, __LINE__)
#define assert_lacks(whole, part) check_contains(whole, part, false, __FILE__, __LINE__)
#define assert_status(ended, expected) check_status(&(ended), expected, __FILE__, __LINE__)
void check_contains(const char *whole, const char *part, bool expected, const char *file, int line);
void check_status(const process *ended, int expected, const char *file, int line);

#endif
