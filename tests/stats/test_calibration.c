/* Seeded simulations with known truth: how often intervals miss, and tables claim a difference. */
#include "stats/best.h"
#include "stats/near.h"
#include "stats/search.h"
#include "stats/seeds.h"
#include "stats/speedup.h"

#include <ablate/random.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SEEDS = 200, MOST_SETTINGS = 100, LENGTHS = 5 };

typedef struct source {
    ablate_key key;
    uint64_t draws;
} source;

static double normal(source *self) {
    return ablate_random_normal(self->key, self->draws++);
}

static void assert_percent(const char *what, double count, double of, double low, double high) {
    const double percent = 100 * count / of;
    print_message("%s: %.2f%%\n", what, percent);
    assert_true(percent >= low && percent <= high);
}

/* Adds an eighth of the seeds at a time, as the runner does. */
static stats_estimate run_to_precision(source *noise, size_t start, double target_se) {
    double values[MOST_SEEDS + (MOST_SEEDS / 8)];
    for (size_t n = 0, wanted = start;; wanted += n > 8 ? n / 8 : 1) {
        while (n < wanted) {
            values[n++] = normal(noise);
        }
        const stats_summary summary = stats_summarize(values, n);
        const stats_estimate so_far = {.se = summary.sd / sqrt((double)n), .df = (double)n - 1};
        if (stats_precise_enough(so_far, target_se) || n >= MOST_SEEDS) {
            return stats_mean(summary);
        }
    }
}

static void stopping_on_precision_keeps_the_level(void **state) {
    (void)state;
    enum { RUNS = 10000 };
    source noise = {ablate_random_key(0, "precision")};
    const size_t starts[] = {3, 5, 10};
    const double targets[] = {4, 0.5, 0.25, 0.18};
    for (size_t i = 0; i < 12; i++) {
        double missed = 0;
        double seeds = 0;
        for (size_t run = 0; run < RUNS; run++) {
            const stats_estimate mean = run_to_precision(&noise, starts[i / 4], targets[i % 4]);
            assert_true(mean.se <= targets[i % 4]);
            missed += mean.p < STATS_ALPHA;
            seeds += (mean.df + 1) / RUNS;
        }
        print_message("from %zu seeds to an se of %g, on %.1f seeds, ", starts[i / 4],
                      targets[i % 4], seeds);
        assert_percent("misses", missed, RUNS, 4, 6.5);
        assert_true(seeds < 13 + pow(targets[i % 4], -2));
    }
    assert_false(stats_precise_enough(stats_mean((stats_summary){50, 1, 0}), 1));
    assert_false(stats_precise_enough(stats_mean((stats_summary){1, 1, NAN}), 1));
}

typedef struct table {
    size_t settings, seeds;
    double sd_ratio; /* of every other setting's noise */
    double lead;     /* of the first setting */
} table;

static size_t count_claims(source *noise, table shape, const stats_lead *lead) {
    double values[MOST_SETTINGS][10];
    size_t best = 0;
    double best_mean = -INFINITY;
    for (size_t i = 0; i < shape.settings; i++) {
        for (size_t j = 0; j < shape.seeds; j++) {
            values[i][j] = ((i % 2 ? shape.sd_ratio : 1) * normal(noise)) + (i ? 0 : shape.lead);
        }
        const double mean = stats_summarize(values[i], shape.seeds).mean;
        best = mean > best_mean ? i : best;
        best_mean = fmax(best_mean, mean);
    }
    double p[MOST_SETTINGS];
    for (size_t i = 0; i < shape.settings; i++) {
        p[i] = NAN;
        if (i != best) {
            const stats_estimate gap = stats_paired(values[i], values[best], shape.seeds);
            p[i] = gap.p < STATS_ALPHA / 10 ? stats_p_against_best(lead, gap) : gap.p;
        }
    }
    assert_true(stats_holm(p, shape.settings));
    size_t claims = 0;
    for (size_t i = 0; i < shape.settings; i++) {
        claims += p[i] < STATS_ALPHA;
    }
    return claims;
}

