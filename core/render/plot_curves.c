/* Learning curves: the mean over seeds of what `ablate run --save curves` left in the folder. */
#include "base/members.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/chart.h"
#include "render/figures.h"
#include "store/saved.h"

#include <math.h>

/* One setting's curves, each an object of columns. */
typedef struct curve_set {
    const char *name;
    json_t *all;
    json_t *timed; /* those from the type of device whose times are shown */
} curve_set;

static json_t *load_curve(const char *const *folders, const char *name, const trial_record *trial) {
    json_t *curve = NULL;
    for (size_t i = 0; folders[i] && !curve; i++) {
        AUTO_FREE char *stem = saved_stem(folders[i], name, trial->identity, trial->seed);
        AUTO_FREE char *path = saved_path(stem, SAVED_CURVES);
        curve = json_load_file(path, 0, NULL);
    }
    return curve;
}

static curve_set load_set(const comparisons *found, const comparison_row *row,
                          const char *const *folders) {
    curve_set set = {row->setting->label, json_array(), json_array()};
    for (size_t i = 0; i < row->sample->summary.n; i++) {
        const trial_record *trial = row->sample->trials[i];
        json_auto_t *curve = load_curve(folders, row->setting->name, trial);
        curve = curve ? curve : load_curve(folders, trial->setting, trial);
        if (member_int(curve, "format_version") == 1) {
            (void)json_array_append(set.all, curve);
            if (string_equal(trial_device(trial), found->results->devices.items[0])) {
                (void)json_array_append(set.timed, curve);
            }
        }
    }
    return set;
}

static double number_at(const json_t *curve, const char *column, size_t index) {
    const json_t *value = json_array_get(json_object_get(curve, column), index);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

/* Whether a point has both values. A command's lines may each give different ones. */
static bool has_both(const json_t *curve, const char *x_column, const char *y_column) {
    bool found = false;
    for (size_t i = 0; i < json_array_size(json_object_get(curve, x_column)) && !found; i++) {
        found = isfinite(number_at(curve, x_column, i) + number_at(curve, y_column, i));
    }
    return found;
}

/* Has a mark only at the steps where every curve has a value, so that all are of the same seeds. */
static void average(series *line, const json_t *curves, const char *x_column,
                    const char *y_column) {
    const size_t count = json_array_size(curves);
    const json_t *first = json_array_get(curves, 0);
    AUTO_FREE size_t *cursors = memory_new(count, sizeof *cursors);
    AUTO_FREE double *xs = memory_new(count, sizeof *xs);
    AUTO_FREE double *ys = memory_new(count, sizeof *ys);
    const char *clock = has_both(first, "step", y_column) ? "step" : "epoch";
    for (size_t i = 0; i < json_array_size(json_object_get(first, clock)); i++) {
        const double step = number_at(first, clock, i);
        bool complete = isfinite(step);
        for (size_t k = 0; k < count && complete; k++) {
            const json_t *curve = json_array_get(curves, k);
            while (cursors[k] < json_array_size(json_object_get(curve, clock)) &&
                   !(number_at(curve, clock, cursors[k]) >= step)) {
                cursors[k]++;
            }
            xs[k] = number_at(curve, x_column, cursors[k]);
            ys[k] = number_at(curve, y_column, cursors[k]);
            complete = number_at(curve, clock, cursors[k]) == step && isfinite(xs[k] + ys[k]);
        }
        if (complete) {
            *ARRAY_PUSH(line->marks, line->count) =
                (mark){stats_median(xs, count), stats_mean(stats_summarize(ys, count))};
        }
    }
}

typedef struct curve_plot {
    const char *name;
    const char *x_column, *x_title;
    metric shown;
} curve_plot;

static void add_plot(figure_list *out, curve_plot plot, const curve_set *sets, size_t count,
                     size_t settings) {
    const bool timed = string_equal(plot.x_column, "train_s");
    if (!timed && !has_both(json_array_get(sets[0].all, 0), plot.x_column, plot.shown.name)) {
        plot.x_column = plot.x_title = "step";
    }
    AUTO_FREE char *label = metric_label(plot.shown);
    AUTO(chart) drawn = {CHART_BANDS, plot.x_title, label};
    for (size_t i = 0; i < count; i++) {
        const json_t *curves = timed ? sets[i].timed : sets[i].all;
        series line = {.colour = ink_of_series(i)};
        average(&line, curves, plot.x_column, plot.shown.name);
        if (line.count > 0) {
            line.name = string_printf("%s (n = %zu)", sets[i].name, json_array_size(curves));
            *ARRAY_PUSH(drawn.lines, drawn.line_count) = line;
        }
    }
    if (drawn.line_count > 0) {
        text caption = {0};
        text_add(&caption, "Means over seeds, with 95% intervals as bands.");
        text_add(&caption, timed ? " The clock stops for every evaluation but the last." : "");
        if (drawn.line_count < settings) {
            text_printf(&caption, " These are %zu of %zu settings.", drawn.line_count, settings);
        }
        chart_draw(&drawn, figure_add(out, string_copy(plot.name),
                                      string_printf("%s by %s", plot.shown.name,
                                                    timed ? "time" : plot.x_column),
                                      text_take(&caption)));
    }
}

/* The page's metric if curves follow it. Not every model has an accuracy. */
static metric choose_metric(const comparisons *found, const json_t *curve) {
    if (json_object_get(curve, found->metric.name) && !string_after(found->metric.name, "train_")) {
        return found->metric;
    }
    return metric_of(found->results, json_object_get(curve, "accuracy") ? "accuracy" : "loss");
}

void plot_learning_curves(figure_list *out, const comparisons *found, const char *const *folders) {
    curve_set sets[SERIES_INKS];
    size_t count = 0;
    AUTO_FREE const comparison_row **ranked = rank_rows(&found->main);
    for (size_t i = 0; i < found->main.count && count < SERIES_INKS; i++) {
        const curve_set set = load_set(found, ranked[i], folders);
        if (json_array_size(set.all) > 0) {
            sets[count++] = set;
        } else {
            json_decref(set.all);
            json_decref(set.timed);
        }
    }
    if (count == 0) {
        return;
    }
    const metric shown = choose_metric(found, json_array_get(sets[0].all, 0));
    AUTO_FREE char *seconds =
        string_printf("seconds of training on %s", found->results->devices.items[0]);
    const curve_plot plots[] = {
        {"curves", "epoch", "epoch", shown},
        {"curves-time", "train_s", seconds, shown},
        {"curves-train-loss", "epoch", "epoch", {"train_loss", "nats"}},
    };
    for (size_t i = 0; i < COUNT_OF(plots); i++) {
        add_plot(out, plots[i], sets, count, found->main.count);
    }
    for (size_t i = 0; i < count; i++) {
        json_decref(sets[i].all);
        json_decref(sets[i].timed);
    }
}
