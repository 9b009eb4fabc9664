/* Figures with a row for each setting or effect: forest plots, and every seed as a dot. */
#include "base/memory.h"
#include "render/cells.h"
#include "render/figures.h"
#include "render/scale.h"

#include <math.h>

enum { MOST_ROWS = 500, MOST_TALL_ROWS = 24, MOST_SEEDS_WITH_TIPS = 2000, MOST_SPECKS = 10000 };
enum { WIDTH = 860, LEAST_PLOT_WIDTH = 300, MARGIN = 14, GAP = 18, TOP = 34 };

typedef struct row {
    char *name;
    char *value, *detail; /* the two columns of numbers */
    stats_estimate estimate;
    ink colour;
    bool filled, leads;
    const sample *seeds; /* or NULL */
} row;

typedef struct row_plot {
    row *rows;
    size_t count;
    const char *value_heading, *detail_heading;
    char *axis_title;
    plan_goal goal;
    double reference; /* a line is drawn here, unless it is NaN */

    scale x;
    double row_height;
    bool seed_tips;
    size_t stride; /* of a row's seeds, one in so many is drawn */
} row_plot;

static void draw_seeds(const row_plot *self, figure *drawing, const row *shown, double y) {
    scale range = {0};
    for (size_t i = 0; i < shown->seeds->summary.n; i++) {
        scale_cover(&range, shown->seeds->values[i]);
    }
    for (size_t i = 0; i < shown->seeds->summary.n; i++) {
        const double own = shown->seeds->values[i];
        if (i % self->stride != 0 && own != range.low && own != range.high) {
            continue;
        }
        range.low = own == range.low ? NAN : range.low; /* one dot for each extreme */
        range.high = own == range.high ? NAN : range.high;
        /* Steps of the golden ratio spread any number of dots evenly. */
        const double offset = fmod(0.5 + ((double)i * 0.618034), 1) - 0.5;
        const point at = {scale_place(&self->x, own), y + (offset * (self->row_height - 11))};
        if (self->seed_tips) {
            svg_begin_tip(drawing, "seed %llu: %.6g",
                          (unsigned long long)shown->seeds->trials[i]->seed, own);
        }
        if (scale_side(&self->x, own)) {
            svg_triangle(drawing, at, (point){scale_side(&self->x, own), 0}, INK_WORSE);
        } else {
            svg_speck(drawing, at, shown->colour);
        }
        if (self->seed_tips) {
            svg_end_tip(drawing);
        }
    }
    const double mean = shown->estimate.value;
    const double x = scale_side(&self->x, mean) ? NAN : scale_place(&self->x, mean);
    const double half = (self->row_height / 2) - 4;
    svg_line(drawing, (point){x, y - half}, (point){x, y + half}, INK_TEXT, 2);
}

static void draw_grid(const row_plot *self, figure *drawing, double bottom) {
    for (size_t i = 0; i < self->count; i += 2) {
        svg_box(drawing, (point){MARGIN / 2.0, TOP + ((double)i * self->row_height)},
                (point){drawing->width - MARGIN, self->row_height}, ink_light(INK_STRIPE));
    }
    const text_style muted = {INK_MUTED, ANCHOR_MIDDLE};
    const ticks marks = scale_ticks(&self->x, 85);
    for (size_t i = 0; i < marks.count; i++) {
        const double x = scale_place(&self->x, marks.values[i]);
        svg_line(drawing, (point){x, TOP}, (point){x, bottom}, INK_GRID, 1);
        svg_text(drawing, (point){x, bottom + 15}, muted, marks.labels[i].string);
        if (self->count > MOST_TALL_ROWS) {
            svg_text(drawing, (point){x, TOP - 14}, muted, marks.labels[i].string);
        }
    }
    const double x = scale_place(&self->x, self->reference);
    svg_line(drawing, (point){x, TOP - 3}, (point){x, bottom + 3}, INK_MUTED, 1.2);
    const double half = (svg_text_width(self->axis_title) / 2) + MARGIN;
    const double middle = fmax((self->x.from + self->x.to) / 2, half);
    svg_text(drawing, (point){fmin(middle, drawing->width - half), bottom + 38},
             (text_style){INK_TEXT, ANCHOR_MIDDLE}, self->axis_title);
}

/* For the kinds of dot that occur, since a saved figure has no caption. Makes its own room. */
static void draw_key(const row_plot *self, figure *drawing) {
    const struct {
        ink colour;
        const char *meaning;
    } kinds[] = {
        {INK_BETTER,
         self->goal == GOAL_UNKNOWN ? "resolved (Holm p < 0.05)" : "better (Holm p < 0.05)"},
        {INK_WORSE, "worse (Holm p < 0.05)"},
        {INK_MUTED, "not resolved"},
    };
    point at = {MARGIN + 5, drawing->height + 4};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        bool occurs = false;
        for (const row *shown = self->rows; shown < self->rows + self->count; shown++) {
            occurs =
                occurs || (shown->colour == kinds[i].colour && isfinite(shown->estimate.value));
        }
        if (occurs) {
            svg_dot(drawing, at, 4, kinds[i].colour, kinds[i].colour != INK_MUTED);
            svg_text(drawing, (point){at.x + 12, at.y}, (text_style){INK_MUTED}, kinds[i].meaning);
            at.x += 40 + svg_text_width(kinds[i].meaning);
        }
    }
    drawing->height += 22;
}

