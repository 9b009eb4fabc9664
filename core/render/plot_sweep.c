/* The metric along each axis of a sweep. */
#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/chart.h"
#include "render/figures.h"

#include <math.h>

typedef struct sweep_plot {
    const comparisons *found;
    size_t along; /* the number of the axis */
    const plan_axis *axis;
    bool numeric;
    plan_axis words; /* the values of a random search that are no numbers */
    json_t *numbers; /* a series' name -> its number */
    chart drawn;
    bool has_gaps;
} sweep_plot;

/* NaN if the setting has no place on the axis. */
static double position_of(sweep_plot *self, const json_t *value) {
    if (self->numeric || !value || json_is_null(value)) {
        return json_is_number(value) ? json_number_value(value) : NAN;
    }
    if (self->axis == &self->words && axis_index(self->axis, value) == axis_size(self->axis)) {
        (void)json_array_append(self->words.values, (json_t *)value);
    }
    const size_t index = axis_index(self->axis, value);
    return index < axis_size(self->axis) ? (double)index : NAN;
}

/* The arm, and in a grid the values on the other axes. */
static char *series_name(const sweep_plot *self, const results_setting *setting) {
    const results *subject = self->found->results;
    text name = {0};
    if (subject->reference && subject->group_count > 1) {
        text_add(&name, setting->planned->arm_label ? setting->planned->arm_label : setting->arm);
    }
    for (size_t i = 0; i < subject->plan->axis_count && !subject->sampled; i++) {
        const plan_axis *other = &subject->plan->axes[i];
        if (i != self->along && plan_coordinate(setting->planned, i)) {
            AUTO_FREE char *label =
                axis_label(other, axis_index(other, json_array_get(setting->point, i)));
            text_printf(&name, "%s%s=%s", name.length ? " " : "", other->name, label);
        }
    }
    return text_take(&name);
}

static void add_row(sweep_plot *self, const comparison_row *row) {
    const double x = position_of(self, json_array_get(row->setting->point, self->along));
    self->has_gaps |= !isnan(x) && row->sample->summary.n == 0;
    if (isnan(x) || row->sample->summary.n == 0) {
        return;
    }
    AUTO_FREE char *name = series_name(self, row->setting);
    const size_t number = members_enumerate(self->numbers, name);
    if (number >= self->drawn.line_count) {

        ARRAY_PUSH(self->drawn.lines, self->drawn.line_count)->name =
            *name ? string_copy(name) : NULL;
    }
    series *line = &self->drawn.lines[number];
    *ARRAY_PUSH(line->marks, line->count) =
        (mark){x, stats_mean(row->sample->summary), row->setting->label, row->rank.best};
}

/* Among too many lines to tell apart, only those through a best point keep a colour. Returns
 * whether that is so. */
static bool choose_colours(chart *drawn) {
    const bool crowded = drawn->line_count > SERIES_INKS;
    size_t coloured = 0;
    for (series *line = drawn->lines; line < drawn->lines + drawn->line_count; line++) {
        bool shown = !crowded;
        for (size_t i = 0; i < line->count; i++) {
            shown = shown || line->marks[i].ringed;
        }
        line->colour = shown && coloured < SERIES_INKS ? ink_of_series(coloured++) : INK_FAINT;
        if (line->colour == INK_FAINT) {
            free(line->name);
            line->name = NULL;
        }
    }
    return crowded;
}

/* Values such as 0.1, 0.2, 0.4, 0.8 lie more evenly on a log scale. */
static bool suits_log_scale(const plan_axis *axis) {
    scale range = {0};
    const size_t count = axis_size(axis);
    AUTO_FREE double *values = memory_new(count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = json_number_value(json_array_get(axis->values, i));
        scale_cover(&range, values[i]);
    }
    const double median = stats_median(values, count);
    return axis->log || (range.low > 0 && range.high >= 4 * range.low &&
                         fabs(median - sqrt(range.low * range.high)) <
                             fabs(median - ((range.low + range.high) / 2)));
}

static bool is_numeric(const comparisons *found, size_t along) {
    for (size_t i = 0; i < found->main.count; i++) {
        const json_t *value = json_array_get(found->main.rows[i].setting->point, along);
        if (value && !json_is_null(value) && !json_is_number(value)) {
            return false;
        }
    }
    return true;
}

static void draw(sweep_plot *self, figure_list *out) {
    const size_t count = axis_size(self->axis);
    AUTO_FREE double *positions = memory_new(count, sizeof *positions);
    for (size_t i = 0; i < count && (!self->numeric || count <= MOST_TICKS); i++) {
        positions[i] = position_of(self, json_array_get(self->axis->values, i));
        strings_adopt(&self->drawn.x_labels, axis_label(self->axis, i));
    }
    self->drawn.x_marks = positions;
    self->drawn.log_x = self->numeric && suits_log_scale(self->axis);
    const bool crowded = choose_colours(&self->drawn);
    chart_draw(&self->drawn,
               figure_add(out, string_printf("sweep-%zu", self->along + 1),
                          string_printf("%s by %s", self->found->metric.name, self->drawn.x_title),
                          string_printf(
                              "Means with 95%% intervals; a ring marks the best.%s%s",
                              crowded ? " Grey stands for the rest of the sweep." : "",
                              self->has_gaps ? " A setting without an ok trial has no dot." : "")));
}

void plot_sweep_curves(figure_list *out, const comparisons *found) {
    const results *subject = found->results;
    AUTO_FREE char *label = metric_label(found->metric);
    /* In the plan's order, so that an arm has one colour in every figure. */
    AUTO_FREE const comparison_row **planned =
        (const comparison_row **)memory_new(subject->setting_count, sizeof(void *));
    for (size_t i = 0; i < found->main.count; i++) {
        planned[found->main.rows[i].setting - subject->settings] = &found->main.rows[i];
    }
    for (size_t along = 0; along < subject->plan->axis_count; along++) {
        const plan_axis *axis = &subject->plan->axes[along];
        sweep_plot plot = {found,
                           along,
                           axis,
                           is_numeric(found, along),
                           {.values = json_array()},
                           json_object(),
                           {subject->sampled ? CHART_POINTS : CHART_JOINED_POINTS, axis->name,
                            label, .goal = found->metric.goal}};
        plot.axis = subject->sampled && !plot.numeric ? &plot.words : axis;
        for (size_t i = 0; i < subject->setting_count; i++) {
            if (planned[i]) {
                add_row(&plot, planned[i]);
            }
        }
        if (plot.drawn.line_count > 0 && axis_size(plot.axis) != 1) {
            draw(&plot, out);
        }
        chart_free(&plot.drawn);
        json_decref(plot.words.values);
        json_decref(plot.numbers);
    }
}
