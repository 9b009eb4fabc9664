/* The means over two axes of a grid, as colours. */
#include "analysis/axis.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/figures.h"
#include "render/scale.h"
#include "render/views.h"

#include <math.h>

enum { MOST_MAPS = 12, MOST_CELLS = 10000 };
enum { WIDTH = 860, TOP = 16, KEY_WIDTH = 120, KEY_STEPS = 32 };

typedef struct heat_map {
    const comparisons *found;
    const plan_axis *down, *across;
    size_t rows, columns;
    const comparison_row **cells;
    /* The values of the two extreme colours. Where `clipped`, some are worse than `worst`. */
    double worst, best;
    bool clipped;
    int decimals;
    point corner, cell;
} heat_map;

/* From pale to deep, so that it also reads in grey. */
static number_text shade(double share) {
    static const double stops[][3] = {
        {253, 246, 214}, {183, 225, 182}, {84, 185, 190}, {32, 116, 176}, {24, 48, 118}};
    const size_t last = COUNT_OF(stops) - 1;
    const double position = share * (double)last;
    const size_t first = (size_t)fmin(position, (double)last - 1);
    unsigned colour = 0;
    for (size_t i = 0; i < 3; i++) {
        const double rise = stops[first + 1][i] - stops[first][i];
        colour = (colour << 8U) | (unsigned)(stops[first][i] + (rise * (position - (double)first)));
    }
    number_text written;
    (void)snprintf(written.string, sizeof written.string, "#%06x", colour);
    return written;
}

/* One range for all maps. A few ruined settings must not leave the others a single colour. */
static void choose_range(heat_map *self) {
    const comparison_list *list = &self->found->main;
    AUTO_FREE double *means = memory_new(list->count, sizeof *means);
    size_t count = 0;
    scale range = {0};
    for (size_t i = 0; i < list->count; i++) {
        if (list->rows[i].setting->point && isfinite(list->rows[i].sample->summary.mean)) {
            means[count] = list->rows[i].sample->summary.mean;
            scale_cover(&range, means[count++]);
        }
    }
    const bool rising = self->found->metric.goal != GOAL_MIN;
    self->best = rising ? range.high : range.low;
    self->worst = rising ? range.low : range.high;
    const double median = stats_median(means, count);
    const double limit = median + (3 * (median - self->best));
    self->clipped = median != self->best && metric_prefers(self->found->metric, limit, self->worst);
    self->worst = self->clipped ? limit : self->worst;
    /* Three digits of the range are as many as colours can tell apart. */
    double detail = fabs(self->best - self->worst) / 10;
    self->decimals = (int)fmin(decimals_of_rows(list), decimals_for(&detail, 1, fabs(self->best)));
}

/* Where further axes put several settings in a cell, the best counts. Returns one, or NULL. */
static const results_setting *fill_cells(heat_map *self, size_t group, size_t down, size_t across) {
    const comparison_list *list = &self->found->main;
    const results_setting *any = NULL;
    for (const comparison_row *row = list->rows; row < list->rows + list->count; row++) {
        const size_t y = axis_index(self->down, json_array_get(row->setting->point, down));
        const size_t x = axis_index(self->across, json_array_get(row->setting->point, across));
        if (row->setting->group != group || y == self->rows || x == self->columns) {
            continue;
        }
        const comparison_row **cell = &self->cells[(y * self->columns) + x];
        if (!*cell || row->rank.best ||
            (!(*cell)->rank.best &&
             comparisons_order_by_mean(row, *cell, (void *)&list->analysis) < 0)) {
            *cell = row;
        }
        any = row->sample->summary.n > 0 ? row->setting : any;
    }
    return any;
}

static void draw_cell(const heat_map *self, figure *drawing, const comparison_row *row,
                      point corner) {
    const double mean = row->sample->summary.mean;
    const double share = fmax(0, fmin((mean - self->worst) / (self->best - self->worst), 1));
    const number_text colour = shade(share);
    const number_text value = show_value(mean, self->decimals);
    const point size = {self->cell.x - 1, self->cell.y - 1};
    svg_begin_tip(drawing, "%s: %s (%zu ok, %zu failed)", row->setting->name, value.string,
                  row->sample->summary.n, row->sample->failed);
    svg_box(drawing, corner, size, isfinite(mean) ? colour.string : ink_light(INK_STRIPE));
    text_style style = {INK_MUTED, ANCHOR_MIDDLE, .bold = row->rank.best};
    if (isfinite(mean)) {
        style.fixed_colour = share > 0.6 ? "#fefefe" : "#10141b";
    }
    const char *failure = row->sample->failed ? "!" : "";
    AUTO_FREE char *label = string_printf("%s%s", value.string, failure);
    if (size.y >= 15) {
        svg_text(drawing, (point){corner.x + (size.x / 2), corner.y + (size.y / 2)}, style,
                 svg_text_width(label) <= size.x ? label : failure);
    }
    if (row->rank.best) {
        const point low = {corner.x + 1, corner.y + 1};
        const point high = {corner.x + size.x - 1, corner.y + size.y - 1};
        svg_polyline(drawing, (const point[]){low, {high.x, low.y}, high, {low.x, high.y}, low}, 5,
                     INK_WORSE, 2.5);
    }
    svg_end_tip(drawing);
}