/* Sizes the figure and the scale. Returns the right end of the column of values. */
static double lay_out(row_plot *self, figure *drawing) {
    double names = 0;
    double values = svg_text_width(self->value_heading);
    double details = svg_text_width(self->detail_heading);
    AUTO_FREE stats_estimate *places = NULL;
    size_t count = 0;
    scale_cover(&self->x, self->reference);
    for (const row *shown = self->rows; shown < self->rows + self->count; shown++) {
        names = fmax(names, svg_text_width(shown->name));
        values = fmax(values, svg_text_width(shown->value));
        details = fmax(details, svg_text_width(shown->detail));
        for (size_t i = 0; shown->seeds && i < shown->seeds->summary.n; i++) {
            *ARRAY_PUSH(places, count) = stats_t_estimate(shown->seeds->values[i], NAN, NAN);
        }
        if (!shown->seeds) {
            *ARRAY_PUSH(places, count) = shown->estimate;
        }
    }
    scale_cover_bulk(&self->x, places, count, self->goal);
    self->stride = 1 + (count / MOST_SPECKS);
    if (self->x.clipped) {
        figure_explain(drawing, CLIPPED_CAPTION);
    }
    if (self->stride > 1) {
        figure_explain(drawing,
                       "Of so many trials, an even sample and each row's extremes are drawn.");
    }
    const double left = MARGIN + names + GAP;
    const double right = GAP + values + GAP + details + MARGIN;
    self->seed_tips = count <= MOST_SEEDS_WITH_TIPS;
    self->row_height = self->count > MOST_TALL_ROWS ? 20 : 32;
    drawing->width = fmax(WIDTH, left + LEAST_PLOT_WIDTH + right);
    drawing->height = TOP + ((double)self->count * self->row_height) + 56;
    scale_fit(&self->x, left, drawing->width - right);
    return self->x.to + GAP + values;
}

/* Frees what the plot holds. */
static void draw_rows(row_plot *self, figure *drawing) {
    const double value_x = lay_out(self, drawing);
    const double detail_x = drawing->width - MARGIN;
    const text_style muted = {INK_MUTED, ANCHOR_END};
    draw_grid(self, drawing, TOP + ((double)self->count * self->row_height));
    if (self->count > 0 && !self->rows[0].seeds) {
        draw_key(self, drawing);
    }
    svg_text(drawing, (point){value_x, TOP - 14}, muted, self->value_heading);
    svg_text(drawing, (point){detail_x, TOP - 14}, muted, self->detail_heading);
    for (size_t i = 0; i < self->count; i++) {
        row *shown = &self->rows[i];
        const double y = TOP + (((double)i + 0.5) * self->row_height);
        svg_text(drawing, (point){MARGIN, y}, (text_style){INK_TEXT, .bold = shown->leads},
                 shown->name);
        if (shown->seeds) {
            draw_seeds(self, drawing, shown, y);
        } else {
            scale_draw_estimate(&self->x, drawing, shown->estimate, y, shown->colour,
                                self->count > MOST_TALL_ROWS ? 3 : 4, shown->filled);
        }
        svg_text(drawing, (point){value_x, y}, (text_style){INK_TEXT, ANCHOR_END}, shown->value);
        svg_text(drawing, (point){detail_x, y}, muted, shown->detail);
        free(shown->name);
        free(shown->value);
        free(shown->detail);
    }
    free(self->rows);
    free(self->axis_title);
}

static char *caption_of(const char *words, size_t rows) {
    if (rows > MOST_ROWS) {
        return string_printf("%s These are the first %d of %zu rows.", words, MOST_ROWS, rows);
    }
    return rows > MOST_TALL_ROWS ? string_printf("%s There are %zu rows.", words, rows)
                                 : string_copy(words);
}

static char *name_with_failures(const comparison_row *found) {
    const size_t failed = found->sample->failed;
    return failed ? string_printf("%s (%zu failed)", found->setting->label, failed)
                  : string_copy(found->setting->label);
}

static row row_of_effect(stats_estimate estimate, double p_holm, metric measure, int decimals) {
    const bool resolved = p_holm < STATS_ALPHA;
    const bool worse = measure.goal != GOAL_UNKNOWN && metric_prefers(measure, 0, estimate.value);
    row shown = {.value = string_copy(show_difference(estimate.value, decimals).string),
                 .estimate = estimate,
                 .colour = worse ? INK_WORSE : INK_BETTER,
                 .filled = resolved};
    shown.colour = resolved ? shown.colour : INK_MUTED;
    shown.detail = show_interval(estimate, decimals);
    return shown;
}

static char *effect_caption(size_t rows) {
    return caption_of("Means with 95% intervals, which are not adjusted. A hollow dot is not "
                      "resolved after Holm's correction, which does not mean no effect.",
                      rows);
}

