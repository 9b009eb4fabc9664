#include "analysis/axis_effects.h"

#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "loader/option.h"
#include "stats/additive.h"

#include <math.h>
#include <string.h>

/* A random search's numbers are binned if they are many, and have few points each. */
enum { MOST_THIN_VALUES = 8, ENOUGH_POINTS = 10, BINS = 4 };

typedef struct coordinate {
    size_t point;
    char *label;
    double number; /* NaN: it has none */
    size_t place;  /* in the file; SIZE_MAX if that is not known */
} coordinate;

/* One axis, with a coordinate for each point. */
typedef struct column {
    char *name;
    coordinate *items;
    size_t count;
} column;

static void column_free(column *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].label);
    }
    free(self->items);
    free(self->name);
}

static char *label_of(const plan_axis *axis, const json_t *value) {
    text label = {0};
    for (size_t k = 0; k < axis_key_count(axis); k++) {
        AUTO_FREE char *part = option_value_text(axis_part(axis, value, k));
        text_printf(&label, "%s%s", k ? " & " : "", part);
    }
    return text_take(&label);
}

/* Where keys move together, the first that has a number gives it. */
static double number_of(const plan_axis *axis, const json_t *value) {
    for (size_t k = 0; k < axis_key_count(axis); k++) {
        const json_t *part = axis_part(axis, value, k);
        part = json_array_size(part) == 1 ? json_array_get(part, 0) : part;
        if (json_is_number(part)) {
            return json_number_value(part);
        }
    }
    return NAN;
}

/* {label: its first place in the file}. */
static json_t *places_in_file(const plan_axis *axis) {
    const json_t *listed = axis_size(axis) ? axis->values : axis->listed;
    json_t *places = json_object();
    for (size_t i = json_array_size(listed); i-- > 0;) {
        AUTO_FREE char *label = label_of(axis, json_array_get(listed, i));
        members_set_index(places, label, i);
    }
    return places;
}

static column read_column(const results *subject, size_t index, const size_t *settings,
                          size_t count) {
    const plan_axis *axis = &subject->plan->axes[index];
    json_auto_t *places = places_in_file(axis);
    column self = {string_copy(axis->name), memory_new(count, sizeof(coordinate)), count};
    for (size_t i = 0; i < count; i++) {
        const json_t *value = json_array_get(subject->settings[settings[i]].point, index);
        char *label = label_of(axis, value);
        self.items[i] =
            (coordinate){i, label, number_of(axis, value), members_index(places, label)};
    }
    return self;
}

static size_t count_pairs(const column *a, const column *b) {
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < a->count; i++) {
        AUTO_FREE char *pair = string_printf("%s\n%s", a->items[i].label, b->items[i].label);
        (void)members_insert(seen, pair);
    }
    return json_object_size(seen);
}

/* Names do not tell which keys were joined. But then one settles the other, which chance does only
 * where values are rarely repeated. */
static bool move_together(const column *a, const column *b) {
    bool equal = true;
    for (size_t i = 0; i < a->count; i++) {
        equal = equal && string_equal(a->items[i].label, b->items[i].label);
    }
    const size_t of_a = count_pairs(a, a);
    const size_t of_b = count_pairs(b, b);
    const size_t pairs = count_pairs(a, b);
    const bool settled = (pairs == of_a || pairs == of_b) && a->count >= pairs + ENOUGH_POINTS;
    return of_a > 1 && of_b > 1 && (equal || (settled && a->count >= 2 * pairs));
}

static void join_text(char **left, const char *right) {
    char *joined = string_printf("%s & %s", *left, right);
    free(*left);
    *left = joined;
}

static void join_columns(column *self, column *next) {
    join_text(&self->name, next->name);
    for (size_t i = 0; i < self->count; i++) {
        join_text(&self->items[i].label, next->items[i].label);
    }
    column_free(next);
}

