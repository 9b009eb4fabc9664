/* The kernel is the sum of a constant, a Matérn 5/2 of all axes, and a Cauchy kernel of each axis
 * alone. The last lets every point tell of every axis, which is what makes 60 points enough for a
 * dozen keys. Its parameters maximize the marginal likelihood under weak log-normal priors. */
#include "gp.h"

#include <gsl/gsl_blas.h>
#include <gsl/gsl_linalg.h>
#include <gsl/gsl_sort_double.h>
#include <gsl/gsl_statistics_double.h>
#include <math.h>
#include <string.h>

/* Time is cubic in the points, so beyond these counts an even sample of them is used. */
enum { MOST_TO_LEARN_FROM = 72, MOST_TO_PREDICT_FROM = 600 };
enum { LEARNING_STEPS = 24 };
/* The logarithms of the parameters come in this order, the relevance of each axis last. */
enum { JOINT, ADDITIVE, NOISE, KNEE, RELEVANCE };

/* No parameter's logarithm strays further from its prior mean. That bounds the covariance's
 * condition number, so its factorization cannot fail. */
#define REACH 7.0

typedef struct prior {
    double mean, sd;
} prior;

static prior prior_of(size_t parameter, size_t axis_count) {
    switch (parameter) {
    case JOINT:
    case ADDITIVE:
    case KNEE:
        return (prior){0, 1.5};
    case NOISE:
        return (prior){-4, 2};
    default:
        return (prior){2 - log((double)axis_count), 2};
    }
}

static double squared_distance(const stats_axis *axis, double a, double b) {
    if (axis->categorical) {
        return a == b ? 0 : 0.5;
    }
    return (a - b) * (a - b);
}

static const double *point_at(const gp *self, size_t index) {
    return self->points->data + (index * self->points->tda);
}

/* If `slopes` is given, adds `weight` times the derivative by each parameter to it. */
static double kernel(const gp *self, const double *a, const double *b, double *slopes,
                     double weight) {
    const double *relevance = self->relevance->data;
    double squared = 0;
    double alone = 0;
    for (size_t i = 0; i < self->axis_count; i++) {
        const double term = relevance[i] * squared_distance(&self->axes[i], a[i], b[i]);
        squared += term;
        alone += 1 / (1 + term);
    }
    const double r = sqrt(5 * squared);
    const double decay = self->joint * exp(-r);
    const double joint = decay * (1 + r + (r * r / 3));
    for (size_t i = 0; slopes && i < self->axis_count; i++) {
        const double term = relevance[i] * squared_distance(&self->axes[i], a[i], b[i]);
        slopes[RELEVANCE + i] -=
            weight * term *
            ((decay * (1 + r) * 5 / 6) + (self->additive / ((1 + term) * (1 + term))));
    }
    if (slopes) {
        slopes[JOINT] += weight * joint;
        slopes[ADDITIVE] += weight * self->additive * alone;
    }
    return 1 + joint + (self->additive * alone);
}

/* Linear around the better results and logarithmic beyond the knee, so that ruinous results do not
 * drown the good. */
static double warp(const gp *self, double result) {
    return asinh((result - self->origin) / self->knee);
}

double gp_warp(const gp *self, double result) {
    return (warp(self, result) - self->center) / self->spread;
}

double gp_unwarp(const gp *self, double target) {
    return self->origin + (self->knee * sinh(self->center + (self->spread * target)));
}

static void standardize(gp *self, const gsl_vector *results) {
    double *targets = self->targets->data;
    for (size_t i = 0; i < self->count; i++) {
        targets[i] = warp(self, results->data[i]);
    }
    self->center = gsl_stats_mean(targets, 1, self->count);
    self->spread = gsl_stats_sd_with_fixed_mean(targets, 1, self->count, self->center);
    self->spread = self->spread > 0 ? self->spread : 1;
    for (size_t i = 0; i < self->count; i++) {
        targets[i] = (targets[i] - self->center) / self->spread;
    }
}

