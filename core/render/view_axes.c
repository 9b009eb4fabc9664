/* The table of what each value of each axis is worth. */
#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>
#include <string.h>

enum { LONGEST_AXIS_NAME = 40 };

static void note_fit(strings *notes, const results *subject, const axis_effect_table *fit) {
    if (subject->conditions.count) {
        AUTO_FREE char *conditions = strings_join(&subject->conditions, " and ");
        strings_printf(notes, "Only points with %s count.", conditions);
    }
    if (subject->plan->search == SEARCH_ADAPTIVE) {
        strings_add(notes, "The search chose its points by their results, which biases these "
                           "effects and their intervals; a Sobol search does not.");
    }
    strings_printf(
        notes,
        "diff: this value minus the axis's reference, from one least-squares fit on all axes of "
        "the means of %zu point%s (%zu trial%s), with robust errors. Intervals unadjusted.",
        fit->points, plural(fit->points), fit->trials, plural(fit->trials));
    strings_printf(
        notes, "The model is additive: where axes interact, a diff is an average over the others' "
               "values, and the best values need not be best together.");
}

static void note_rows(strings *notes, const axis_effect_table *fit) {
    bool binned = false;
    bool gaps = false;
    for (size_t i = 0; i < fit->levels.count; i++) {
        binned |= fit->levels.items[i].binned;
        gaps |= fit->rows[i].reference != i && isnan(fit->rows[i].difference.p);
    }
    if (binned) {
        strings_printf(notes, "A..B: an axis with many values is cut at its quartiles.");
    }
    if (fit->levels.count > AXIS_EFFECTS_MOST_LEVELS) {
        strings_printf(notes,
                       "No fit was made: the axes have over %d values in all. --where takes fewer.",
                       AXIS_EFFECTS_MOST_LEVELS);
    } else if (gaps) {
        strings_printf(
            notes, "Blank: too few points, no variance, or a value that cannot be told apart from "
                   "other axes.");
    }
}

static void note_failures(strings *notes, const axis_effect_table *fit) {
    size_t worst = 0;
    double worst_share = 0;
    for (size_t i = 0; i < fit->levels.count; i++) {
        const axis_effect *row = &fit->rows[i];
        const double share = (double)row->failed / (double)(row->failed + row->trials);
        if (share > worst_share) {
            worst = i;
            worst_share = share;
        }
    }
    const axis_effect *row = &fit->rows[worst];
    strings_printf(
        notes,
        "Left out: %zu failed trial%s, which may flatter the values that they fell on. The largest "
        "share is at %s = %s: %zu of %zu.",
        fit->failed, plural(fit->failed), fit->levels.items[worst].axis,
        fit->levels.items[worst].label, row->failed, row->failed + row->trials);
}

strings view_axes_notes(const comparisons *found, const axis_effect_table *fit) {
    const char *device = found->timed_device;
    const char *time_metric = timing_metric(found->results);
    strings notes = {0};
    note_fit(&notes, found->results, fit);
    note_rows(&notes, fit);
    if (fit->failed) {
        note_failures(&notes, fit);
    }
    view_device_notes(&notes, &found->main);
    if (fit->timed_points) {
        strings_printf(
            &notes,
            "time: the same model for log %s, resistant to outliers, on %zu point%s timed "
            "alone%s%s.",
            time_metric, fit->timed_points, plural(fit->timed_points), *device ? " on " : "",
            device);
    } else if (time_metric) {
        strings_printf(&notes,
                       "There is no effect on time to show: no point was timed alone on a device.");
    }
    return notes;
}

static int decimals_of_axis_effects(const axis_effect_table *fit) {
    AUTO_FREE double *errors = memory_new(fit->levels.count, sizeof *errors);
    double magnitude = 0;
    for (size_t i = 0; i < fit->levels.count; i++) {
        errors[i] = fit->rows[i].difference.se;
        magnitude = fmax(magnitude, fabs(fit->rows[i].difference.value));
    }
    return decimals_for(errors, fit->levels.count, magnitude);
}

/* Joined keys can be wider than all the rest of the table. */
static void cell_axis(grid *table, const char *name) {
    const char *joint = strstr(name, " & ");
    if (joint && strlen(name) > LONGEST_AXIS_NAME) {
        grid_text(table, "%.*s & ...", (int)(joint - name), name);
    } else {
        grid_name(table, name);
    }
}

static void add_row(grid *table, const axis_effect_table *fit, size_t index, int decimals) {
    const level *value = &fit->levels.items[index];
    const axis_effect *row = &fit->rows[index];
    cell_axis(table, value->first == index ? value->axis : "");
    grid_name(table, value->label);
    cell_count(table, row->trials);
    if (fit->failed) {
        cell_count(table, row->failed);
    }
    if (row->reference == index) {
        grid_text(table, "ref");
        for (int column = 1; column < ESTIMATE_COLUMNS; column++) {
            grid_blank(table);
        }
    } else {
        cells_of_estimate(table, row->difference, row->p_holm, decimals);
    }
    if (fit->timed_points) {
        grid_number(table, row->time_percent, "%s%s", show_difference(row->time_percent, 1).string,
                    isfinite(row->time_percent) ? "%" : "");
    }
}

grid *view_axes(const comparisons *found, const axis_effect_table *fit) {
    AUTO_FREE char *group = view_group_label(found->results, fit->setting);
    AUTO_FREE char *subject =
        string_printf("What each value is worth%s%s", *group ? " in " : "", group);
    grid *table = grid_of_metric(view_title(found, subject), found->metric);
    grid_columns(table, "axis,value,>n");
    if (fit->failed) {
        grid_columns(table, ">failed");
    }
    columns_of_estimate(table, "diff");
    if (fit->timed_points) {
        grid_columns(table, ">time");
    }
    const int decimals = decimals_of_axis_effects(fit);
    for (size_t i = 0; i < fit->levels.count; i++) {
        add_row(table, fit, i, decimals);
    }
    grid_add_notes(table, view_axes_notes(found, fit));
    return table;
}