static void equal_settings_rarely_differ_from_their_best(void **state) {
    (void)state;
    source noise = {ablate_random_key(0, "best")};
    const table shapes[] = {{20, 3, 1}, {20, 5, 1}, {20, 10, 1}, {100, 5, 1}, {20, 5, 4}};
    for (size_t i = 0; i < 5; i++) {
        const stats_lead lead = stats_lead_of_best(shapes[i].settings);
        const size_t runs = 3000;
        double alarms = 0;
        for (size_t run = 0; run < runs; run++) {
            alarms += count_claims(&noise, shapes[i], &lead) > 0;
        }
        print_message("%zu settings, %zu seeds, SDs 1 and %g, ", shapes[i].settings,
                      shapes[i].seeds, shapes[i].sd_ratio);
        assert_percent("tables with a claim", alarms, (double)runs, 2, 6.5);
    }
    const stats_lead lead = stats_lead_of_best(20);
    assert_int_equal(count_claims(&noise, (table){20, 10, 1, 5}, &lead), 19);
}

enum { RACERS = 20, RACE_SEEDS = 20 };

typedef struct race_result {
    double values[RACERS][RACE_SEEDS]; /* lower is better */
    size_t seeds[RACERS];
    size_t best;
} race_result;

static race_result run_race(source *noise, double spacing, size_t total) {
    race_result self = {0};
    bool racing[RACERS];
    for (size_t i = 0; i < RACERS; i++) {
        racing[i] = true;
        for (size_t j = 0; j < total; j++) {
            self.values[i][j] = (spacing * (double)i) + normal(noise);
        }
    }
    for (size_t done = 0; done < total;) {
        done = stats_race_next(done, total);
        double so_far[RACERS * RACE_SEEDS];
        for (size_t i = 0; i < RACERS * done; i++) {
            so_far[i] = self.values[i / done][i % done];
            self.seeds[i / done] = racing[i / done] ? done : self.seeds[i / done];
        }
        stats_race(racing, so_far, RACERS, done, total);
    }
    double least = INFINITY;
    for (size_t i = 0; i < RACERS; i++) {
        const double mean = stats_summarize(self.values[i], total).mean;
        self.best = racing[i] && mean < least ? i : self.best;
        least = racing[i] ? fmin(least, mean) : least;
    }
    return self;
}

static stats_estimate compare_racers(const race_result *self, size_t a, size_t b) {
    double values[RACE_SEEDS];
    memcpy(values, self->values[a], sizeof values);
    return stats_paired(values, self->values[b],
                        self->seeds[a] < self->seeds[b] ? self->seeds[a] : self->seeds[b]);
}

static void a_race_keeps_the_level(void **state) {
    (void)state;
    enum { RUNS = 1500 };
    source noise = {ablate_random_key(0, "race")};
    const stats_lead lead = stats_lead_of_best(RACERS);
    const double spacings[] = {0, 0.1, 0.5};
    for (size_t k = 0; k < 6; k++) {
        const double spacing = spacings[k % 3];
        double alarms = 0;
        double missed = 0;

        for (size_t run = 0; run < RUNS; run++) {
            const race_result raced = run_race(&noise, spacing, k < 3 ? 10 : 20);
            bool alarm = false;
            for (size_t i = 0; i < RACERS; i++) {
                const stats_estimate gap = compare_racers(&raced, i, raced.best);
                alarm |= gap.p < STATS_ALPHA / (RACERS - 1) &&
                         stats_p_against_best(&lead, gap) < STATS_ALPHA / (RACERS - 1);
                const stats_estimate step = compare_racers(&raced, i, 1);
                const double truth = spacing * ((double)i - 1);
                missed += truth < step.ci_low || truth > step.ci_high;
            }
            alarms += alarm;
        }
        print_message("%d seeds, means %g apart, ", k < 3 ? 10 : 20, spacing);
        assert_percent("misses against a baseline", missed, RUNS * (RACERS - 1), 4, 6.5);
        if (spacing == 0) {
            assert_percent("tables with a claim", alarms, RUNS, 1, 6.5);
        }
    }
}

