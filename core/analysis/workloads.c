#include "analysis/workloads.h"

#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"

#include <inttypes.h>
#include <string.h>

/* A search that samples more lengths than this has too few points at each to pick from. */
enum { MOST_SAMPLED_LENGTHS = 12 };

bool workloads_need_arms(const results *subject) {
    bool unmatched = false;
    for (size_t i = 0; i < subject->setting_count && subject->reference; i++) {
        const results_setting *own = &subject->settings[i];
        if (own->trials[STAGE_FRESH].count > 0) {
            return false;
        }
        unmatched |= own->point && own->versus == NO_SETTING && own->rival_group != NO_SETTING &&
                     own->rival_group != own->group;
    }
    return unmatched && subject->workloads.count == 1;
}

bool workloads_apply(const results *subject) {
    bool lengths = false;
    for (size_t a = 0; a < subject->plan->axis_count; a++) {
        lengths |= axis_is_length(&subject->plan->axes[a]);
    }
    return lengths || subject->workloads.count > 1 || workloads_need_arms(subject);
}

static const char *length_key_of(const plan *design, const results_setting *setting) {
    for (size_t a = 0; a < design->axis_count && setting->point; a++) {
        const plan_axis *axis = &design->axes[a];
        for (size_t k = 0; k < axis_key_count(axis) && plan_coordinate(setting->planned, a); k++) {
            if (plan_key_is_length(axis_key(axis, k)) && axis_is_length(axis)) {
                return axis_key(axis, k);
            }
        }
    }
    return NULL;
}

/* The arm's name, or in a grid without arms the point's, less its length and its data. */
static char *name_arm(const results *view, const results_setting *setting) {
    const plan *design = view->plan;
    const bool named = view->reference || setting->point_name != setting->name;
    if (named || design->retune || view->sampled) {
        return string_copy(*setting->arm ? setting->arm : "baseline");
    }
    text name = {0};
    for (size_t a = 0; a < design->axis_count; a++) {
        const json_t *value = plan_coordinate(setting->planned, a);
        if (value && !design->axes[a].separate && !axis_is_length(&design->axes[a])) {
            const size_t index = axis_index(&design->axes[a], value);
            AUTO_FREE char *spelling = axis_label(&design->axes[a], index);
            text_printf(&name, "%s%s=%s", name.length ? " " : "", design->axes[a].name, spelling);
        }
    }
    text_add(&name, name.length ? "" : "baseline");
    return text_take(&name);
}

static bool takes_part(const results_setting *setting) {
    return !setting->hidden && !setting->foreign && !setting->untuned &&
           setting->trials[STAGE_MAIN].count > 0;
}

static double length_of(const results *view, const results_setting *setting) {
    return length_key_of(view->plan, setting) ? plan_length(view->plan, setting->planned) : NAN;
}

/* Makes a group of each arm at each length, and group 0 of the settings that take no part. */
static void regroup(workload_result *self) {
    results *view = self->view;
    json_auto_t *groups = json_pack("{s:i}", "", 0);
    for (size_t i = 0; i < view->setting_count; i++) {
        results_setting *setting = &view->settings[i];
        setting->group = 0;
        if (takes_part(setting)) {
            AUTO_FREE char *arm = name_arm(view, setting);
            AUTO_FREE char *key = string_printf("%a %s", length_of(view, setting), arm);
            self->tuned |= json_object_get(groups, key) != NULL;
            setting->group = members_enumerate(groups, key);
        }
    }
    view->group_count = json_object_size(groups);
}

static int by_length(const void *left, const void *right) {
    const double a = ((const arm_point *)left)->length;
    const double b = ((const arm_point *)right)->length;
    return (a > b) - (a < b);
}