static double widest_label(const plan_axis *axis) {
    double width = 0;
    for (size_t i = 0; i < axis_size(axis); i++) {
        AUTO_FREE char *label = axis_label(axis, i);
        width = fmax(width, svg_text_width(label));
    }
    return width;
}

static void draw_labels(const heat_map *self, figure *drawing, point end) {
    for (size_t i = 0; i < self->rows; i += (size_t)ceil(15 / self->cell.y)) {
        AUTO_FREE char *label = axis_label(self->down, i);
        svg_text(drawing, (point){self->corner.x - 8, TOP + (((double)i + 0.5) * self->cell.y)},
                 (text_style){INK_MUTED, ANCHOR_END}, label);
    }
    const size_t stride = (size_t)ceil((widest_label(self->across) + 4) / self->cell.x);
    for (size_t i = 0; i < self->columns; i += stride) {
        AUTO_FREE char *label = axis_label(self->across, i);
        svg_text(drawing, (point){self->corner.x + (((double)i + 0.5) * self->cell.x), end.y + 14},
                 (text_style){INK_MUTED, ANCHOR_MIDDLE}, label);
    }
    svg_text(drawing, (point){(self->corner.x + end.x) / 2, end.y + 38},
             (text_style){INK_TEXT, ANCHOR_MIDDLE}, self->across->name);
    svg_text(drawing, (point){18, (TOP + end.y) / 2},
             (text_style){INK_TEXT, ANCHOR_MIDDLE, .upward = true}, self->down->name);
}

static void draw_key(const heat_map *self, figure *drawing, point end) {
    const double step = (end.y - TOP - 1) / KEY_STEPS;
    for (int i = 0; i < KEY_STEPS; i++) {
        svg_box(drawing, (point){end.x + 20, TOP + (i * step)}, (point){14, step + 0.5},
                shade(1 - ((double)i / (KEY_STEPS - 1))).string);
    }
    const char *beyond = self->found->metric.goal == GOAL_MIN ? "\u2265 " : "\u2264 ";
    AUTO_FREE char *worst = string_printf("%s%s", self->clipped ? beyond : "",
                                          show_value(self->worst, self->decimals).string);
    AUTO_FREE char *label = metric_label(self->found->metric);
    svg_text(drawing, (point){end.x + 41, TOP + 6}, (text_style){INK_MUTED},
             show_value(self->best, self->decimals).string);
    svg_text(drawing, (point){end.x + 41, end.y - 7}, (text_style){INK_MUTED}, worst);
    svg_text(drawing, (point){end.x + 50, (TOP + end.y) / 2},
             (text_style){INK_TEXT, ANCHOR_MIDDLE, .upward = true}, label);
}

static void draw_map(heat_map *self, figure *drawing) {
    self->corner = (point){44 + widest_label(self->down), TOP};
    const double width = fmax(WIDTH - self->corner.x - KEY_WIDTH, 400);
    const double height = fmin(fmax(30 * (double)self->rows, 180), 600);
    self->cell = (point){width / (double)self->columns, height / (double)self->rows};
    const point end = {self->corner.x + width, TOP + height};
    drawing->width = end.x + KEY_WIDTH;
    drawing->height = end.y + 56;
    for (size_t y = 0; y < self->rows; y++) {
        for (size_t x = 0; x < self->columns; x++) {
            const comparison_row *row = self->cells[(y * self->columns) + x];
            if (row) {
                draw_cell(self, drawing, row,
                          (point){self->corner.x + ((double)x * self->cell.x),
                                  TOP + ((double)y * self->cell.y)});
            }
        }
    }
    draw_labels(self, drawing, end);
    draw_key(self, drawing, end);
}

static void add_map(figure_list *out, heat_map map, size_t group, size_t down, size_t across) {
    const results *subject = map.found->results;
    map.down = &subject->plan->axes[down];
    map.across = &subject->plan->axes[across];
    map.rows = axis_size(map.down);
    map.columns = axis_size(map.across);
    if (map.down->separate || map.across->separate || map.rows < 2 || map.columns < 2 ||
        map.rows * map.columns > MOST_CELLS || out->count >= MOST_MAPS) {
        return;
    }
    map.cells = (const comparison_row **)memory_new(map.rows * map.columns, sizeof(void *));
    const results_setting *any = fill_cells(&map, group, down, across);
    if (any) {
        AUTO_FREE char *arm = view_group_label(subject, any);
        const bool named = *arm && subject->group_count > 1;
        char *title = string_printf("%s%s%s by %s and %s", named ? arm : "", named ? ": " : "",
                                    map.found->metric.name, map.down->name, map.across->name);
        char *caption = string_printf(
            "Means%s. Deeper is better, the best has a frame, and ! marks failed trials.",
            subject->plan->axis_count > 2 ? ", each the best over the other axes" : "");
        draw_map(&map, figure_add(out, string_printf("heat-%zu", out->count + 1), title, caption));
    }
    free((void *)map.cells);
}

void plot_heat_maps(figure_list *out, const comparisons *found) {
    const results *subject = found->results;
    const size_t axes = subject->sampled ? 0 : subject->plan->axis_count;
    heat_map map = {found};
    choose_range(&map);
    for (size_t across = 1; across < axes; across++) {
        for (size_t down = 0; down < across; down++) {
            for (size_t group = 0; group < subject->group_count; group++) {
                add_map(out, map, group, down, across);
            }
        }
    }
}
