#include "analysis/comparisons.h"

#include "base/members.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

static int compare_indices(const comparison_row *a, const comparison_row *b) {
    return (a->setting > b->setting) - (a->setting < b->setting);
}

/* The larger number first, and NaN last. */
static int compare_falling(double a, double b) {
    return isnan(a) || isnan(b) ? (isnan(a) != 0) - (isnan(b) != 0) : (a < b) - (a > b);
}

/* Each baseline, followed by what is compared with it, the largest effect first. */
static int by_effect(const void *left, const void *right, void *context) {
    const results_setting *settings = ((const analysis *)context)->results->settings;
    const comparison_row *a = left;
    const comparison_row *b = right;
    const bool a_leads = a->comparison.versus == NO_SETTING;
    const bool b_leads = b->comparison.versus == NO_SETTING;
    const results_setting *group_a = a_leads ? a->setting : &settings[a->comparison.versus];
    const results_setting *group_b = b_leads ? b->setting : &settings[b->comparison.versus];
    if (group_a != group_b) {
        return group_a < group_b ? -1 : 1;
    }
    if (a_leads != b_leads) {
        return a_leads ? -1 : 1;
    }
    const int order =
        compare_falling(fabs(a->comparison.difference.value), fabs(b->comparison.difference.value));
    return order ? order : compare_indices(a, b);
}

int comparisons_order_by_mean(const void *left, const void *right, void *context) {
    const double sign = ((const analysis *)context)->metric.goal == GOAL_MIN ? -1 : 1;
    const comparison_row *a = left;
    const comparison_row *b = right;
    const int order =
        compare_falling(sign * a->sample->summary.mean, sign * b->sample->summary.mean);
    return order ? order : compare_indices(a, b);
}

/* A grid without a baseline keeps its own order, in which trends show. */
static void sort_rows(comparison_list *list) {
    const results *subject = list->analysis.results;
    if (!subject->against_best || (list->analysis.stage == STAGE_FRESH && subject->reference)) {
        qsort_r(list->rows, list->count, sizeof(comparison_row), by_effect, &list->analysis);
    } else if (subject->sampled || subject->plan->axis_count == 0) {
        qsort_r(list->rows, list->count, sizeof(comparison_row), comparisons_order_by_mean,
                &list->analysis);
    }
}

stats_outliers comparisons_find_outliers(const sample *observed, size_t rows) {
    AUTO_FREE double *values = memory_new(observed->summary.n, sizeof *values);
    memcpy(values, observed->values, observed->summary.n * sizeof *values);
    return stats_find_outliers(values, observed->summary.n, STATS_ALPHA / fmax(5, (double)rows));
}

/* `ranks` may be NULL. */
static comparison_list list_rows(const comparisons *self, plan_stage stage, const bool *shown,
                                 const size_t *versus, const rank *ranks) {
    const results *subject = self->results;
    comparison_list list = {.analysis = analysis_new(subject, self->metric, stage),
                            .rows = memory_new(subject->setting_count, sizeof(comparison_row))};
    AUTO_FREE comparison *compared_rows =
        analysis_compare(&list.analysis, versus, ranks && subject->against_best);
    analysis_plan_seeds(&list.analysis, compared_rows);
    for (size_t i = 0; i < subject->setting_count; i++) {
        if (!shown[i]) {
            continue;
        }
        comparison_row *row = &list.rows[list.count++];
        *row = (comparison_row){&subject->settings[i], &list.analysis.samples[i], compared_rows[i],
                                ranks ? ranks[i] : (rank){0}, NAN};
        row->trial_j = results_trial_j(subject, row->setting, self->energy_device);
        row->outliers = comparisons_find_outliers(row->sample, subject->setting_count);
        if (!isnan(self->target)) {
            row->target_met =
                sample_meets(row->sample, self->target, self->metric.goal == GOAL_MIN);
            row->p_target = stats_one_sided_p(stats_mean(row->sample->summary), self->target,
                                              self->metric.goal != GOAL_MIN);
        }
    }
    sort_rows(&list);
    return list;
}

static comparison_list list_main(const comparisons *self, bool *shown, size_t *versus) {
    const results *subject = self->results;
    AUTO_FREE rank *ranks = selection_ranks(subject, self->by);
    for (size_t i = 0; i < subject->setting_count; i++) {
        shown[i] = !subject->settings[i].untuned && !subject->settings[i].hidden;
        const size_t other = subject->against_best ? ranks[i].leader : subject->settings[i].versus;
        versus[i] = shown[i] && other != i ? other : NO_SETTING;
    }
    return list_rows(self, STAGE_MAIN, shown, versus, ranks);
}

/* A winner meets its own baseline if that was run for it, and else the reference arm's winner. */
static size_t fresh_versus(const results *subject, const bool *finalists, size_t setting) {
    const results_setting *own = &subject->settings[setting];
    if (own->versus != NO_SETTING && (!subject->plan->retune || own->untuned)) {
        return finalists[own->versus] ? own->versus : NO_SETTING;
    }
    const size_t group =
        own->versus != NO_SETTING ? subject->settings[own->versus].group : own->rival_group;
    for (size_t i = 0; i < subject->setting_count && group != own->group; i++) {
        const results_setting *other = &subject->settings[i];
        if (finalists[i] && other->untuned == own->untuned && other->group == group) {
            return i;
        }
    }
    return NO_SETTING;
}

