/* Gaussian process regression on the unit cube, for search.c. */
#ifndef ABLATE_STATS_GP_H
#define ABLATE_STATS_GP_H

#include "stats/search.h"

#include <gsl/gsl_matrix.h>

typedef struct gp {
    size_t axis_count, count;
    const stats_axis *axes;
    gsl_matrix *points, *cholesky; /* with spare rows for `gp_assume` */
    gsl_vector *targets;           /* the results, warped and standardized */
    gsl_vector *weights, *scratch;
    gsl_vector *relevance;               /* [axis]: 1 / length scale² */
    double joint, additive, noise;       /* the variances of the two kernels, and of a result */
    double origin, knee, center, spread; /* see `warp` */
} gp;

typedef struct gp_belief {
    double mean, variance; /* of the true value, on the scale of `targets` */
} gp_belief;

/* Fits the points whose result is not NaN, of which there must be one. */
gp gp_fit(const stats_search *data, size_t spare);
void gp_free(gp *self);

double gp_mean(const gp *self, const double *point);
gp_belief gp_predict(const gp *self, const double *point);
/* Adds a point whose result is what the model expects: only the variances change. */
void gp_assume(gp *self, const double *point);
/* From the scale of the results to that of `targets`, and back. */
double gp_warp(const gp *self, double result);
double gp_unwarp(const gp *self, double target);

#endif
