/* Comparing doubles, which cmocka does only as floats. */
#ifndef ABLATE_TESTS_STATS_NEAR_H
#define ABLATE_TESTS_STATS_NEAR_H

#include "support/support.h"

#include <math.h>

/* NaN is near nothing. */
static inline void check_near(double actual, double expected, double tolerance, const char *file,
                              int line) {
    if (!(fabs(actual - expected) <= tolerance)) {
        print_error("%.17g is not within %g of %.17g\n", actual, tolerance, expected);
        _fail(file, line);
    }
}

#define assert_near(actual, expected, tolerance)                                                   \
    check_near(actual, expected, tolerance, __FILE__, __LINE__)

#endif
