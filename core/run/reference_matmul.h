/* A known load, against which an energy counter is checked: fp32 products of matrices of 4096 x
 * 4096 entries, all 1/64, so that each entry of the result is exactly 1. */
#ifndef ABLATE_RUN_REFERENCE_MATMUL_H
#define ABLATE_RUN_REFERENCE_MATMUL_H

#include "engine/device.h"

typedef struct reference_matmul {
    double tflop, seconds; /* of the products alone */
    bool exact;
} reference_matmul;

/* Multiplies for at least `seconds`, and at least once. */
ablate_status reference_matmul_run(reference_matmul *load, const device *target, double seconds,
                                   ablate_error *error);

#endif
