/* An engine for tests: the shipped plugins, a small made-up data set, and tricks of the test's own.
 */
#ifndef ABLATE_TESTS_RIG_H
#define ABLATE_TESTS_RIG_H

#include "base/memory.h"
#include "engine/engine.h"
#include "loader/registry.h"
#include "support/support.h"

/* Unlike cmocka's own comparison, this works in doubles and fails on NaN. */
#define assert_near(value, expected, tolerance)                                                    \
    check_near(value, expected, tolerance, __FILE__, __LINE__)
void check_near(double value, double expected, double tolerance, const char *file, int line);

/* The data set `stripes`: each class has noisy stripes of its own period. */
enum { STRIPES_TRAIN = 96, STRIPES_TEST = 20 };
#define STRIPES_MEAN 0.45F
#define STRIPES_DEVIATION 0.25F
/* The test images follow the training images. */
int32_t stripes_label(int64_t image, int64_t classes);

typedef struct rig {
    const char *device_name;
    registry *plugins;
    engine *engine;
    json_t *config;
    uint64_t seed;
} rig;

/* Runs the tests on ABLATE_TEST_DEVICE, or else on the CPU; on a GPU with the kernel path
 * ABLATE_TEST_KERNELS, if that is set. Each test's state is a new rig. Returns the exit status,
 * which must be passed on as it is: 77 means that there is no such device. */
int rig_run_tests(const struct CMUnitTest *tests, size_t count);
/* The same in a new working directory, which holds the data folder too. */
int rig_run_tests_in_scratch(const struct CMUnitTest *tests, size_t count);
bool rig_on_cpu(const rig *self);
/* The plugins of the build tree that this program lies in. */
registry *rig_registry(void);
/* Adds those in another of its folders. */
void rig_add_plugins(registry *plugins, const char *path);
/* A rig's first configuration: airbench with widths 8 16 on 12 x 12 x 3 stripes of 3 classes; 6
 * steps of 16; Muon for the filters and SGD for the rest; no tricks. */
json_t *rig_config(void);
void rig_reopen(rig *self, const char *device_name);

/* Changes keys, written as JSON members with single quotes: "'train.steps': 3". */
__attribute__((format(printf, 2, 3))) void rig_set(rig *self, const char *format, ...);
/* The optimizers' names, but for the one that needs Python. */
strings rig_optimizers(const rig *self);
/* Gives the groups, whose names are joined by spaces, this optimizer and a falling rate of 0.01. */
void rig_set_groups(rig *self, const char *groups, const char *optimizer);
/* One layer and AdamW, on a text that it writes into the working directory. */
void rig_use_transformer(rig *self);
/* Adds a trick and turns it on. In its hooks, `context_of(state)` is `context`. */
void rig_add_trick(rig *self, const char *name, const ablate_trick *hooks, void *context);
void *context_of(const void *state);

ablate_status rig_try(rig *self, engine_result *result, ablate_error *error);
/* These fail the test unless the engine, in turn, succeeds; or refuses with these words. */
engine_result rig_train(rig *self);
void rig_assert_refused(rig *self, ablate_status status, const char *words);

/* NaN if there is none. */
double metric_of(const engine_result *result, const char *name);
/* A copy on the host, for the caller to free. */
void *fetch(const ablate_trial *trial, ablate_tensor tensor);
const ablate_param *param_of(const ablate_trial *trial, const char *name);

#endif