static void add_point(workload_result *self, json_t *numbers, size_t index) {
    const results_setting *setting = &self->view->settings[index];
    AUTO_FREE char *name = name_arm(self->view, setting);
    const size_t number = members_enumerate(numbers, name);
    if (number >= self->arm_count) {
        const char *label = string_equal(name, setting->arm) ? setting->planned->arm_label : NULL;
        *ARRAY_PUSH(self->arms, self->arm_count) =
            (arm_result){string_copy(name), string_copy(label ? label : name),
                         .length_key = length_key_of(self->view->plan, setting)};
    }
    arm_result *arm = &self->arms[number];
    const plan_stage stage = self->measured.stage;
    *ARRAY_PUSH(arm->points, arm->point_count) = (arm_point){
        index, length_of(self->view, setting),
        timing_median(setting->trials[stage], timing_metric(self->view), self->timed_device)};
    arm->failed += self->measured.samples[index].failed;
}

/* The first arm, if the baseline has no result here. */
static size_t find_baseline(const results *view, const json_t *numbers) {
    const char *named = view->baseline ? view->baseline : view->reference;
    size_t number = members_index(numbers, named);
    for (size_t i = 0; i < view->setting_count && named && number == NO_SETTING; i++) {
        if (string_equal(view->settings[i].name, named)) {
            AUTO_FREE char *arm = name_arm(view, &view->settings[i]);
            number = members_index(numbers, arm);
        }
    }
    return number == NO_SETTING ? 0 : number;
}

/* A CSV keeps neither `by` nor a search's model, only which points were run again. */
static void recall_winners(size_t *leaders, const results *view) {
    for (size_t i = 0; i < view->setting_count; i++) {
        const results_setting *setting = &view->settings[i];
        if (takes_part(setting) && setting->trials[STAGE_FRESH].count > 0) {
            leaders[setting->group] = i;
        }
    }
}

static void pick_points(workload_result *self, metric measure) {
    regroup(self);
    const results *view = self->view;
    AUTO(analysis) ranked = analysis_new(view, selection_metric(view, measure), STAGE_MAIN);
    AUTO_FREE size_t *leaders = analysis_leaders(&ranked);
    if (view->plan->retune && view->plan->fresh_seeds.count == 0) {
        recall_winners(leaders, view);
    }
    bool confirmed = self->tuned;
    for (size_t group = 1; group < view->group_count; group++) {
        /* Only a winner is confirmed, and a setting with a failure is none. */
        confirmed &= !analysis_may_win(&ranked, leaders[group]) ||
                     view->settings[leaders[group]].trials[STAGE_FRESH].count > 0;
    }
    self->measured = analysis_new(view, measure, confirmed ? STAGE_FRESH : STAGE_MAIN);
    json_auto_t *numbers = json_object();
    for (size_t group = 1; group < view->group_count; group++) {
        if (leaders[group] != NO_SETTING && self->measured.samples[leaders[group]].summary.n > 0) {
            add_point(self, numbers, leaders[group]);
        }
    }
    for (arm_result *arm = self->arms; arm < self->arms + self->arm_count; arm++) {
        qsort(arm->points, arm->point_count, sizeof *arm->points, by_length);
    }
    self->baseline = find_baseline(view, numbers);
}

static const arm_point *point_at(const arm_result *arm, double length) {
    for (size_t i = 0; i < arm->point_count; i++) {
        if (arm->points[i].length == length) {
            return &arm->points[i];
        }
    }
    return NULL;
}

static void choose_shown(workload_result *self) {
    const arm_result *first = &self->arms[0];
    self->shown_length = NAN;
    for (size_t k = 0; k < first->point_count; k++) {
        bool common = true;
        for (size_t i = 0; i < self->arm_count && common; i++) {
            common = point_at(&self->arms[i], first->points[k].length) != NULL;
        }
        self->shown_length = common ? first->points[k].length : self->shown_length;
    }
    for (arm_result *arm = self->arms; arm < self->arms + self->arm_count; arm++) {
        const arm_point *common = point_at(arm, self->shown_length);
        arm->shown = (common ? common : &arm->points[arm->point_count - 1])->setting;
    }
}

