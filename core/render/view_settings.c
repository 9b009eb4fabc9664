#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>

#define MOST_SEEDS_WORTH_NAMING 1e5

enum { MOST_TIME_COLUMNS = 4, BAR_CELLS = 7 };

/* Small bars show the differences on a terminal, on either side of a line at zero. A resolved one
 * is solid, and any other is shaded. */
typedef struct bar_scale {
    double per_cell; /* 0: there is nothing to draw */
    int cells_below; /* left of the line */
} bar_scale;

static bar_scale bar_scale_of(const comparison_list *list) {
    double low = 0;
    double high = 0;
    for (size_t i = 0; i < list->count; i++) {
        const double value = list->rows[i].comparison.difference.value;
        low = isfinite(value) ? fmin(low, value) : low;
        high = isfinite(value) ? fmax(high, value) : high;
    }
    const double per_cell = (high / BAR_CELLS) - (low / BAR_CELLS);
    return isnormal(per_cell) ? (bar_scale){per_cell, (int)ceil(round(-2 * low / per_cell) / 2)}
                              : (bar_scale){0};
}

static void cell_bar(grid *table, bar_scale scale, const comparison *compared) {
    const double value = isfinite(compared->difference.value) ? compared->difference.value : 0;
    const bool solid = comparison_resolved(compared);
    const int halves = (int)round(2 * (fabs(value) / scale.per_cell));
    const bool has_tip = solid && halves % 2 == 1;
    const int whole = halves / 2;
    text bar = {0};
    text_add(&bar, has_tip && value < 0 ? "\u2590" : "");
    for (int i = 0; i < (solid ? whole : (halves + 1) / 2); i++) {
        text_add(&bar, solid ? "\u2588" : "\u2591");
    }
    text_add(&bar, has_tip && value > 0 ? "\u258c" : "");
    if (value < 0) {
        grid_text(table, "%*s%s\u2502", scale.cells_below - ((halves + 1) / 2), "", bar.data);
    } else {
        grid_text(table, "%*s\u2502%s", scale.cells_below, "", bar.data);
    }
    text_free(&bar);
}

/* Which of the optional columns a table has. */
typedef struct columns {
    int decimals;
    bool failures, differences, broken_pairs, remarks;
    bar_scale bars;
    const char *time_metric;
    size_t devices; /* a column of times for each; 0 without times */
    int time_decimals;
    timing *times; /* for each row, on each device */
    bool shared_times, general_times;
} columns;

static void add_remark(text *remarks, const char *remark) {
    text_printf(remarks, "%s%s", remarks->length ? ", " : "", remark);
}

static void remark_on_comparison(text *remarks, const comparison_row *row, bool against_best) {
    const comparison *compared = &row->comparison;
    if (compared->identical) {
        add_remark(remarks, "identical");
    } else if (comparison_unresolved(compared)) {
        if (!(against_best && row->rank.tie)) {
            add_remark(remarks, "unresolved");
        }
        const double needed = compared->seeds_needed;
        if (needed <= MOST_SEEDS_WORTH_NAMING) {
            text_printf(remarks, ": ~%.0f seeds", needed < 1000 ? needed : number_round(needed, 2));
        }
    } else if (!isnan(compared->difference.value) && isnan(compared->difference.p)) {
        add_remark(remarks, isnan(compared->difference.se) ? "one seed" : "no variance");
    }
}

static char *remarks_on(const comparisons *found, const comparison_row *row) {
    text remarks = {0};
    if (row->rank.best) {
        add_remark(&remarks, row->rank.edge ? "best, edge" : "best");
    }
    if (row->rank.tie) {
        add_remark(&remarks, "tie");
    }
    if (row->setting->planned->dropped) {
        add_remark(&remarks, "dropped");
    }
    remark_on_comparison(&remarks, row, found->results->against_best);
    if (row->outliers.count) {
        add_remark(&remarks, row->outliers.count > 1 ? "outliers" : "outlier");
    }
    return text_take(&remarks);
}

static void measure_times(columns *shown, const comparison_list *list) {
    const strings *devices = &list->analysis.results->devices;
    shown->devices = devices->count < MOST_TIME_COLUMNS ? devices->count : MOST_TIME_COLUMNS;
    shown->times = memory_new(list->count * shown->devices, sizeof(timing));
    double shortest = INFINITY;
    for (size_t i = 0; i < list->count * shown->devices; i++) {
        const results_setting *setting = list->rows[i / shown->devices].setting;
        shown->times[i] = timing_median(setting->trials[list->analysis.stage], shown->time_metric,
                                        devices->items[i % shown->devices]);
        shown->shared_times |= shown->times[i].shared;
        shown->general_times |= shown->times[i].general;
        shortest = fmin(shortest, shown->times[i].seconds);
    }
    /* Three digits, and no finer than milliseconds. */
    shown->time_decimals = (int)fmin(fmax(decimals_for(NULL, 0, shortest) - 1, 0), 3);
}

static columns choose_columns(const comparisons *found, const comparison_list *list) {
    columns shown = {.decimals = decimals_of_rows(list),
                     .time_metric = timing_metric(found->results)};
    for (size_t i = 0; i < list->count; i++) {
        const comparison_row *row = &list->rows[i];
        const bool compared = row->comparison.versus != NO_SETTING;
        char *remarks = remarks_on(found, row);
        shown.failures |= row->sample->failed > 0;
        shown.differences |= compared;
        shown.broken_pairs |= compared && row->comparison.paired &&
                              row->comparison.pair_count < row->sample->summary.n;
        shown.remarks |= *remarks != '\0';
        free(remarks);
    }
    if (shown.time_metric) {
        measure_times(&shown, list);
    }
    return shown;
}

