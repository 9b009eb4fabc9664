#include "stats/near.h"
#include "stats/search.h"
#include "stats/stats.h"

#include <gsl/gsl_randist.h>
#include <string.h>

enum { AXES = 8, BUDGET = 60, START = 12, ROUND = 4 };

static const stats_axis axes[AXES] = {[3] = {3, true}, [4] = {5, false}, [7] = {4, true}};

/* Its least is 0. The last three axes are idle; too much of the first gives a cliff, and too little
 * of the second a failure. */
static double truth(const double *x) {
    if (x[1] < 0.15) {
        return NAN;
    }
    const double valley = x[0] - 0.6 + (0.3 * (x[1] - 0.4));
    return valley > 0.15
               ? 80
               : (20 * valley * valley) + (3 * pow(x[1] - 0.4, 2)) + (4 * pow(x[2] - 0.7, 2)) +
                     (0.5 * (floor(x[3] * 3) != 1)) + (0.2 * fabs(floor(x[4] * 5) - 3));
}

typedef struct study {
    stats_search search;
    double points[BUDGET][AXES], results[BUDGET];
    size_t count;
    gsl_rng *noise;
} study;

static bool try_point(double *point, void *context) {
    study *self = context;
    memcpy(self->points[self->count], point, sizeof self->points[0]);
    self->results[self->count++] = truth(point) + gsl_ran_gaussian(self->noise, 0.1);
    return true;
}

static void run_study(study *self, size_t start, uint64_t seed) {
    *self = (study){.search = {AXES, 0, axes, self->points[0], self->results, seed},
                    .noise = gsl_rng_alloc(gsl_rng_mt19937)};
    gsl_rng_set(self->noise, seed + 1);
    stats_sobol *sequence = stats_sobol_new(AXES, seed);
    for (size_t i = 0; i < start; i++) {
        try_point((double *)stats_sobol_next(sequence), self);
    }
    stats_sobol_free(sequence);
    while ((self->search.point_count = self->count) < BUDGET) {
        assert_int_equal(
            stats_search_round((double[BUDGET]){0}, &self->search, ROUND, try_point, self), ROUND);
    }
    gsl_rng_free(self->noise);
}

static size_t least_of(const double *values, size_t count) {
    size_t least = 0;
    for (size_t i = 0; i < count; i++) {
        least = values[i] < values[least] || isnan(values[least]) ? i : least;
    }
    return least;
}

static double true_value_of_pick(size_t start, uint64_t seed) {
    study run;
    run_study(&run, start, seed);
    double expected[BUDGET];
    stats_search_round(expected, &run.search, 0, NULL, NULL);
    for (size_t i = 0; i < BUDGET; i++) {
        assert_int_equal(isnan(expected[i]), isnan(run.results[i]));
    }
    return truth(run.points[least_of(expected, BUDGET)]);
}

/* About one search in four ends a level away on the ordered axis, which costs 0.2. */
static void adaptive_search_gets_close_to_the_best(void **state) {
    (void)state;
    enum { REPEATS = 5 };
    double adaptive[REPEATS];
    double blind[REPEATS];
    for (size_t seed = 0; seed < REPEATS; seed++) {
        adaptive[seed] = true_value_of_pick(START, seed);
        blind[seed] = true_value_of_pick(BUDGET, seed);
    }
    assert_true(stats_median(adaptive, REPEATS) < 0.25);
    assert_true(stats_median(adaptive, REPEATS) < stats_median(blind, REPEATS) / 3);
}

static void a_search_repeats(void **state) {
    (void)state;
    study first;
    study second;
    run_study(&first, BUDGET - (2 * ROUND), 7);
    run_study(&second, BUDGET - (2 * ROUND), 7);
    assert_memory_equal(first.points, second.points, sizeof first.points);
}

