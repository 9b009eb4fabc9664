#include "measure/protocols.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "stats/stats.h"

#include <math.h>

enum { SIDE_A, SIDE_B, SIDES };

typedef struct comparison {
    double *windows_s; /* their medians, in the order of running */
    size_t count;
    const char *metric, *failure;
} comparison;

static int side_of(size_t window) {
    static const int order[STATS_ABBA_WINDOWS] = {SIDE_A, SIDE_B, SIDE_B, SIDE_A};
    return order[window % STATS_ABBA_WINDOWS];
}

static void run_window(comparison *self, pass *run, const plan_setting *setting,
                       window_length length) {
    const trial_window window = pass_train(run, setting, length);
    *ARRAY_PUSH(self->windows_s, self->count) = window.median_s;
    self->failure = window.failure;
    if (!self->failure && self->metric && !string_equal(self->metric, window.metric)) {
        self->failure = "only some of the trials reported train_s";
    }
    self->metric = window.metric;
}

static comparison compare(pass *run, timing_pair pair, const timing_protocol *protocol) {
    const plan_setting *sides[SIDES] = {pair.versus, pair.setting};
    comparison self = {0};
    for (int side = pair.versus == pair.setting; side < SIDES && !self.failure; side++) {
        self.failure =
            pass_train(run, sides[side], (window_length){protocol->warm_up_s, 1}).failure;
    }
    while (!self.failure && pass_goes_on(run) &&
           self.count < (size_t)protocol->rounds * STATS_ABBA_WINDOWS) {
        run_window(&self, run, sides[side_of(self.count)], protocol->window);
    }
    return self;
}

static double median_of_side(const comparison *self, int side) {
    AUTO_FREE double *own = memory_new(self->count, sizeof *own);
    size_t count = 0;
    for (size_t i = 0; i < self->count; i++) {
        if (side_of(i) == side) {
            own[count++] = self->windows_s[i];
        }
    }
    return stats_median(own, count);
}

static json_t *describe_times(const comparison *self, stats_ratio ratio) {
    json_t *windows = json_array();
    for (size_t i = 0; i < self->count; i++) {
        json_array_append_new(windows, json_real(self->windows_s[i]));
    }
    return json_pack("{s:s, s:o, s:o?, s:o?, s:o?, s:o?, s:o?}", "metric", self->metric,
                     "windows_s", windows, "median_s", json_real(median_of_side(self, SIDE_B)),
                     "versus_median_s", json_real(median_of_side(self, SIDE_A)), "ratio",
                     json_real(ratio.value), "ci_low", json_real(ratio.ci_low), "ci_high",
                     json_real(ratio.ci_high));
}

/* The comparison as a new object, and its ratio if it has one. */
static json_t *measure_pair(stats_ratio *ratio, pass *run, timing_pair pair,
                            const timing_protocol *protocol) {
    const comparison done = compare(run, pair, protocol);
    json_t *row = pass_describe_setting(run, pair.setting);
    json_object_set_new(row, "versus", json_string(pair.versus->name));
    const size_t rounds = done.failure ? 0 : done.count / STATS_ABBA_WINDOWS;
    *ratio = stats_abba_ratio(done.windows_s, rounds);
    json_object_update_new(row, done.failure ? json_pack("{s:s}", "void", done.failure)
                                             : describe_times(&done, *ratio));
    free(done.windows_s);
    return row;
}

void timing_measure(pass *run, const timing_pair *pairs, size_t count,
                    const timing_protocol *protocol) {
    pass_note(run, json_pack("{s:{s:f, s:f, s:I, s:I}}", "protocol", "warm_up_s",
                             protocol->warm_up_s, "window_s", protocol->window.seconds, "trials",
                             (json_int_t)protocol->window.trials, "rounds",
                             (json_int_t)protocol->rounds));
    if (!pass_goes_on(run)) {
        return;
    }
    terminal_say("[0/%zu] Timing %s against itself, for the noise floor.", count,
                 pairs[0].versus->name);
    stats_ratio ratio;
    json_t *noise =
        measure_pair(&ratio, run, (timing_pair){pairs[0].versus, pairs[0].versus}, protocol);
    const double noise_floor = stats_ratio_reach(ratio);
    pass_note(run, json_pack("{s:o, s:o?}", "noise", noise, "noise_floor", json_real(noise_floor)));
    for (size_t i = 0; i < count && pass_goes_on(run); i++) {
        terminal_say("[%zu/%zu] Timing %s against %s.", i + 1, count, pairs[i].setting->name,
                     pairs[i].versus->name);
        json_t *row = measure_pair(&ratio, run, pairs[i], protocol);
        static const char *const verdicts[] = {"faster", "within noise", "slower"};
        if (!json_object_get(row, "void") && !isnan(noise_floor)) {
            json_object_set_new(row, "verdict",
                                json_string(verdicts[1 + stats_ratio_side(ratio, noise_floor)]));
        }
        pass_note(run, json_pack("{s:[o]}", "settings", row));
    }
}