static void factorize(gp *self) {
    for (size_t i = 0; i < self->count; i++) {
        double *row = gsl_matrix_ptr(self->cholesky, i, 0);
        for (size_t j = 0; j <= i; j++) {
            row[j] = kernel(self, point_at(self, i), point_at(self, j), NULL, 0);
        }
        row[i] += self->noise;
    }
    gsl_matrix_view factor = gsl_matrix_submatrix(self->cholesky, 0, 0, self->count, self->count);
    gsl_vector_view targets = gsl_vector_subvector(self->targets, 0, self->count);
    gsl_vector_view weights = gsl_vector_subvector(self->weights, 0, self->count);
    gsl_linalg_cholesky_decomp1(&factor.matrix);
    gsl_linalg_cholesky_solve(&factor.matrix, &targets.vector, &weights.vector);
}

/* The part of the log likelihood that the knee changes, to first order in the targets. */
static double knee_likelihood(gp *self, const gsl_vector *results, double knee) {
    self->knee = knee;
    standardize(self, results);
    double sum = 0;
    for (size_t i = 0; i < self->count; i++) {
        sum -= (self->weights->data[i] * self->targets->data[i]) +
               log(self->spread * hypot(knee, results->data[i] - self->origin));
    }
    return sum;
}

/* Of the log likelihood, by the parameters' logarithms. Spoils the factorization. */
static void find_slopes(double *slopes, gp *self, const gsl_vector *results) {
    gsl_matrix_view inverse = gsl_matrix_submatrix(self->cholesky, 0, 0, self->count, self->count);
    gsl_linalg_cholesky_invert(&inverse.matrix);
    const double *weights = self->weights->data;
    for (size_t i = 0; i < self->count; i++) {
        const double *row = gsl_matrix_ptr(self->cholesky, i, 0);
        for (size_t j = 0; j <= i; j++) {
            const double weight = ((weights[i] * weights[j]) - row[j]) / (i == j ? 2 : 1);
            kernel(self, point_at(self, i), point_at(self, j), slopes, weight);
            slopes[NOISE] += i == j ? weight * self->noise : 0;
        }
    }
    const double knee = self->knee;
    const double step = 1e-3;
    slopes[KNEE] = knee_likelihood(self, results, knee * exp(step)) / step;
    slopes[KNEE] -= knee_likelihood(self, results, knee) / step;
}

/* Takes at most `most` of the points that have a result, evenly spaced. */
static void take_points(gp *self, gsl_vector *results, const stats_search *data, size_t most) {
    size_t usable = 0;
    for (size_t i = 0; i < data->point_count; i++) {
        usable += !isnan(data->results[i]);
    }
    self->count = 0;
    for (size_t i = 0, seen = 0; i < data->point_count; i++) {
        if (!isnan(data->results[i]) && ++seen * most >= (self->count + 1) * usable) {
            memcpy(gsl_matrix_ptr(self->points, self->count, 0),
                   data->points + (i * data->axis_count), data->axis_count * sizeof(double));
            results->data[self->count++] = data->results[i];
        }
    }
}

/* Sets the origin of the warp, and returns the scale of its knee. */
static double place_warp(gp *self, const gsl_vector *results) {
    double *sorted = memcpy(self->scratch->data, results->data, self->count * sizeof(double));
    gsl_sort(sorted, 1, self->count);
    self->origin = sorted[self->count / 4];
    size_t middle = self->count / 2;
    while (middle < self->count && sorted[middle] == sorted[0]) {
        middle++;
    }
    return middle < self->count ? fmax(sorted[middle] - sorted[0], 1e-100) : 1;
}

static void set_parameters(gp *self, const double *logs, double knee_scale) {
    self->joint = exp(logs[JOINT]);
    self->additive = exp(logs[ADDITIVE]) / (double)self->axis_count;
    self->noise = exp(logs[NOISE]);
    self->knee = exp(logs[KNEE]) * knee_scale;
    for (size_t i = 0; i < self->axis_count; i++) {
        self->relevance->data[i] = exp(logs[RELEVANCE + i]);
    }
}

/* By Rprop (Riedmiller and Braun), which takes a fixed time. As it goes by the slopes' signs alone,
 * another machine's rounding seldom changes its path. */