static void the_pick_is_not_the_luckiest_point(void **state) {
    (void)state;
    enum { COUNT = 41, LUCKY = 30 };
    double points[COUNT];
    double results[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        points[i] = (double)i / COUNT;
        results[i] = (4 * pow(points[i] - 0.3, 2)) + (i % 2 ? 0.3 : -0.3) - (i == LUCKY ? 0.8 : 0);
    }
    assert_int_equal(least_of(results, COUNT), LUCKY);
    double expected[COUNT];
    stats_search_round(expected, &(stats_search){1, COUNT, axes, points, results}, 0, NULL, NULL);
    assert_near(points[least_of(expected, COUNT)], 0.3, 0.1);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a `stats_accept`. */
static bool take_if_inside(double *point, void *context) {
    (void)context;
    for (size_t i = 0; i < AXES; i++) {
        assert_true(point[i] >= 0 && point[i] < 1);
    }
    return true;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a `stats_accept`. */
static bool refuse(double *point, void *context) {
    (void)point;
    (void)context;
    return false;
}

static void any_results_give_a_round(void **state) {
    (void)state;
    const double cases[][2] = {{NAN, NAN},    {1, 1},          {0, NAN},      {1e-300, 2e-300},
                               {1e99, -1e99}, {1e308, -1e308}, {INFINITY, 1}, {1, 1 + 1e-15}};
    double points[START][AXES] = {0}; /* half of them equal */
    for (size_t i = 0; i < START / 2; i++) {
        points[i][i] = 0.5;
    }
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        double results[START];
        for (size_t i = 0; i < START; i++) {
            results[i] = cases[c][i % 2];
        }
        const stats_search search = {AXES, START, axes, points[0], results};
        assert_int_equal(stats_search_round((double[BUDGET]){0}, &search, 2, take_if_inside, NULL),
                         2);
        assert_int_equal(stats_search_round((double[BUDGET]){0}, &search, 2, refuse, NULL), 0);
    }
}

static void sobol_points_fill_every_stratum(void **state) {
    (void)state;
    enum { WIDE = 45, COUNT = 64 };
    uint64_t seen[WIDE + 1] = {0};
    stats_sobol *sequence = stats_sobol_new(WIDE, 3);
    for (size_t i = 0; i < COUNT; i++) {
        const double *point = stats_sobol_next(sequence);
        for (size_t axis = 0; axis < WIDE; axis++) {
            assert_true(point[axis] >= 0 && point[axis] < 1);
            seen[axis] |= 1ULL << (unsigned)(point[axis] * COUNT);
        }
        seen[WIDE] |= 1ULL << ((8 * (unsigned)(point[0] * 8)) + (unsigned)(point[1] * 8));
    }
    for (size_t axis = 0; axis <= WIDE; axis++) {
        assert_true(axis < 40 || axis == WIDE ? seen[axis] == UINT64_MAX
                                              : __builtin_popcountll(seen[axis]) > COUNT / 2);
    }
    stats_sobol_free(sequence);
    stats_sobol *pair[] = {stats_sobol_new(1, 3), stats_sobol_new(1, 4)};
    assert_true(*stats_sobol_next(pair[0]) != *stats_sobol_next(pair[1]));
    stats_sobol_free(pair[0]);
    stats_sobol_free(pair[1]);
}

enum { SETTINGS = 20, SEEDS = 20 };

/* Returns the pick, and adds the trials. */
static size_t race(double results[SETTINGS][SEEDS], bool drops, size_t *trials) {
    bool racing[SETTINGS];
    memset(racing, true, sizeof racing);
    double so_far[SETTINGS * SEEDS];
    for (size_t done = 0; done < SEEDS;) {
        const size_t next = drops ? stats_race_next(done, SEEDS) : SEEDS;
        for (size_t i = 0; i < SETTINGS; i++) {
            memcpy(so_far + (i * next), results[i], next * sizeof(double));
            *trials += racing[i] ? next - done : 0;
        }
        done = next;
        stats_race(racing, so_far, SETTINGS, done, SEEDS);
    }
    double means[SETTINGS];
    for (size_t i = 0; i < SETTINGS; i++) {
        means[i] = racing[i] ? stats_summarize(results[i], SEEDS).mean : NAN;
    }
    return least_of(means, SETTINGS);
}

/* The settings differ by as much as a result's noise, and a seed's luck is three times that. */
static void a_race_picks_as_well_as_all_seeds_on_few_trials(void **state) {
    (void)state;
    enum { REPEATS = 500 };
    gsl_rng *random = gsl_rng_alloc(gsl_rng_mt19937);
    size_t trials[2] = {0};
    double loss = 0;
    for (size_t repeat = 0; repeat < REPEATS; repeat++) {
        double means[SETTINGS];
        double results[SETTINGS][SEEDS];
        for (size_t seed = 0; seed < SEEDS; seed++) {
            const double luck = gsl_ran_gaussian(random, 3);
            for (size_t i = 0; i < SETTINGS; i++) {
                means[i] = seed == 0 ? gsl_ran_ugaussian(random) : means[i];
                results[i][seed] = means[i] + luck + gsl_ran_ugaussian(random);
            }
        }
        loss += means[race(results, true, &trials[1])] - means[race(results, false, &trials[0])];
    }
    gsl_rng_free(random);
    assert_true((double)trials[1] < 0.4 * (double)trials[0]);
    assert_near(loss / REPEATS, 0, 0.02);
}

static void a_failure_ends_a_race_and_a_tie_does_not(void **state) {
    (void)state;
    bool racing[] = {true, true, true, true, false};
    stats_race(racing, (double[]){0, NAN, 1, 1, 1, 1, 2, 2, 0, 0}, 5, 2, 10);
    assert_memory_equal(racing, ((bool[]){false, true, true, false, false}), sizeof racing);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(adaptive_search_gets_close_to_the_best),
        cmocka_unit_test(a_search_repeats),
        cmocka_unit_test(the_pick_is_not_the_luckiest_point),
        cmocka_unit_test(any_results_give_a_round),
        cmocka_unit_test(sobol_points_fill_every_stratum),
        cmocka_unit_test(a_race_picks_as_well_as_all_seeds_on_few_trials),
        cmocka_unit_test(a_failure_ends_a_race_and_a_tie_does_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
