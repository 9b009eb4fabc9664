/* Compares a device's results with the CPU's. */
#ifndef ABLATE_TESTS_GRAPH_COMPARE_H
#define ABLATE_TESTS_GRAPH_COMPARE_H

#include "graph/passes.h"

typedef struct tolerance {
    double rounding; /* of one value, as a share of it */
    bool has_kinks;  /* ReLUs, maxima or 8-bit values, which rounding can tip over */
    bool has_fp8;
} tolerance;

tolerance tolerance_of(const network *built);

/* `jittered` are the CPU's results for weights that are off by about the rounding, which shows how
 * far each tensor may move. Adds the worst tensors to `found->faults`, and returns the largest
 * error as a share of the allowed. */
double compare_results(pass_results *found, const pass_results *expected,
                       const pass_results *jittered, tolerance given);

#endif