/* Numbers first, and rising. */
static int by_value(const void *left, const void *right) {
    const coordinate *a = left;
    const coordinate *b = right;
    const int order = isnan(a->number) || isnan(b->number)
                          ? (isnan(a->number) != 0) - (isnan(b->number) != 0)
                          : (a->number > b->number) - (a->number < b->number);
    return order ? order : strverscmp(a->label, b->label);
}

static int by_place(const void *left, const void *right) {
    const coordinate *a = left;
    const coordinate *b = right;
    return a->place != b->place ? (a->place > b->place) - (a->place < b->place) : by_value(a, b);
}

static bool starts_value(const column *self, size_t i) {
    return i == 0 || !string_equal(self->items[i].label, self->items[i - 1].label);
}

/* Sorts the column into the order of its levels, and tells how many of its first coordinates go
 * into bins. */
static size_t sort_column(column *self, bool random) {
    qsort(self->items, self->count, sizeof(coordinate), by_value);
    size_t numbers = 0;
    size_t values = 0;
    while (numbers < self->count && !isnan(self->items[numbers].number)) {
        values += starts_value(self, numbers++);
    }
    if (random && values > MOST_THIN_VALUES && numbers < ENOUGH_POINTS * values) {
        return numbers;
    }
    qsort(self->items, self->count, sizeof(coordinate), by_place);
    return 0;
}

/* A bin ends at the next quantile, or as soon after it as the number changes. */
static size_t end_of_level(const column *self, size_t start, size_t binned) {
    size_t end = start + 1;
    while (end < binned && (end * BINS / binned == start * BINS / binned ||
                            self->items[end].number == self->items[end - 1].number)) {
        end++;
    }
    while (end < self->count && !starts_value(self, end)) {
        end++;
    }
    return end;
}

static char *label_of_bin(double low, double high) {
    return low == high
               ? string_copy(number_print(low).string)
               : string_printf("%s..%s", number_print(low).string, number_print(high).string);
}

static void add_axis(level_set *self, column *axis, bool random) {
    const size_t binned = sort_column(axis, random);
    if (end_of_level(axis, 0, binned) == axis->count) {
        return;
    }
    const size_t first = self->count;
    size_t *of_points = self->of_points + (self->axis_count++ * axis->count);
    for (size_t start = 0, end = 0; start < axis->count; start = end) {
        end = end_of_level(axis, start, binned);
        for (size_t i = start; i < end; i++) {
            of_points[axis->items[i].point] = self->count;
        }
        char *label = start < binned
                          ? label_of_bin(axis->items[start].number, axis->items[end - 1].number)
                          : string_copy(axis->items[start].label);
        *ARRAY_PUSH(self->items, self->count) =
            (level){string_copy(axis->name), label, first, start < binned};
    }
}

/* `add_axis` leaves the levels axis by axis. */
static void transpose(level_set *self, size_t points) {
    size_t *by_point = memory_new(points, self->axis_count * sizeof *by_point);
    for (size_t i = 0; i < points * self->axis_count; i++) {
        by_point[((i % points) * self->axis_count) + (i / points)] = self->of_points[i];
    }
    free(self->of_points);
    self->of_points = by_point;
}

/* Each of `settings` must have a point. */
static level_set axis_levels_new(const results *subject, const size_t *settings, size_t count) {
    const size_t axes = subject->plan->axis_count;
    if (count == 0 || axes == 0) {
        return (level_set){0};
    }
    const bool from_names = subject->plan->axes[0].keys.count == 0;
    level_set self = {.of_points = memory_new(axes, count * sizeof(size_t))};
    column axis = read_column(subject, 0, settings, count);
    for (size_t a = 1; a < axes; a++) {
        column next = read_column(subject, a, settings, count);
        if (from_names && move_together(&axis, &next)) {
            join_columns(&axis, &next);
        } else {
            add_axis(&self, &axis, subject->sampled);
            column_free(&axis);
            axis = next;
        }
    }
    add_axis(&self, &axis, subject->sampled);
    column_free(&axis);
    transpose(&self, count);
    return self;
}

static void axis_levels_free(level_set *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].axis);
        free(self->items[i].label);
    }
    free(self->items);
    free(self->of_points);
}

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
