/* The cases of the op tests. Each size adds to the one before it, so a case keeps its number. */
#ifndef ABLATE_TESTS_SHAPES_H
#define ABLATE_TESTS_SHAPES_H

#include "ops/cases.h"

typedef enum case_size {
    SMALL_CASES,  /* awkward shapes, and real ones with few images */
    MEDIUM_CASES, /* real shapes with modest batches */
    LARGE_CASES,  /* real batches, at which a persistent block takes many tiles */
} case_size;

op_cases cases_up_to(case_size size);

/* The op and its shape, for the caller to free. */
char *case_describe(const op_case *item);

#endif
