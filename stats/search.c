/* Adaptive search. One Gaussian process models the results, and a second one, where points failed
 * or fell off a cliff, the chance of that. A cliff in the first would spoil it everywhere. */
#include "stats/search.h"

#include "gp.h"

#include <gsl/gsl_cdf.h>
#include <gsl/gsl_minmax.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_sort_double.h>
#include <math.h>
#include <string.h>

/* With fewer results than this, there is nothing to model. */
enum { FEWEST_RESULTS = 4 };
/* For each proposal: points drawn anywhere, and steps of the climb from the best ones. */
enum { DRAWS = 100, CLIMBS = 3, STEPS = 100, CANDIDATES = DRAWS + (CLIMBS * STEPS) };

/* The share of the model's uncertainty that a round's first point reckons with. */
#define CAUTION 0.2
/* Beyond this a result counts as a failure, so that no square overflows. */
#define HUGE_RESULT 1e100

typedef struct model {
    const stats_search *search;
    gsl_matrix *points; /* the search's, at the middle of their levels */
    gsl_vector *sound;  /* its results, with NaN for the ruined ones */
    gp results, ruin;   /* `ruin.count` is 0 if no point was ruined */
    size_t leader;      /* the point with the best expected result */
    double to_beat;
    gsl_rng *random;
} model;

static void center_levels(double *point, const stats_search *search) {
    for (size_t i = 0; i < search->axis_count; i++) {
        const double levels = (double)search->axes[i].levels;
        point[i] = fmin(fmax(point[i], 0), 1 - 1e-9);
        point[i] = levels > 0 ? (floor(point[i] * levels) + 0.5) / levels : point[i];
    }
}

/* The worst result before a gap that is much wider than the range of all better ones. */
static double find_cliff(const stats_search *search, size_t *sound_count) {
    gsl_vector *sorted = gsl_vector_alloc(search->point_count + 1);
    double *values = sorted->data;
    size_t count = 0;
    for (size_t i = 0; i < search->point_count; i++) {
        values[count] = search->results[i];
        count += fabs(values[count]) < HUGE_RESULT;
    }
    gsl_sort(values, 1, count);
    size_t kept = GSL_MIN(count, GSL_MAX(FEWEST_RESULTS + 2, count / 3));
    while (kept < count &&
           (values[kept - 1] == values[0] ||
            values[kept] - values[kept - 1] <= 2 * (values[kept - 1] - values[0]))) {
        kept++;
    }
    const double cliff = kept > 0 ? values[kept - 1] : -INFINITY;
    gsl_vector_free(sorted);
    *sound_count = kept;
    return cliff;
}

/* Squared, which keeps the search a little back from the brink. */
static double chance_of_success(const model *self, const double *point) {
    if (self->ruin.count == 0) {
        return 1;
    }
    const gp_belief belief = gp_predict(&self->ruin, point);
    const double even = (gp_warp(&self->ruin, 0) + gp_warp(&self->ruin, 1)) / 2;
    return pow(gsl_cdf_ugaussian_P((even - belief.mean) / sqrt(belief.variance)), 2);
}

/* Returns false, with nothing to free, if too few points have a result. */
static bool model_fit(model *self, const stats_search *search, size_t spare) {
    size_t sound_count = 0;
    const double cliff = find_cliff(search, &sound_count);
    if (sound_count < FEWEST_RESULTS) {
        return false;
    }
    const size_t count = search->point_count;
    *self = (model){.search = search,
                    .points = gsl_matrix_alloc(count, search->axis_count),
                    .sound = gsl_vector_alloc(count),
                    .to_beat = INFINITY};
    memcpy(self->points->data, search->points, count * search->axis_count * sizeof(double));
    gsl_vector *ruined = gsl_vector_alloc(count);
    for (size_t i = 0; i < count; i++) {
        center_levels(gsl_matrix_ptr(self->points, i, 0), search);
        const bool is_sound = search->results[i] <= cliff && search->results[i] > -HUGE_RESULT;
        self->sound->data[i] = is_sound ? search->results[i] : NAN;
        ruined->data[i] = !is_sound;
    }
    stats_search data = *search;
    data.points = self->points->data;
    data.results = self->sound->data;
    self->results = gp_fit(&data, spare);
    if (sound_count < count && spare > 0) {
        data.results = ruined->data;
        self->ruin = gp_fit(&data, 0);
    }
    gsl_vector_free(ruined);
    return true;
}

static void model_free(model *self) {
    gp_free(&self->results);
    gp_free(&self->ruin);
    gsl_matrix_free(self->points);
    gsl_vector_free(self->sound);
    gsl_rng_free(self->random);
}

static void find_leader(model *self, double *expected) {
    for (size_t i = 0; i < self->sound->size; i++) {
        if (isnan(self->sound->data[i])) {
            continue;
        }
        const double mean = gp_mean(&self->results, gsl_matrix_ptr(self->points, i, 0));
        expected[i] = gp_unwarp(&self->results, mean);
        if (mean < self->to_beat) {
            self->to_beat = mean;
            self->leader = i;
        }
    }
}

/* A model is least sure at the ends of an interval, and would spend its points there. But those who
 * choose an interval expect the best inside it, and a key such as momentum is treacherous at 1. */
