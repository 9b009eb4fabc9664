#include "render/chart.h"

#include "base/memory.h"

#include <math.h>

enum { WIDTH = 860, PLOT_HEIGHT = 320, RIGHT_MARGIN = 28, BOTTOM_MARGIN = 56, LEGEND_LINE = 20 };
enum { MOST_MARKS_WITH_DOTS = 25, MOST_MARKS = 1500 };

point chart_place(const chart *self, double x, double y) {
    return (point){scale_place(&self->x, x), scale_place(&self->y, y)};
}

static int by_x(const void *left, const void *right) {
    const double a = ((const mark *)left)->x;
    const double b = ((const mark *)right)->x;
    return (a > b) - (a < b);
}

/* Returns the y below it. */
static double draw_legend(const chart *self, figure *drawing, double left) {
    point at = {left, 0};
    for (const series *line = self->lines; line < self->lines + self->line_count; line++) {
        if (!line->name || !*line->name) {
            continue;
        }
        const double width = 44 + svg_text_width(line->name);
        if (at.y == 0 || at.x + width > WIDTH) {
            at = (point){left, at.y + LEGEND_LINE};
        }
        svg_line(drawing, at, (point){at.x + 16, at.y}, line->colour, 3);
        svg_text(drawing, (point){at.x + 23, at.y}, (text_style){INK_TEXT}, line->name);
        at.x += width;
    }
    return at.y + LEGEND_LINE;
}

/* Returns how many there are. */
static size_t cover_marks(chart *self) {
    for (size_t i = 0; i < self->x_labels.count; i++) {
        scale_cover(&self->x, self->x_marks[i]);
    }
    AUTO_FREE stats_estimate *heights = NULL;
    size_t count = 0;
    for (const series *line = self->lines; line < self->lines + self->line_count; line++) {
        for (const mark *at = line->marks; at < line->marks + line->count; at++) {
            scale_cover(&self->x, at->x);
            *ARRAY_PUSH(heights, count) =
                line->colour == INK_FAINT ? stats_t_estimate(at->y.value, NAN, NAN) : at->y;
        }
    }
    scale_cover_bulk(&self->y, heights, count, self->goal);
    self->x.log = self->log_x;
    return count;
}

static void draw_x_mark(const chart *self, figure *drawing, double value, const char *label,
                        double *free_from) {
    const double x = scale_place(&self->x, value);
    const double half = svg_text_width(label) / 2;
    if (x - half >= *free_from) {
        svg_line(drawing, (point){x, self->y.to}, (point){x, self->y.from}, INK_GRID, 1);
        svg_text(drawing, (point){fmin(x, WIDTH - half), self->y.from + 15},
                 (text_style){INK_MUTED, ANCHOR_MIDDLE}, label);
        *free_from = x + half + 10;
    }
}

static void draw_axes(const chart *self, figure *drawing, const ticks *up) {
    const scale *x = &self->x;
    const scale *y = &self->y;
    for (size_t i = 0; i < up->count; i++) {
        const double level = scale_place(y, up->values[i]);
        svg_line(drawing, (point){x->from, level}, (point){x->to, level}, INK_GRID, 1);
        svg_text(drawing, (point){x->from - 8, level}, (text_style){INK_MUTED, ANCHOR_END},
                 up->labels[i].string);
    }
    double free_from = -INFINITY;
    for (size_t i = 0; i < self->x_labels.count; i++) {
        draw_x_mark(self, drawing, self->x_marks[i], self->x_labels.items[i], &free_from);
    }
    const ticks along = scale_ticks(x, 100);
    for (size_t i = 0; i < along.count && self->x_labels.count == 0; i++) {
        draw_x_mark(self, drawing, along.values[i], along.labels[i].string, &free_from);
    }
    svg_line(drawing, (point){x->from, y->from}, (point){x->to, y->from}, INK_FAINT, 1);
    AUTO_FREE char *title = string_printf("%s%s", self->x_title, x->log ? " (log scale)" : "");
    svg_text(drawing, (point){(x->from + x->to) / 2, y->from + 38},
             (text_style){INK_TEXT, ANCHOR_MIDDLE}, title);
    svg_text(drawing, (point){18, (y->from + y->to) / 2},
             (text_style){INK_TEXT, ANCHOR_MIDDLE, .upward = true}, self->y_title);
}

static void draw_band(const chart *self, figure *drawing, const series *line) {
    AUTO_FREE point *outline = memory_new(2 * line->count, sizeof *outline);
    for (size_t i = 0; i < line->count; i++) {
        const mark *at = &line->marks[i];
        outline[i] = chart_place(self, at->x, at->y.ci_high);
        outline[(2 * line->count) - 1 - i] = chart_place(self, at->x, at->y.ci_low);
    }
    svg_area(drawing, outline, 2 * line->count, line->colour);
}

