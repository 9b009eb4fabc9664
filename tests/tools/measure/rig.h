/* For tests that measure a mock GPU through the real program. */
#ifndef ABLATE_TESTS_MEASURE_RIG_H
#define ABLATE_TESTS_MEASURE_RIG_H

#include "run/built_in.h"
#include "store/journal.h"

/* A `built_in_test` in which `--device mock` works, and NVML reads the file nvml.txt. */
#define rig_test(function) cmocka_unit_test_setup_teardown(function, rig_enter, scratch_leave)
int rig_enter(void **state);

/* The lines of nvml.txt that follow the mock GPU's name. */
void write_gauges(const char *lines);
/* Writes study.ini, whose trials run `script` with $1 as the trick (true or false) and $2 as the
 * seed. The settings are baseline and no-command.trick. */
void write_script(const char *script);

/* Both last until the next call. The first is the folder's newest; the test fails without one. */
const json_t *journal_of(const char *kind);
const json_t *rows_of_part(const char *part);

#define assert_between(value, low, high) check_between(value, low, high, __FILE__, __LINE__)
void check_between(double value, double low, double high, const char *file, int line);

#endif