/* The one setting that all are compared with, else NULL. `any` tells whether any row is. */
static const results_setting *common_reference(const comparison_list *list, bool *any) {
    size_t versus = NO_SETTING;
    bool agree = true;
    *any = false;
    for (size_t i = 0; i < list->count; i++) {
        const comparison *compared = &list->rows[i].comparison;
        if (compared->versus != NO_SETTING) {
            agree = agree && (versus == NO_SETTING || versus == compared->versus);
            versus = compared->versus;
            *any = *any || isfinite(compared->difference.value);
        }
    }
    return agree && versus != NO_SETTING ? &list->analysis.results->settings[versus] : NULL;
}

static row row_of_difference(const comparison_row *found, metric measure, int decimals) {
    row shown =
        row_of_effect(found->comparison.difference, found->comparison.p_holm, measure, decimals);
    shown.name = name_with_failures(found);
    if (found->comparison.versus == NO_SETTING) {
        free(shown.detail);
        shown.detail =
            found->sample->summary.n
                ? string_printf("mean %s", show_value(found->sample->summary.mean, decimals).string)
                : string_copy("");
        shown.leads = true;
    }
    return shown;
}

void plot_differences(figure_list *out, const comparison_list *list) {
    bool any = false;
    const results_setting *reference = common_reference(list, &any);
    if (!any) {
        return;
    }
    const metric measure = list->analysis.metric;
    const bool fresh = list->analysis.stage == STAGE_FRESH;
    const char *versus = reference ? reference->label : "its own baseline";
    versus = fresh || !list->analysis.results->against_best ? versus : "the best";
    AUTO_FREE char *label = metric_label(measure);
    row_plot plot = {.value_heading = "diff",
                     .goal = measure.goal,
                     .detail_heading = "95% interval",
                     .axis_title = string_printf("%s: setting minus %s", label, versus)};
    AUTO_FREE const comparison_row **ranked = rank_rows(list);
    const int decimals = decimals_of_rows(list);
    for (size_t i = 0; i < list->count && i < MOST_ROWS; i++) {
        *ARRAY_PUSH(plot.rows, plot.count) = row_of_difference(ranked[i], measure, decimals);
    }
    draw_rows(&plot, figure_add(out, string_copy(fresh ? "fresh-effects" : "effects"),
                                string_printf("Each setting against %s%s", versus,
                                              fresh ? ", on fresh seeds" : ""),
                                effect_caption(list->count)));
}

void plot_factorial(figure_list *out, const comparisons *found) {
    const effect_list *effects = &found->effects;
    if (effects->count == 0) {
        return;
    }
    AUTO_FREE char *label = metric_label(found->metric);
    row_plot plot = {.value_heading = "effect",
                     .goal = found->metric.goal,
                     .detail_heading = "95% interval",
                     .axis_title = string_printf("effect on %s", label)};
    const int decimals = decimals_of_effects(effects);
    for (size_t i = 0; i < effects->count && i < MOST_ROWS; i++) {
        const effect *term = &effects->items[i];
        row shown = row_of_effect(term->estimate, term->p_holm, found->metric, decimals);
        shown.name = string_printf("%s%s%s", term->name, *term->point ? " at " : "", term->point);
        *ARRAY_PUSH(plot.rows, plot.count) = shown;
    }
    draw_rows(&plot, figure_add(out, string_copy("factorial"),
                                string_copy("Main effects and interactions"),
                                effect_caption(effects->count)));
}

void plot_seeds(figure_list *out, const comparison_list *list) {
    bool any = false;
    for (size_t i = 0; i < list->count; i++) {
        any = any || list->rows[i].sample->summary.n > 0;
    }
    if (!any) {
        return;
    }
    row_plot plot = {.value_heading = "mean \u00b1 sd",
                     .detail_heading = "n",
                     .axis_title = metric_label(list->analysis.metric),
                     .goal = list->analysis.metric.goal,
                     .reference = NAN};
    AUTO_FREE const comparison_row **ranked = rank_rows(list);
    const int decimals = decimals_of_rows(list);
    for (size_t i = 0; i < list->count && i < MOST_ROWS; i++) {
        const stats_summary summary = ranked[i]->sample->summary;
        *ARRAY_PUSH(plot.rows, plot.count) =
            (row){.name = name_with_failures(ranked[i]),
                  .value = show_spread(summary.mean, summary.sd, decimals),
                  .detail = string_printf("%zu", summary.n),
                  .estimate = {summary.mean},
                  .colour = INK_SERIES,
                  .leads = ranked[i]->comparison.versus == NO_SETTING,
                  .seeds = ranked[i]->sample};
    }
    const bool fresh = list->analysis.stage == STAGE_FRESH;
    draw_rows(&plot,
              figure_add(out, string_copy(fresh ? "fresh-seeds" : "seeds"),
                         string_copy(fresh ? "Every fresh seed" : "Every seed"),
                         caption_of("A dot is one trial, and the bar their mean.", list->count)));
}
