/* Rounding tips some ReLUs and maxima over, so a right gradient can be far from the reference, and
 * a tolerance that allows for this hides a wrong scale. But that noise points elsewhere, and leaves
 * the slope of one gradient against the other near 1. */
#ifndef ABLATE_TESTS_SLOPE_H
#define ABLATE_TESTS_SLOPE_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct slope_fit {
    double slope, scatter;
    bool is_one;
} slope_fit;

/* With a scatter r about the line, tipped units take up to r^2 from the slope, and chance moves it
 * by r over the root of the number of independent entries, of which 256 are counted on at most. */
static inline slope_fit fit_slope(const float *found, const float *expected, int64_t count) {
    double product = 0;
    double squares = 0;
    double found_squares = 0;
    for (int64_t i = 0; i < count; i++) {
        product += (double)found[i] * expected[i];
        squares += (double)expected[i] * expected[i];
        found_squares += (double)found[i] * found[i];
    }
    const double slope = product / squares;
    const double scatter = sqrt(fmax(0, found_squares / squares - slope * slope));
    const double leeway = 0.02 + 3 * scatter / sqrt(fmin((double)count, 256));
    const slope_fit fit = {slope, scatter,
                           squares == 0 ||
                               (slope <= 1 + leeway && slope >= 1 - leeway - scatter * scatter)};
    return fit;
}

/* A refusal is printed. */
static inline bool slope_is_one(const char *name, const float *found, const float *expected,
                                int64_t count) {
    const slope_fit fit = fit_slope(found, expected, count);
    if (!fit.is_one) {
        printf("FAILED %s: the slope against the reference is %.3f, with a scatter of %.3f\n", name,
               fit.slope, fit.scatter);
    }
    return fit.is_one;
}

#endif
