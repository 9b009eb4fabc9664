/* Simulated experiments with known truth, from trial records to comparisons: a 95% interval must
 * miss, and an A/A experiment must raise an alarm, about 5% of the time. */
#include "analysis/comparisons.h"
#include "analysis/rig.h"
#include "base/members.h"

#include <ablate/random.h>

/* The band is 3.2 standard errors of such a count on either side of 5%. */
enum { SIMULATIONS = 10000, FEWEST = 430, MOST = 570, SETTINGS = 4 };

typedef struct simulation {
    rig run;
    results *subject;
    ablate_key key;
    uint64_t draws;
} simulation;

typedef struct truth {
    double mean, sd; /* the sd of a setting's own noise */
} truth;

/* The trials are recorded once, and get new values for each simulation. */
static simulation prepare(const char *experiment, const char *purpose) {
    simulation self = {.run = rig_open(experiment), .key = ablate_random_key(0, purpose)};
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(json_object_get(self.run.stored, "settings"), i, setting) {
        const json_t *own = json_object_get(setting, "seeds");
        const json_t *seeds = json_is_array(own) ? own : json_object_get(self.run.stored, "seeds");
        for (size_t j = 0; j < json_array_size(seeds); j++) {
            const uint64_t seed = (uint64_t)json_integer_value(json_array_get(seeds, j));
            rig_add(&self.run, member_text(setting, "name"), seed, 0);
        }
    }
    self.subject = results_new(rig_design(&self.run), self.run.store);
    return self;
}

/* Each result is its setting's mean and noise, and the luck of its seed. */
static comparisons simulate(simulation *self, const truth *truths, double luck_sd) {
    const ablate_key luck = ablate_random_bits(self->key, self->draws++);
    for (size_t i = 0; i < self->subject->setting_count; i++) {
        const trial_list trials = self->subject->settings[i].trials[STAGE_MAIN];
        for (size_t j = 0; j < trials.count; j++) {
            ((trial_metric *)trials.items[j]->metrics)->value =
                truths[i].mean + (truths[i].sd * ablate_random_normal(self->key, self->draws++)) +
                (luck_sd * ablate_random_normal(luck, trials.items[j]->seed));
        }
    }
    return comparisons_new(self->subject, (metric){.name = "accuracy"}, truths[0].mean);
}

static void finish(simulation *self) {
    results_free(self->subject);
    rig_close(&self->run);
}

static bool misses(stats_estimate estimate, double value) {
    return !(estimate.ci_low <= value && value <= estimate.ci_high);
}

static void assert_rate(const char *what, size_t count) {
    print_message("%s: %.2f%%\n", what, 100.0 * (double)count / SIMULATIONS);
    assert_in_range(count, FEWEST, MOST);
}

static void check_difference(const char *name, const char *experiment, double other_sd,
                             double luck_sd) {
    simulation world = prepare(experiment, name);
    size_t missed = 0;
    size_t alarms = 0;
    size_t claims = 0;
    for (size_t i = 0; i < SIMULATIONS; i++) {
        comparisons found = simulate(&world, (truth[]){{94, 0.125}, {93.9, other_sd}}, luck_sd);
        missed += misses(found.main.rows[1].comparison.difference, -0.1);
        claims += found.main.rows[0].p_target < STATS_ALPHA;
        comparisons_free(&found);
        found = simulate(&world, (truth[]){{94, 0.125}, {94, other_sd}}, luck_sd);
        alarms += comparison_resolved(&found.main.rows[1].comparison);
        comparisons_free(&found);
    }
    assert_rate("intervals that miss", missed);
    assert_rate("false alarms", alarms);
    assert_rate("false claims of a target", claims);
    finish(&world);
}

static void paired_with_five_seeds(void **state) {
    (void)state;
    check_difference("paired", RIG_COMMAND "[experiment]\nseeds = 5\n[ablation]\noff = command.a\n",
                     0.125, 0.2);
}

static void welch_with_unequal_sizes_and_spreads(void **state) {
    (void)state;
    check_difference("welch",
                     RIG_COMMAND "[experiment]\nseeds = 12\n"
                                 "[setting.other]\ncommand.lr = 1\nexperiment.seeds = 50..57\n",
                     0.3, 0);
}

/* Comparisons that share a baseline are correlated, so Holm errs a little on the safe side. */
static void a_family_and_an_interaction(void **state) {
    (void)state;
    simulation world = prepare(RIG_COMMAND "[experiment]\nseeds = 5\n[ablation]\n"
                                           "design = factorial\noff = command.a, command.b\n",
                               "factorial");
    const truth alike[SETTINGS] = {{94, 0.125}, {94, 0.125}, {94, 0.125}, {94, 0.125}};
    size_t alarms = 0;
    size_t missed = 0;
    for (size_t i = 0; i < SIMULATIONS; i++) {
        comparisons found = simulate(&world, alike, 0.2);
        bool alarm = false;
        for (size_t row = 1; row < SETTINGS; row++) {
            alarm |= comparison_resolved(&found.main.rows[row].comparison);
        }
        alarms += alarm;
        missed += misses(found.effects.items[2].estimate, 0);
        comparisons_free(&found);
    }
    assert_rate("tables with any false alarm", alarms);
    assert_rate("interactions whose interval misses", missed);
    finish(&world);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(paired_with_five_seeds),
        scratch_test(welch_with_unequal_sizes_and_spreads),
        scratch_test(a_family_and_an_interaction),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