/* Compares each arm's shown setting with that of arm `with`. The caller frees the array. */
static comparison *compare_arms(const workload_result *self, size_t with, bool picked) {
    AUTO_FREE size_t *versus = memory_new(self->view->setting_count, sizeof *versus);
    memset(versus, 0xff, self->view->setting_count * sizeof *versus); /* NO_SETTING */
    for (size_t i = 0; i < self->arm_count; i++) {
        versus[self->arms[i].shown] = i == with ? NO_SETTING : self->arms[with].shown;
    }
    return analysis_compare(&self->measured, versus, picked);
}

static void rank_arms(workload_result *self) {
    const analysis *measured = &self->measured;
    for (size_t i = 0; i < self->view->setting_count; i++) {
        self->view->settings[i].group = 0;
    }
    size_t best = NO_SETTING;
    for (size_t i = 0; i < self->arm_count; i++) {
        const size_t own = self->arms[i].shown;
        self->view->settings[own].group = 1;
        if (analysis_may_win(measured, own) &&
            (best == NO_SETTING || analysis_beats(measured, &measured->samples[own],
                                                  &measured->samples[self->arms[best].shown]))) {
            best = i;
        }
    }
    AUTO_FREE comparison *differences = compare_arms(self, self->baseline, false);
    AUTO_FREE comparison *gaps = compare_arms(self, best == NO_SETTING ? 0 : best, true);
    for (size_t i = 0; i < self->arm_count; i++) {
        arm_result *arm = &self->arms[i];
        const comparison *gap = &gaps[arm->shown];
        arm->comparison = differences[arm->shown];
        arm->best = i == best && self->arm_count > 1;
        arm->tie = i != best && analysis_may_win(measured, arm->shown) &&
                   (comparison_unresolved(gap) || gap->difference.value == 0);
    }
}

/* Trials whose time does not count, as `timing_median` has it, take the median. */
static stats_runs gather_runs(const workload_result *self, const arm_point *point, json_t *seeds) {
    const sample *observed = &self->measured.samples[point->setting];
    const size_t n = observed->summary.n;
    const char *clock = timing_metric(self->view);
    size_t *numbers = memory_new(n, sizeof *numbers);
    double *values = memory_new(2 * n, sizeof *values);
    for (size_t i = 0; i < n; i++) {
        const trial_record *trial = observed->trials[i];
        char seed[24];
        (void)snprintf(seed, sizeof seed, "%" PRIu64, trial->seed);
        numbers[i] = members_enumerate(seeds, seed);
        values[i] = (self->measured.metric.goal == GOAL_MIN ? -1 : 1) * observed->values[i];
        const double seconds = clock ? trial_metric_value(trial, clock) : NAN;
        const bool counts = seconds > 0 && trial->shared == point->time.shared &&
                            string_equal(trial_device(trial), self->timed_device);
        values[n + i] = counts ? seconds : point->time.seconds;
    }
    return (stats_runs){point->length, n, numbers, values,
                        point->time.seconds > 0 ? values + n : NULL};
}

/* Where no seed is used twice, as in a CSV without any, to pair the runs by their order is as
 * valid, and gives the interval the degrees of freedom that it assumes. */
static void pair_by_order(stats_runs *runs, size_t count, size_t distinct_seeds) {
    size_t total = 0;
    for (size_t k = 0; k < count; k++) {
        total += runs[k].count;
    }
    for (size_t k = 0; k < count && total == distinct_seeds; k++) {
        for (size_t i = 0; i < runs[k].count; i++) {
            ((size_t *)runs[k].seeds)[i] = i;
        }
    }
}

static bool can_find_speedups(const workload_result *self) {
    const arm_result *baseline = &self->arms[self->baseline];
    const bool scattered = self->view->sampled && baseline->point_count > MOST_SAMPLED_LENGTHS;
    bool varied = false;
    for (size_t i = 0; i < self->arm_count; i++) {
        varied |= self->arms[i].point_count > 1;
    }
    return varied && !scattered && baseline->points[0].length > 0 &&
           !metric_depends_on_device(self->measured.metric.name);
}

