#include "analysis/axis_effects.h"

#include "base/memory.h"
#include "stats/additive.h"

#include <math.h>

static void count_trials(worth_table *self, const sample *results, size_t point) {
    const size_t axes = self->levels.axis_count;
    self->points += results->summary.n > 0;
    self->trials += results->summary.n;
    self->failed += results->failed;
    for (size_t a = 0; a < axes; a++) {
        worth *row = &self->rows[self->levels.of_points[(point * axes) + a]];
        row->points += results->summary.n > 0;
        row->trials += results->summary.n;
        row->failed += results->failed;
    }
}

static size_t reference_of(const worth_table *self, size_t index) {
    const level *levels = self->levels.items;
    const size_t first = levels[index].first;
    for (size_t i = first; i < self->levels.count && levels[i].first == first; i++) {
        if (self->rows[i].points > 0) {
            return i;
        }
    }
    return first;
}

static double log_time_of(const findings *found, size_t setting) {
    const timing time = timing_median(found->study->settings[setting].trials[STAGE_MAIN],
                                      timing_metric(found->study), found->timed_device);
    return !time.shared && time.seconds > 0 ? log(time.seconds) : NAN;
}

static void fit_rows(worth_table *self, const double *means, const double *log_times,
                     size_t count) {
    const size_t size = self->levels.count;
    size_t *references = memory_new(size, sizeof *references);
    stats_estimate *differences = memory_new(size, sizeof *differences);
    double *log_ratios = memory_new(size, sizeof *log_ratios);
    double *p = memory_new(size, sizeof *p);
    for (size_t i = 0; i < size; i++) {
        references[i] = reference_of(self, i);
    }
    const stats_layout layout = {count, self->levels.axis_count, size, self->levels.of_points,
                                 references};
    const bool fitted = size <= WORTH_MOST_LEVELS && stats_additive(differences, &layout, means) &&
                        stats_additive_resistant(log_ratios, &layout, log_times);
    for (size_t i = 0; i < size; i++) {
        worth *row = &self->rows[i];
        row->reference = references[i];
        row->difference = fitted ? differences[i] : stats_t_estimate(NAN, NAN, NAN);
        row->time_percent = fitted ? 100 * expm1(log_ratios[i]) : NAN;
        p[i] = row->difference.p;
    }
    correct_family(p, size);
    for (size_t i = 0; i < size; i++) {
        self->rows[i].p_holm = p[i];
    }
    free(p);
    free(log_ratios);
    free(differences);
    free(references);
}

static void fit_arm(worth_table *self, const findings *found, const size_t *settings,
                    size_t count) {
    double *means = memory_new(count, sizeof *means);
    double *log_times = memory_new(count, sizeof *log_times);
    self->rows = memory_new(self->levels.count, sizeof *self->rows);
    for (size_t i = 0; i < count; i++) {
        const sample *results = &found->main.analysis.samples[settings[i]];
        count_trials(self, results, i);
        means[i] = results->summary.mean;
        log_times[i] = log_time_of(found, settings[i]);
        self->timed_points += !isnan(log_times[i]);
    }
    fit_rows(self, means, log_times, count);
    free(log_times);
    free(means);
}

static size_t list_points(size_t *settings, const findings *found, size_t contest) {
    size_t count = 0;
    for (size_t i = 0; i < found->study->setting_count; i++) {
        const study_setting *setting = &found->study->settings[i];
        if (setting->contest == contest && setting->point && !setting->excluded &&
            !sample_is_empty(&found->main.analysis.samples[i])) {
            settings[count++] = i;
        }
    }
    return count;
}

worth_list worth_estimate(const findings *found) {
    const study *subject = found->study;
    worth_list list = {0};
    if (!subject->random_search && json_array_size(subject->axes) < 2) {
        return list;
    }
    size_t *settings = memory_new(subject->setting_count, sizeof *settings);
    for (size_t contest = 0; contest < subject->contest_count; contest++) {
        const size_t count = list_points(settings, found, contest);
        level_set levels = levels_new(subject, settings, count);
        if (levels.count == 0) {
            levels_free(&levels);
            continue;
        }
        worth_table *table = ARRAY_PUSH(list.items, list.count);
        table->arm = subject->reference ? subject->settings[settings[0]].arm : NULL;
        table->levels = levels;
        fit_arm(table, found, settings, count);
    }
    free(settings);
    return list;
}

void worth_free(worth_list *self) {
    for (size_t i = 0; i < self->count; i++) {
        levels_free(&self->items[i].levels);
        free(self->items[i].rows);
    }
    free(self->items);
}

bool worth_tells_anything(const worth_table *self) {
    bool any = false;
    for (size_t i = 0; i < self->levels.count; i++) {
        any |= !isnan(self->rows[i].difference.value);
    }
    return any;
}