static void learn(gp *self, const gsl_vector *results, double knee_scale) {
    const size_t size = RELEVANCE + self->axis_count;
    gsl_matrix *state = gsl_matrix_calloc(4, size);
    double *logs = gsl_matrix_ptr(state, 0, 0);
    double *steps = gsl_matrix_ptr(state, 1, 0);
    double *slopes = gsl_matrix_ptr(state, 2, 0);
    double *before = gsl_matrix_ptr(state, 3, 0);
    for (size_t p = 0; p < size; p++) {
        logs[p] = prior_of(p, self->axis_count).mean;
        steps[p] = 0.4;
    }
    for (int step = 0; step < LEARNING_STEPS; step++) {
        set_parameters(self, logs, knee_scale);
        standardize(self, results);
        factorize(self);
        memset(slopes, 0, size * sizeof *slopes);
        find_slopes(slopes, self, results);
        for (size_t p = 0; p < size; p++) {
            const prior belief = prior_of(p, self->axis_count);
            const double slope = slopes[p] - ((logs[p] - belief.mean) / (belief.sd * belief.sd));
            const bool overshot = slope * before[p] < 0;
            if (before[p] != 0) {
                steps[p] *= overshot ? 0.5 : 1.2;
            }
            before[p] = overshot ? 0 : slope;
            logs[p] += copysign(steps[p], slope);
            logs[p] = fmin(fmax(logs[p], belief.mean - REACH), belief.mean + REACH);
        }
    }
    set_parameters(self, logs, knee_scale);
    gsl_matrix_free(state);
}

gp gp_fit(const stats_search *data, size_t spare) {
    const size_t room = GSL_MIN(data->point_count, MOST_TO_PREDICT_FROM) + spare;
    gp self = {.axis_count = data->axis_count,
               .axes = data->axes,
               .points = gsl_matrix_alloc(room, data->axis_count),
               .cholesky = gsl_matrix_calloc(room, room),
               .targets = gsl_vector_calloc(room),
               .weights = gsl_vector_calloc(room),
               .scratch = gsl_vector_alloc(room),
               .relevance = gsl_vector_alloc(data->axis_count)};
    gsl_vector *results = gsl_vector_alloc(room);
    take_points(&self, results, data, MOST_TO_LEARN_FROM);
    learn(&self, results, place_warp(&self, results));

    take_points(&self, results, data, MOST_TO_PREDICT_FROM);
    for (size_t i = 0; i < self.count; i++) {
        self.targets->data[i] = gp_warp(&self, results->data[i]);
    }
    factorize(&self);
    gsl_vector_free(results);
    return self;
}

void gp_free(gp *self) {
    gsl_matrix_free(self->points);
    gsl_matrix_free(self->cholesky);
    gsl_vector_free(self->targets);
    gsl_vector_free(self->weights);
    gsl_vector_free(self->scratch);
    gsl_vector_free(self->relevance);
}

/* Leaves the covariances with the points in `scratch`. */
double gp_mean(const gp *self, const double *point) {
    double mean = 0;
    for (size_t i = 0; i < self->count; i++) {
        self->scratch->data[i] = kernel(self, point, point_at(self, i), NULL, 0);
        mean += self->scratch->data[i] * self->weights->data[i];
    }
    return mean;
}

/* Leaves the point's row of the Cholesky factor in `scratch`. */
gp_belief gp_predict(const gp *self, const double *point) {
    const double mean = gp_mean(self, point);
    gsl_matrix_view factor = gsl_matrix_submatrix(self->cholesky, 0, 0, self->count, self->count);
    gsl_vector_view row = gsl_vector_subvector(self->scratch, 0, self->count);
    gsl_blas_dtrsv(CblasLower, CblasNoTrans, CblasNonUnit, &factor.matrix, &row.vector);
    double explained = 0;
    gsl_blas_ddot(&row.vector, &row.vector, &explained);
    return (gp_belief){mean, fmax(kernel(self, point, point, NULL, 0) - explained, 1e-12)};
}

void gp_assume(gp *self, const double *point) {
    const gp_belief belief = gp_predict(self, point);
    double *row = gsl_matrix_ptr(self->cholesky, self->count, 0);
    memcpy(row, self->scratch->data, self->count * sizeof *row);
    row[self->count] = sqrt(belief.variance + self->noise);
    memcpy(gsl_matrix_ptr(self->points, self->count, 0), point, self->axis_count * sizeof *point);
    self->weights->data[self->count++] = 0;
}