static void draw_path(const chart *self, figure *drawing, const series *line) {
    AUTO_FREE point *path = memory_new(2 * line->count, sizeof *path);
    size_t count = 0;
    for (size_t i = 0; i < line->count; i++) {
        const point at = chart_place(self, line->marks[i].x, line->marks[i].y.value);
        const bool steps = self->kind == CHART_STEPS && count > 0;
        if (steps && at.y == path[count - 1].y && i + 1 < line->count) {
            continue;
        }
        if (steps) {
            path[count] = (point){at.x, path[count - 1].y};
            count++;
        }
        path[count++] = at;
    }
    svg_polyline(drawing, path, count, line->colour, line->colour == INK_FAINT ? 0.8 : 2);
}

static void draw_mark(const chart *self, figure *drawing, const mark *at, ink colour) {
    const point centre = chart_place(self, at->x, at->y.value);
    if (at->name) {
        svg_begin_tip(drawing, "%s: %.6g", at->name, at->y.value);
    }
    if (at->ringed) {
        svg_dot(drawing, centre, 7.5, colour, false);
    }
    if (self->kind != CHART_BANDS) {
        svg_line(drawing, chart_place(self, at->x, at->y.ci_low),
                 chart_place(self, at->x, at->y.ci_high), colour, 1.2);
    }
    const int side = scale_side(&self->y, at->y.value);
    if (side) {
        svg_triangle(drawing, centre, (point){0, -side}, colour);
    } else {
        svg_dot(drawing, centre, self->kind == CHART_BANDS || colour == INK_FAINT ? 2 : 3, colour,
                true);
    }
    if (at->name) {
        svg_end_tip(drawing);
    }
}

static void draw_series(const chart *self, figure *drawing, const series *line, size_t stride) {
    const bool banded = self->kind == CHART_BANDS;
    if (self->kind != CHART_POINTS &&
        (line->colour != INK_FAINT || (size_t)(line - self->lines) % stride == 0)) {
        draw_path(self, drawing, line);
    }
    const bool dotted = banded ? line->count <= MOST_MARKS_WITH_DOTS
                               : self->kind == CHART_POINTS || line->colour != INK_FAINT;
    for (size_t i = 0; i < line->count && dotted && self->kind != CHART_STEPS; i++) {
        if (i % stride == 0 || line->marks[i].ringed || line->count <= MOST_MARKS_WITH_DOTS) {
            draw_mark(self, drawing, &line->marks[i], line->colour);
        }
    }
}

void chart_draw(chart *self, figure *drawing) {
    const size_t stride = 1 + (cover_marks(self) / MOST_MARKS);
    const bool lines_only = self->kind == CHART_BANDS || self->kind == CHART_STEPS;
    if (self->y.clipped) {
        figure_explain(drawing, lines_only ? "A line that runs along an edge is beyond the axis."
                                           : CLIPPED_CAPTION);
    }
    if (stride > 1 && !lines_only) {
        figure_explain(drawing, "Of so many points, an even sample is drawn.");
    }
    scale_fit(&self->y, PLOT_HEIGHT, 0);
    const ticks up = scale_ticks(&self->y, 55);
    double left = 0;
    for (size_t i = 0; i < up.count; i++) {
        left = fmax(left, 44 + svg_text_width(up.labels[i].string));
    }
    const double top = draw_legend(self, drawing, left);
    self->y.from += top;
    self->y.to += top;
    scale_fit(&self->x, left, WIDTH - RIGHT_MARGIN);
    drawing->width = WIDTH;
    drawing->height = self->y.from + BOTTOM_MARGIN;
    draw_axes(self, drawing, &up);

    const series *end = self->lines + self->line_count;
    for (const series *line = self->lines; line < end; line++) {
        if (line->count > 0) {
            qsort(line->marks, line->count, sizeof(mark), by_x);
        }
        if (line->colour == INK_FAINT) {
            draw_series(self, drawing, line, stride);
        } else if (self->kind == CHART_BANDS) {
            draw_band(self, drawing, line);
        }
    }
    for (const series *line = self->lines; line < end; line++) {
        if (line->colour != INK_FAINT) {
            draw_series(self, drawing, line, stride);
        }
    }
}

void chart_free(chart *self) {
    for (size_t i = 0; i < self->line_count; i++) {
        free(self->lines[i].name);
        free(self->lines[i].marks);
    }
    free(self->lines);
    strings_free(&self->x_labels);
}