static comparison_list list_fresh(const comparisons *self, bool *shown, size_t *versus) {
    selection_finalists(shown, self->results);
    for (size_t i = 0; i < self->results->setting_count; i++) {
        versus[i] = shown[i] ? fresh_versus(self->results, shown, i) : NO_SETTING;
    }
    return list_rows(self, STAGE_FRESH, shown, versus, NULL);
}

/* `preferred` if a setting was measured on it, else the type of device on which the most were. NULL
 * if none was measured. */
static const char *energy_device(const results *subject, const char *preferred) {
    const char *chosen = NULL;
    size_t most = 0;
    FOR_EACH_MEMBER (device, observed, subject->energies) {
        size_t measured = 0;
        for (size_t i = 0; i < subject->setting_count; i++) {
            measured += !isnan(results_trial_j(subject, &subject->settings[i], device));
        }
        if (measured > 0 && string_equal(device, preferred)) {
            return device;
        }
        chosen = measured > most ? device : chosen;
        most = measured > most ? measured : most;
    }
    return chosen;
}

comparisons comparisons_new(const results *subject, metric measure, double target) {
    comparisons self = {subject, measure, selection_metric(subject, measure), target};
    const char *most_used = subject->devices.count ? subject->devices.items[0] : "";
    self.timed_device = measure.device ? measure.device : most_used;
    self.energy_device = energy_device(subject, self.timed_device);
    AUTO_FREE bool *shown = memory_new(subject->setting_count, sizeof *shown);
    AUTO_FREE size_t *versus = memory_new(subject->setting_count, sizeof *versus);
    self.main = list_main(&self, shown, versus);
    self.fresh = list_fresh(&self, shown, versus);
    self.effects = effects_estimate(&self.main.analysis);
    self.rule = selection_apply_rule(subject);
    return self;
}

void comparisons_free(comparisons *self) {
    analysis_free(&self->main.analysis);
    analysis_free(&self->fresh.analysis);
    free(self->main.rows);
    free(self->fresh.rows);
    effects_free(&self->effects);
    rule_outcome_free(self->rule);
}

comparison_list comparisons_abridge(const comparisons *self, const comparison_list *list) {
    const results *subject = self->results;
    comparison_list kept = {list->analysis, memory_new(list->count, sizeof(comparison_row))};
    memcpy(kept.rows, list->rows, list->count * sizeof(comparison_row));
    qsort_r(kept.rows, list->count, sizeof(comparison_row), comparisons_order_by_mean,
            &kept.analysis);
    AUTO_FREE size_t *taken = memory_new(subject->group_count, sizeof *taken);
    AUTO_FREE bool *shown = memory_new(subject->setting_count, sizeof *shown);
    for (const comparison_row *row = kept.rows; row < kept.rows + list->count; row++) {
        const size_t setting = (size_t)(row->setting - subject->settings);
        shown[setting] = taken[row->setting->group]++ < self->most_rows || !self->most_rows ||
                         list->analysis.stage == STAGE_FRESH || row->rank.leader == setting ||
                         (self->rule && self->rule->pick == setting);
    }
    for (const comparison_row *row = list->rows; row < list->rows + list->count; row++) {
        if (shown[row->setting - subject->settings]) {
            kept.rows[kept.count++] = *row;
        }
    }
    return kept;
}

const comparison_row *comparisons_finalist(const comparisons *self, size_t group) {
    for (size_t i = 0; i < self->fresh.count; i++) {
        if (!self->fresh.rows[i].setting->untuned && self->fresh.rows[i].setting->group == group) {
            return &self->fresh.rows[i];
        }
    }
    return NULL;
}

const char *timing_metric(const results *subject) {
    if (strings_contain(&subject->metric_names, "train_s")) {
        return "train_s";
    }
    return strings_contain(&subject->metric_names, "wall_s") ? "wall_s" : NULL;
}

timing timing_median(trial_list trials, const char *time_metric, const char *device) {
    /* Times taken alone fill the array from its start, and shared ones from its end. */
    AUTO_FREE double *seconds = memory_new(trials.count, sizeof *seconds);
    size_t alone = 0;
    size_t shared = 0;
    bool general = false;
    for (size_t i = 0; time_metric && i < trials.count; i++) {
        const trial_record *trial = trials.items[i];
        const double value = trial_metric_value(trial, time_metric);
        if (trial->status == TRIAL_OK && isfinite(value) &&
            string_equal(trial_device(trial), device)) {
            seconds[trial->shared ? trials.count - ++shared : alone++] = value;
            general |= trial_metric_value(trial, GENERAL_OPS) > 0;
        }
    }
    const timing median = {alone ? stats_median(seconds, alone)
                                 : stats_median(seconds + trials.count - shared, shared),
                           !alone && shared, general};
    return median;
}
