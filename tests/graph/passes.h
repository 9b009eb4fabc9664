/* The passes that a network is put through on a device. */
#ifndef ABLATE_TESTS_GRAPH_PASSES_H
#define ABLATE_TESTS_GRAPH_PASSES_H

#include "engine/device.h"
#include "graph/words.h"

typedef struct pass_setting {
    const device *target;
    uint64_t seed;
    bool unfused;
    bool bare;     /* an allocation for each buffer and no guards, for compute-sanitizer */
    double jitter; /* each weight is off by about this share */
    uint64_t jitter_draw;
} pass_setting;

typedef struct pass_output {
    char *name; /* "frozen: layer1.filters" */
    float *values;
    int64_t count;
    bool is_gradient;
} pass_output;

typedef struct pass_results {
    pass_output *outputs;
    size_t count;
    text faults;  /* what is wrong whatever the right values are */
    text kernels; /* of the segments */
    bool lost_device;
} pass_results;

/* In one program: a training pass three times; one with other weights, examples and key; a smaller
 * one; one with frozen parameters; and an evaluation. */
pass_results passes_run(test_network *net, pass_setting setting);
void pass_results_free(pass_results *self);

/* Adds the gradients that differ from finite differences by more than that share to `faults`. */
pass_results passes_differentiate(test_network *net, pass_setting setting, double allowed);

/* The graph, its weights, a batch, and the results of a training pass and an evaluation. */
json_t *passes_export(test_network *net, pass_setting setting);

#endif