static void the_p_against_the_best_has_its_limits(void **state) {
    (void)state;
    const stats_lead two = stats_lead_of_best(2);
    const stats_lead many = stats_lead_of_best(20);
    assert_near(two.tail[19], erfc(0.975 / 2), 1e-9);
    const stats_estimate gap = stats_t_estimate(-3, 1, 4);
    assert_near(stats_p_against_best(&two, gap), gap.p, 0);
    assert_true(stats_p_against_best(&many, gap) > 2 * gap.p);
    const stats_estimate far = stats_t_estimate(-30, 1, 5000);
    assert_near(stats_p_against_best(&many, far) / far.p, 10, 0.1);
    assert_near(stats_p_against_best(&many, stats_t_estimate(0, 1, 4)), 1, 0);
    assert_true(isnan(stats_p_against_best(&many, stats_t_estimate(1, 0, 4))));
}

static void collapsed_seeds_are_flagged_and_noise_is_not(void **state) {
    (void)state;
    enum { RUNS = 4000 };
    stats_outliers found = stats_find_outliers((double[]){94.1, 10, 93.9, 12, 94}, 5, 0.01);
    assert_int_equal(found.count, 2);
    assert_near(found.nearest, 12, 0);
    assert_near(found.rest_mean, 94, 1e-12);
    assert_int_equal(stats_find_outliers((double[]){0.31, 0.30, 9}, 3, 0.01).count, 1);
    assert_int_equal(stats_find_outliers((double[]){100, 100, 100, 100, 10}, 5, 0.01).count, 1);
    assert_int_equal(stats_find_outliers((double[]){99, 99, 99, 99, 98}, 5, 0.01).count, 0);
    assert_int_equal(stats_find_outliers((double[]){94, 10}, 2, 0.01).count, 0);

    source noise = {ablate_random_key(0, "outliers")};
    for (size_t n = 3; n <= 48; n *= 2) {
        double flagged = 0;
        for (size_t run = 0; run < RUNS; run++) {
            double values[48];
            for (size_t i = 0; i < n; i++) {
                values[i] = normal(&noise);
            }
            flagged += stats_find_outliers(values, n, 0.01).count > 0;
        }
        assert_percent("normal samples flagged", flagged, RUNS, 0, 1);
    }
    assert_near(stats_unseen_share(5), 0.45, 0.001);
}

static void a_match_of_coarse_values_tells_little(void **state) {
    (void)state;
    assert_true(stats_match_is_telling((double[]){94, 94.2, 93.7}, 3));
    assert_true(stats_match_is_telling((double[]){0.31234567}, 1));
    assert_true(stats_match_is_telling((double[]){1, 2, 3, 1, 2, 3, 1, 2, 3, 4}, 10));
    assert_false(stats_match_is_telling((double[]){99, 99, 99}, 3));
    assert_false(stats_match_is_telling((double[]){99, 100, 99}, 3));
    assert_false(stats_match_is_telling((double[]){94.12}, 1));
}

/* The arm's loss at length L is the baseline's at `ratio` L, and a step of its takes 1.25 times as
 * long. */
typedef struct race {
    size_t seeds;
    double ratio, sd, luck_sd, target;
} race;

static double minus_loss(double length) {
    return -2 - (20 / sqrt(length));
}

static stats_speedup simulate_speedup(source *noise, race truth) {
    double results[2][LENGTHS][10];
    double seconds[2][LENGTHS][10];
    size_t seeds[10];
    stats_runs runs[2][LENGTHS];
    for (size_t seed = 0; seed < truth.seeds; seed++) {
        const double luck = truth.luck_sd * normal(noise);
        seeds[seed] = seed;
        for (size_t i = 0; i < (size_t)2 * LENGTHS; i++) {
            const size_t arm = i / LENGTHS;
            const size_t k = i % LENGTHS;
            const double length = 100 << k;
            results[arm][k][seed] =
                minus_loss(length * (arm ? truth.ratio : 1)) + luck + (truth.sd * normal(noise));
            seconds[arm][k][seed] = length * (arm ? 1.25 : 1) * exp(truth.sd * normal(noise));
            runs[arm][k] =
                (stats_runs){length, truth.seeds, seeds, results[arm][k], seconds[arm][k]};
        }
    }
    stats_speedup speedups[2];
    assert_true(stats_speedups(speedups, (stats_curve[]){{runs[0], LENGTHS}, {runs[1], LENGTHS}}, 2,
                               0, truth.target));
    return speedups[1];
}