static void find_speedups(workload_result *self) {
    const double sign = self->measured.metric.goal == GOAL_MIN ? -1 : 1;
    AUTO_FREE stats_curve *curves = memory_new(self->arm_count, sizeof *curves);
    AUTO_FREE stats_runs *runs = memory_new(self->view->group_count, sizeof *runs);
    size_t count = 0;
    json_auto_t *seeds = json_object();
    for (size_t i = 0; i < self->arm_count; i++) {
        const arm_result *arm = &self->arms[i];
        curves[i].runs = runs + count;
        for (size_t k = 0; k < arm->point_count && arm->points[0].length > 0; k++) {
            runs[count++] = gather_runs(self, &arm->points[k], seeds);
            curves[i].count++;
        }
    }
    pair_by_order(runs, count, json_object_size(seeds));
    AUTO_FREE stats_speedup *found = memory_new(self->arm_count, sizeof *found);
    self->has_speedups =
        stats_speedups(found, curves, self->arm_count, self->baseline, sign * self->target);
    self->target =
        self->own_target ? sign * stats_curve_best(curves[self->baseline]) : self->target;
    const char *unit = self->arms[self->baseline].length_key;
    for (size_t i = 0; i < self->arm_count; i++) {
        arm_result *arm = &self->arms[i];
        arm->speedup = found[i];
        if (!arm->length_key || !string_equal(arm->length_key, unit)) {
            arm->speedup.ratio = (stats_ratio){NAN, NAN, NAN}; /* steps over epochs */
        }
    }
    for (size_t k = 0; k < count; k++) {
        free((void *)runs[k].seeds);
        free((void *)runs[k].results);
    }
}

static void workload_free(workload_result *self) {
    for (arm_result *arm = self->arms; arm < self->arms + self->arm_count; arm++) {
        free(arm->name);
        free(arm->label);
        free(arm->points);
    }
    free(self->arms);
    analysis_free(&self->measured);
    results_free(self->view);
}

void workloads_add(workload_list *self, results *view, size_t workload, metric measure,
                   double target) {
    const char *most_used = view->devices.count ? view->devices.items[0] : "";
    workload_result added = {.view = view,
                             .name = view->workloads.items[workload],
                             .label = view->workloads.items[workload],
                             .timed_device = measure.device ? measure.device : most_used,
                             .own_target = isnan(target),
                             .target = target};
    for (size_t i = 0; i < view->plan->workload_count; i++) {
        const plan_workload *planned = &view->plan->workloads[i];
        if (planned->label && string_equal(planned->name, added.name)) {
            added.label = planned->label;
        }
    }
    pick_points(&added, measure);
    if (added.arm_count == 0) {
        workload_free(&added);
        return;
    }
    choose_shown(&added);
    if (can_find_speedups(&added)) {
        find_speedups(&added);
    }
    rank_arms(&added);
    *ARRAY_PUSH(self->items, self->count) = added;
}

void workload_list_free(workload_list *self) {
    for (size_t i = 0; i < self->count; i++) {
        workload_free(&self->items[i]);
    }
    free(self->items);
}

const arm_result **workloads_list_arms(const workload_list *all, size_t *count) {
    const arm_result **arms = NULL;
    json_auto_t *seen = json_object();
    for (const workload_result *own = all->items; own < all->items + all->count; own++) {
        for (size_t i = 0; i < own->arm_count; i++) {
            if (members_insert(seen, own->arms[i].name)) {
                *ARRAY_PUSH(arms, *count) = &own->arms[i];
            }
        }
    }
    return arms;
}

const arm_result *workload_arm(const workload_result *self, const char *name) {
    for (size_t i = 0; i < self->arm_count; i++) {
        if (string_equal(self->arms[i].name, name)) {
            return &self->arms[i];
        }
    }
    return NULL;
}

double workloads_mean_speedup(const workload_list *self, const char *arm) {
    double sum = 0;
    double count = 0;
    for (const workload_result *own = self->items; own < self->items + self->count; own++) {
        const arm_result *found = workload_arm(own, arm);
        if (own->has_speedups) {
            sum += found ? log(found->speedup.ratio.value) : NAN;
            count++;
        }
    }
    return count > 0 ? exp(sum / count) : NAN;
}