static double prior_weight(const stats_search *search, const double *point) {
    double weight = 1;
    for (size_t i = 0; i < search->axis_count; i++) {
        const double margin = fmin(point[i], 1 - point[i]);
        weight *= search->axes[i].levels ? 1 : 1 - (0.7 * exp(-margin / 0.04));
    }
    return weight;
}

/* The expected improvement, with the model's uncertainty scaled by `daring`, less the share that
 * the noise of one more result would hide (Huang and others, 2006). */
static double promise(const model *self, const double *point, double daring) {
    const gp_belief belief = gp_predict(&self->results, point);
    const double sd = daring * sqrt(belief.variance);
    const double z = (self->to_beat - belief.mean) / sd;
    /* The tail's own form underflows, and would leave nothing to climb. */
    const double gain =
        z < -5 ? 1.3e-6 / (z * z) : (z * gsl_cdf_ugaussian_P(z)) + gsl_ran_ugaussian_pdf(z);
    const double noise = self->results.noise;
    return prior_weight(self->search, point) * sd * gain *
           (daring < 1 ? 1 : 1 - sqrt(noise / (noise + belief.variance))) *
           chance_of_success(self, point);
}

static void draw(double *point, const stats_search *search, gsl_rng *random) {
    for (size_t i = 0; i < search->axis_count; i++) {
        point[i] = gsl_rng_uniform(random);
    }
    center_levels(point, search);
}

/* Moves one axis and perhaps a few more, by a step of any size. */
static void nudge(double *point, const stats_search *search, gsl_rng *random) {
    const size_t certain = gsl_rng_uniform_int(random, search->axis_count);
    const double size = 0.4 * pow(0.03, gsl_rng_uniform(random));
    for (size_t i = 0; i < search->axis_count; i++) {
        const stats_axis *axis = &search->axes[i];
        if (i != certain && gsl_rng_uniform_int(random, search->axis_count) > 0) {
            continue;
        }
        const double least = axis->levels > 0 ? 1 / (double)axis->levels : 0;
        point[i] = axis->categorical ? gsl_rng_uniform(random)
                                     : point[i] + gsl_ran_gaussian(random, fmax(size, least));
    }
    center_levels(point, search);
}

/* Fills the rows of `tried` and their `scores`. */
static void explore(gsl_matrix *tried, double *scores, const model *self, double daring) {
    const stats_search *search = self->search;
    const size_t bytes = search->axis_count * sizeof(double);
    size_t row = 0;
    for (; row < DRAWS; row++) {
        double *point = gsl_matrix_ptr(tried, row, 0);
        draw(point, search, self->random);
        if (row % 2) {
            const size_t known = gsl_rng_uniform_int(self->random, search->point_count);
            memcpy(point, gsl_matrix_ptr(self->points, known, 0), bytes);
            nudge(point, search, self->random);
        }
        scores[row] = promise(self, point, daring);
    }
    size_t starts[CLIMBS];
    gsl_sort_largest_index(starts, CLIMBS, scores, 1, DRAWS);
    for (size_t climb = 0; climb < CLIMBS; climb++) {
        const bool from_leader = climb == CLIMBS - 1;
        const double *top = from_leader ? gsl_matrix_ptr(self->points, self->leader, 0)
                                        : gsl_matrix_ptr(tried, starts[climb], 0);
        double height = from_leader ? -1 : scores[starts[climb]];
        for (size_t step = 0; step < STEPS; step++, row++) {
            double *point = memcpy(gsl_matrix_ptr(tried, row, 0), top, bytes);
            nudge(point, search, self->random);
            scores[row] = promise(self, point, daring);
            if (scores[row] > height) {
                height = scores[row];
                top = point;
            }
        }
    }
}

static bool propose_one(model *self, double daring, stats_accept *accept, void *context) {
    gsl_matrix *tried = gsl_matrix_alloc(CANDIDATES, self->search->axis_count);
    double scores[CANDIDATES];
    size_t order[CANDIDATES];
    explore(tried, scores, self, daring);
    gsl_sort_largest_index(order, CANDIDATES, scores, 1, CANDIDATES);
    bool taken = false;
    for (size_t i = 0; i < CANDIDATES && !taken; i++) {
        double *point = gsl_matrix_ptr(tried, order[i], 0);
        taken = accept(point, context);
        if (taken) {
            center_levels(point, self->search);
            gp_assume(&self->results, point);
            self->to_beat = fmin(self->to_beat, gp_mean(&self->results, point));
        }
    }
    gsl_matrix_free(tried);
    return taken;
}

size_t stats_search_round(double *expected, const stats_search *search, size_t count,
                          stats_accept *accept, void *context) {
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    gsl_rng_set(random, ((search->seed * 1000003) + search->point_count + 1) % UINT32_MAX);
    size_t taken = 0;
    model self;
    memcpy(expected, search->results, search->point_count * sizeof *expected);
    if (model_fit(&self, search, count)) {
        self.random = random;
        find_leader(&self, expected);
        /* The pick must be a point that was tried, so each round tries the model's own best. */
        while (taken < count && propose_one(&self, taken == 0 ? CAUTION : 1, accept, context)) {
            taken++;
        }
        self.random = NULL;
        model_free(&self);
    }
    gsl_vector *point = gsl_vector_alloc(search->axis_count);
    for (size_t tries = 0; taken < count && tries < 100 * (search->point_count + count); tries++) {
        draw(point->data, search, random);
        taken += accept(point->data, context);
    }
    gsl_vector_free(point);
    gsl_rng_free(random);
    return taken;
}