static void add_headings(grid *table, const comparisons *found, const columns *shown) {
    grid_column(table, "setting", GRID_LEFT);
    grid_column(table, "n", GRID_RIGHT);
    if (shown->failures) {
        grid_column(table, "failed", GRID_RIGHT);
    }
    grid_columns(table, "mean,sd", GRID_RIGHT);
    if (shown->broken_pairs) {
        grid_column(table, "pairs", GRID_RIGHT);
    }
    if (shown->differences) {
        columns_of_estimate(table, "diff");
    }
    if (shown->bars.per_cell > 0) {
        grid_column(table, "", GRID_LEFT);
    }
    if (!isnan(found->target)) {
        grid_column(table, "p target", GRID_RIGHT);
        grid_column(table, "met", GRID_LEFT);
    }
    for (size_t i = 0; i < shown->devices; i++) {
        char *numbered = string_printf("%s (%zu)", shown->time_metric, i + 1);
        grid_column(table, shown->devices > 1 ? numbered : shown->time_metric, GRID_RIGHT);
        free(numbered);
    }
    if (found->energy_device) {
        grid_column(table, "trial_j", GRID_RIGHT);
    }
    if (shown->remarks) {
        grid_column(table, "", GRID_LEFT);
    }
}

static void add_times(grid *table, const columns *shown, size_t row) {
    for (size_t i = row * shown->devices; i < (row + 1) * shown->devices; i++) {
        const timing time = shown->times[i];
        const int unmarked =
            (shown->shared_times && !time.shared) + (shown->general_times && !time.general);
        grid_number(table, time.seconds, "%s%s%s%*s",
                    show_value(time.seconds, shown->time_decimals).string, time.shared ? "*" : "",
                    time.general ? GENERAL_MARK : "", unmarked, "");
    }
}

static const char *verdict_on_target(const comparison_row *row) {
    if (row->target_met) {
        return "yes";
    }
    return sample_is_empty(row->sample) ? "" : "no";
}

static void add_row(grid *table, const comparisons *found, const columns *shown,
                    const comparison_row *row, size_t index) {
    grid_name(table, row->setting->label);
    cell_count(table, row->sample->summary.n);
    if (shown->failures) {
        cell_count(table, row->sample->failed);
    }
    cell_value(table, row->sample->summary.mean, shown->decimals);
    if (row->rank.best) {
        grid_emphasize(table);
    }
    cell_value(table, row->sample->summary.sd, shown->decimals);
    if (shown->broken_pairs) {
        cell_value(table, row->comparison.paired ? (double)row->comparison.pair_count : NAN, 0);
    }
    if (shown->differences) {
        cells_of_estimate(table, row->comparison.difference, row->comparison.p_holm,
                          shown->decimals);
    }
    if (shown->bars.per_cell > 0) {
        cell_bar(table, shown->bars, &row->comparison);
    }
    if (!isnan(found->target)) {
        cell_p(table, row->p_target);
        grid_text(table, "%s", verdict_on_target(row));
    }
    add_times(table, shown, index);
    if (found->energy_device) {
        cell_joules(table, row->trial_j);
    }
    if (shown->remarks) {
        cell_taken(table, remarks_on(found, row));
    }
}

static void note_times(grid *table, const strings *devices, const columns *shown) {
    text where = {0};
    for (size_t i = 0; i < shown->devices; i++) {
        const char *device = devices->items[i];
        if (devices->count > 1) {
            text_printf(&where, "%s(%zu) %s", i ? ", " : " on ", i + 1,
                        *device ? device : "an unknown device");
        } else if (*device) {
            text_printf(&where, " on %s", device);
        }
    }
    if (devices->count > shown->devices) {
        text_printf(&where, "; %zu rarer types are not shown", devices->count - shown->devices);
    }
    grid_note(table, "%s: median seconds%s.%s", shown->time_metric, text_string(&where),
              shown->shared_times ? " * Taken while trials shared the device." : "");
    text_free(&where);
    if (shown->general_times) {
        grid_note(table, GENERAL_NOTE);
    }
}

static void note_omissions(grid *table, const comparison_list *all, size_t shown) {
    if (shown < all->count) {
        grid_note(table,
                  "These are the best %zu of %zu settings; 'ablate table --rows N' shows more, and "
                  "--full all.",
                  shown, all->count);
    }
    if (all->analysis.results->short_labels && all->analysis.stage == STAGE_MAIN) {
        grid_note(table, "point-N stands for a long name, which --full spells out.");
    }
}

grid *view_settings(const comparisons *found, const comparison_list *all, bool bars) {
    const comparison_list abridged = comparisons_abridge(found, all);
    const comparison_list *list = &abridged;
    const char *name = found->results->title ? found->results->title : "";
    grid *table =
        grid_of_metric(list->analysis.stage == STAGE_FRESH ? view_title(found, "On fresh seeds")
                                                           : string_copy(name),
                       found->metric);
    columns shown = choose_columns(found, list);
    shown.bars = bars ? bar_scale_of(list) : (bar_scale){0};
    add_headings(table, found, &shown);
    for (size_t i = 0; i < list->count; i++) {
        add_row(table, found, &shown, &list->rows[i], i);
    }
    note_omissions(table, all, list->count);
    grid_add_notes(table, view_notes(found, all));
    if (shown.devices > 0) {
        note_times(table, &found->results->devices, &shown);
    }
    if (found->energy_device) {
        grid_note(table, "trial_j: joules above idle for one trial on %s, from 'ablate energy'.",
                  found->energy_device);
    }
    free(shown.times);
    free(abridged.rows);
    return table;
}