static bool misses(stats_ratio ratio, double truth) {
    return truth < ratio.ci_low || truth > ratio.ci_high;
}

static void the_interval_of_a_speedup_keeps_its_level(void **state) {
    (void)state;
    /* The figures in docs/statistics.md are from 10,000 runs. */
    const char *asked = getenv("SPEEDUP_RUNS");
    const size_t runs = asked ? strtoul(asked, NULL, 10) : 700;
    const double slack = asked ? 0 : 1;
    source noise = {ablate_random_key(0, "speedup")};
    const race races[] = {{3, 1.5, 0.02, 0, NAN},
                          {5, 1.5, 0.02, 0.03, -2.9},
                          {10, 2.6, 0.05, 0, NAN},
                          {5, 0.8, 0.03, 0, -3.1}};
    for (size_t i = 0; i < 4; i++) {
        double missed = 0;
        double seconds_missed = 0;
        double closed = 0;
        for (size_t run = 0; run < runs; run++) {
            const stats_speedup found = simulate_speedup(&noise, races[i]);
            closed += found.ratio.ci_low < found.ratio.ci_high;
            missed += misses(found.ratio, races[i].ratio);
            seconds_missed += misses(found.seconds_ratio, races[i].ratio / 1.25);
        }
        assert_percent("intervals with both ends", closed, (double)runs, 75, 100);
        assert_percent("misses in length", missed, (double)runs, 4 - slack, 6.5 + slack);
        assert_percent("misses in seconds", seconds_missed, (double)runs, 4 - slack, 6.5 + slack);
    }
}

static void a_speedup_is_interpolated_and_never_extrapolated(void **state) {
    (void)state;
    source noise = {0};
    stats_speedup found = simulate_speedup(&noise, (race){2, 1.5, 0, 0, NAN});
    assert_near(found.length, 1600 / 1.5, 8); /* a straight line is 32 off */
    assert_near(found.seconds, 1.25 * found.length, 1e-6);
    assert_near(found.ratio.value, 1600 / found.length, 1e-9);
    assert_true(isnan(found.ratio.ci_low) && isnan(found.ratio.ci_high));

    found = simulate_speedup(&noise, (race){3, 0.9, 0, 0, NAN});
    assert_true(found.reach == STATS_NEVER && isnan(found.length) && isnan(found.ratio.value));
    found = simulate_speedup(&noise, (race){3, 20, 0, 0, NAN});
    assert_true(found.reach == STATS_BEFORE_SHORTEST && isnan(found.ratio.value));
    found = simulate_speedup(&noise, (race){3, 4, 0, 0, -2.4});
    assert_true(found.reach == STATS_REACHED && found.length > 0 && isnan(found.ratio.value));

    /* So near the longest runs, the interval has no lower end. */
    found = simulate_speedup(&noise, (race){5, 1.06, 0.03, 0, NAN});
    assert_true(isnan(found.ratio.ci_low) && found.ratio.ci_high > found.ratio.value);
    found = simulate_speedup(&noise, (race){1, 1.5, 0.01, 0, NAN});
    assert_true(found.ratio.value > 1 && isnan(found.ratio.ci_high));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stopping_on_precision_keeps_the_level),
        cmocka_unit_test(equal_settings_rarely_differ_from_their_best),
        cmocka_unit_test(a_race_keeps_the_level),
        cmocka_unit_test(the_p_against_the_best_has_its_limits),
        cmocka_unit_test(collapsed_seeds_are_flagged_and_noise_is_not),
        cmocka_unit_test(a_match_of_coarse_values_tells_little),
        cmocka_unit_test(the_interval_of_a_speedup_keeps_its_level),
        cmocka_unit_test(a_speedup_is_interpolated_and_never_extrapolated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
