/* The metric against the time that it takes, and the settings that no other beats on both. */
#include "base/memory.h"
#include "render/cells.h"
#include "render/chart.h"
#include "render/figures.h"

#include <math.h>

enum { MOST_POINTS_ALL_NAMED = 16, LINE_HEIGHT = 15 };

typedef struct box {
    point low, high;
} box;

typedef struct labeller {
    const chart *drawn;
    box *taken;
    size_t taken_count;
} labeller;

static bool is_free(const labeller *self, box room) {
    const chart *drawn = self->drawn;
    bool vacant = room.low.x >= drawn->x.from && room.high.x <= drawn->x.to + 20 &&
                  room.low.y >= drawn->y.to - 8 && room.high.y <= drawn->y.from;
    for (const box *other = self->taken; vacant && other < self->taken + self->taken_count;
         other++) {
        vacant = room.high.x < other->low.x || room.low.x > other->high.x ||
                 room.high.y < other->low.y || room.low.y > other->high.y;
    }
    return vacant;
}

static void keep_clear(labeller *self, const series *line) {
    for (size_t i = 0; i < line->count; i++) {
        const point at = chart_place(self->drawn, line->marks[i].x, line->marks[i].y.value);
        *ARRAY_PUSH(self->taken, self->taken_count) =
            (box){{at.x - 4, at.y - 4}, {at.x + 4, at.y + 4}};
    }
}

/* A name that has no free place beside its point is left to the point's tip. */
static void name_points(labeller *self, figure *drawing, const series *line) {
    for (size_t i = 0; i < line->count; i++) {
        const mark *named = &line->marks[i];
        const point at = chart_place(self->drawn, named->x, named->y.value);
        const double width = svg_text_width(named->name);
        for (int spot = 0; spot < 10; spot++) {
            static const double lifts[] = {11, -11, 0, 20, -20};
            const bool right = spot % 2 == 1;
            const point start = {right ? at.x + 8 : at.x - 8 - width, at.y - lifts[spot / 2]};
            const box room = {{start.x, start.y - (LINE_HEIGHT / 2.0)},
                              {start.x + width, start.y + (LINE_HEIGHT / 2.0)}};
            if (is_free(self, room)) {
                svg_text(drawing, (point){right ? start.x : room.high.x, start.y},
                         (text_style){INK_TEXT, right ? ANCHOR_START : ANCHOR_END}, named->name);
                *ARRAY_PUSH(self->taken, self->taken_count) = room;
                break;
            }
        }
    }
}

static bool is_beaten(const series *all, const mark *own, metric measure) {
    for (const mark *other = all->marks; other < all->marks + all->count; other++) {
        if ((other->x <= own->x && metric_prefers(measure, other->y.value, own->y.value)) ||
            (other->x < own->x && other->y.value == own->y.value)) {
            return true;
        }
    }
    return false;
}

static void draw(figure *drawing, const series *all, metric measure, const char *x_title) {
    AUTO_FREE char *label = metric_label(measure);
    AUTO(chart) drawn = {CHART_POINTS,    x_title,
                         label,           .lines = memory_new(2, sizeof(series)),
                         .line_count = 2, .goal = measure.goal};
    const bool few = all->count <= MOST_POINTS_ALL_NAMED;
    series *rest = &drawn.lines[0];
    series *front = &drawn.lines[1];
    rest->colour = few ? INK_MUTED : INK_FAINT;
    front->colour = INK_BETTER;
    scale times = {0};
    for (size_t i = 0; i < all->count; i++) {
        mark own = all->marks[i];
        series *line = is_beaten(all, &own, measure) ? rest : front;
        if (line->colour == INK_FAINT) {
            own.y.ci_low = own.y.ci_high = NAN;
        }
        *ARRAY_PUSH(line->marks, line->count) = own;
        scale_cover(&times, own.x);
    }
    drawn.log_x = times.high > 30 * times.low;
    /* Differences of a percent are mostly noise, and must not fill the axis. */
    scale_cover(&drawn.x, 0.97 * times.low);
    scale_cover(&drawn.x, 1.03 * times.high);
    chart_draw(&drawn, drawing);

    labeller names = {&drawn};
    if (few) {
        keep_clear(&names, rest);
    }
    keep_clear(&names, front);
    if (few) {
        name_points(&names, drawing, front);
        name_points(&names, drawing, rest);
    } else if (front->count > 0) { /* the best and the fastest */
        name_points(&names, drawing,
                    &(series){.marks = &front->marks[front->count - 1], .count = 1});
        name_points(&names, drawing, &(series){.marks = front->marks, .count = front->count > 1});
    }
    free(names.taken);
}

void plot_time(figure_list *out, const comparisons *found) {
    const char *clock = timing_metric(found->results);
    if (!clock || string_equal(clock, found->metric.name) || found->results->devices.count == 0) {
        return;
    }
    const char *device =
        found->metric.device ? found->metric.device : found->results->devices.items[0];
    series all = {0};
    bool shared = false;
    for (const comparison_row *row = found->main.rows; row < found->main.rows + found->main.count;
         row++) {
        const timing taken = timing_median(row->setting->trials[STAGE_MAIN], clock, device);
        if (isfinite(taken.seconds) && isfinite(row->sample->summary.mean)) {
            *ARRAY_PUSH(all.marks, all.count) =
                (mark){taken.seconds, stats_mean(row->sample->summary), row->setting->label};
            shared = shared || taken.shared;
        }
    }
    if (all.count > 1) {
        AUTO_FREE char *x_title =
            string_printf("median %s, in seconds%s%s", clock, *device ? " on " : "", device);
        char *caption = string_printf(
            "Means with 95%% intervals. Blue: no other setting is both faster and better, by "
            "these means and medians, which chance also moves.%s",
            shared ? " Some times were taken while trials shared the device." : "");
        draw(figure_add(out, string_copy("time"),
                        string_printf("%s against time", found->metric.name), caption),
             &all, found->metric, x_title);
    }
    free(all.marks);
}
