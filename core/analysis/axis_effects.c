#include "analysis/axis_effects.h"

#include "base/memory.h"
#include "stats/additive.h"

#include <math.h>

static void count_trials(axis_effect_table *self, const sample *observed, size_t point) {
    const size_t axes = self->levels.axis_count;
    self->points += observed->summary.n > 0;
    self->trials += observed->summary.n;
    self->failed += observed->failed;
    for (size_t a = 0; a < axes; a++) {
        axis_effect *row = &self->rows[self->levels.of_points[(point * axes) + a]];
        row->points += observed->summary.n > 0;
        row->trials += observed->summary.n;
        row->failed += observed->failed;
    }
}

static size_t reference_of(const axis_effect_table *self, size_t index) {
    const level *levels = self->levels.items;
    const size_t first = levels[index].first;
    for (size_t i = first; i < self->levels.count && levels[i].first == first; i++) {
        if (self->rows[i].points > 0) {
            return i;
        }
    }
    return first;
}

static double log_time_of(const comparisons *found, size_t setting) {
    const timing time = timing_median(found->results->settings[setting].trials[STAGE_MAIN],
                                      timing_metric(found->results), found->timed_device);
    return !time.shared && time.seconds > 0 ? log(time.seconds) : NAN;
}

static void fit_rows(axis_effect_table *self, const double *means, const double *log_times,
                     size_t count) {
    const size_t size = self->levels.count;
    AUTO_FREE size_t *references = memory_new(size, sizeof *references);
    AUTO_FREE stats_estimate *differences = memory_new(size, sizeof *differences);
    AUTO_FREE double *log_ratios = memory_new(size, sizeof *log_ratios);

    for (size_t i = 0; i < size; i++) {
        references[i] = reference_of(self, i);
    }
    const stats_layout layout = {count, self->levels.axis_count, size, self->levels.of_points,
                                 references};
    const bool fitted = size <= AXIS_EFFECTS_MOST_LEVELS &&
                        stats_additive(differences, &layout, means) &&
                        stats_additive_resistant(log_ratios, &layout, log_times);
    for (size_t i = 0; i < size; i++) {
        axis_effect *row = &self->rows[i];
        row->reference = references[i];
        row->difference = fitted ? differences[i] : stats_t_estimate(NAN, NAN, NAN);
        row->time_percent = fitted ? 100 * expm1(log_ratios[i]) : NAN;
        row->p_holm = row->difference.p;
    }
    correct_family(&self->rows->p_holm, size, sizeof *self->rows);
}

static void fit_arm(axis_effect_table *self, const comparisons *found, const size_t *settings,
                    size_t count) {
    AUTO_FREE double *means = memory_new(count, sizeof *means);
    AUTO_FREE double *log_times = memory_new(count, sizeof *log_times);
    self->rows = memory_new(self->levels.count, sizeof *self->rows);
    for (size_t i = 0; i < count; i++) {
        const sample *observed = &found->main.analysis.samples[settings[i]];
        count_trials(self, observed, i);
        means[i] = observed->summary.mean;
        log_times[i] = log_time_of(found, settings[i]);
        self->timed_points += !isnan(log_times[i]);
    }
    fit_rows(self, means, log_times, count);
}

static size_t list_points(size_t *settings, const comparisons *found, size_t group) {
    size_t count = 0;
    for (size_t i = 0; i < found->results->setting_count; i++) {
        const results_setting *setting = &found->results->settings[i];
        if (setting->group == group && setting->point && !setting->excluded &&
            !sample_is_empty(&found->main.analysis.samples[i])) {
            settings[count++] = i;
        }
    }
    return count;
}

axis_effects axis_effects_estimate(const comparisons *found) {
    const results *subject = found->results;
    axis_effects list = {0};
    if (!subject->sampled && subject->plan->axis_count < 2) {
        return list;
    }
    AUTO_FREE size_t *settings = memory_new(subject->setting_count, sizeof *settings);
    for (size_t group = 0; group < subject->group_count; group++) {
        const size_t count = list_points(settings, found, group);
        level_set levels = axis_levels_new(subject, settings, count);
        if (levels.count == 0) {
            axis_levels_free(&levels);
            continue;
        }
        axis_effect_table *table = ARRAY_PUSH(list.items, list.count);
        table->arm = subject->reference ? subject->settings[settings[0]].arm : NULL;
        table->setting = &subject->settings[settings[0]];
        table->levels = levels;
        fit_arm(table, found, settings, count);
    }
    return list;
}

void axis_effects_free(axis_effects *self) {
    for (size_t i = 0; i < self->count; i++) {
        axis_levels_free(&self->items[i].levels);
        free(self->items[i].rows);
    }
    free(self->items);
}

bool axis_effects_tell_anything(const axis_effect_table *self) {
    bool any = false;
    for (size_t i = 0; i < self->levels.count; i++) {
        any |= !isnan(self->rows[i].difference.value);
    }
    return any;
}
