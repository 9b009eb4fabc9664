/* For tests that run the built-in trainer, with a tiny model and tricks that go wrong. */
#ifndef ABLATE_TESTS_RUN_BUILT_IN_H
#define ABLATE_TESTS_RUN_BUILT_IN_H

#include "run/fixture.h"

#define IMAGES "data/mnist/train-images-idx3-ubyte"

/* A scratch test with tiny data, and the fault tricks in the plugin folder `mine`. */
#define built_in_test(function)                                                                    \
    cmocka_unit_test_setup_teardown(function, built_in_enter, scratch_leave)
int built_in_enter(void **state);

void write_images(const char *path, unsigned shade);
/* Writes study.ini. `more` continues its [trick.fault] section. */
void write_experiment(const char *more);
/* A byte after the end changes a plugin's content, as a rebuild would, and leaves it loadable. */
void rebuild(const char *plugin);

#endif
