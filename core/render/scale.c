#include "render/scale.h"

#include "base/memory.h"
#include "render/cells.h"

#include <math.h>

/* Within these, no sum or difference overflows. */
#define LARGEST 1e300
#define SMALLEST_SPAN 1e-300
#define MARGIN 0.05
/* The bulk is the narrowest range with this share of the values. What lies more than REACH times
 * its width away from it is left out. */
#define BULK_SHARE 0.7
#define REACH 6.0

static double warp(const scale *self, double value) {
    const double bounded = fmax(fmin(value, LARGEST), -LARGEST);
    return self->log ? log10(fmax(bounded, SMALLEST_SPAN)) : bounded;
}

void scale_cover(scale *self, double value) {
    if (isfinite(value)) {
        self->low = self->covers ? fmin(self->low, value) : value;
        self->high = self->covers ? fmax(self->high, value) : value;
        self->covers = true;
    }
}

static int by_value(const void *left, const void *right) {
    const double a = ((const stats_estimate *)left)->value;
    const double b = ((const stats_estimate *)right)->value;
    return (a > b) - (a < b);
}

static scale find_bulk(const stats_estimate *estimates, size_t count) {
    AUTO_FREE stats_estimate *sorted = memory_new(count, sizeof *sorted);
    size_t finite = 0;
    for (size_t i = 0; i < count; i++) {
        sorted[finite] = estimates[i];
        finite += isfinite(estimates[i].value) != 0;
    }
    qsort(sorted, finite, sizeof *sorted, by_value);
    const size_t size = (size_t)ceil(BULK_SHARE * (double)finite);
    size_t first = 0;
    for (size_t i = 1; i + size <= finite && size > 0; i++) {
        const double width = sorted[i + size - 1].value - sorted[i].value;
        first = width < sorted[first + size - 1].value - sorted[first].value ? i : first;
    }
    scale bulk = {0};
    AUTO_FREE double *margins = memory_new(size, sizeof *margins);
    for (size_t i = 0; i < size; i++) {
        const stats_estimate own = sorted[first + i];
        scale_cover(&bulk, own.value);
        margins[i] = own.ci_high > own.value ? own.ci_high - own.value : 0;
    }
    const double margin = size ? stats_median(margins, size) : 0;
    bulk.low -= margin;
    bulk.high += margin;
    return bulk;
}

void scale_cover_bulk(scale *self, const stats_estimate *estimates, size_t count, plan_goal goal) {
    const scale bulk = find_bulk(estimates, count);
    const double reach = bulk.high > bulk.low ? REACH * (bulk.high - bulk.low) : INFINITY;
    for (const stats_estimate *own = estimates; own < estimates + count; own++) {
        if ((own->value < bulk.low - reach && goal != GOAL_MIN) ||
            (own->value > bulk.high + reach && goal != GOAL_MAX)) {
            self->clipped = true;
            continue;
        }
        scale_cover(self, own->value);
        if (own->ci_high - own->ci_low <= 2 * reach) {
            scale_cover(self, own->ci_low);
            scale_cover(self, own->ci_high);
        }
    }
}

int scale_side(const scale *self, double value) {
    return self->clipped && isfinite(value) ? (value > self->high) - (value < self->low) : 0;
}

void scale_draw_estimate(const scale *self, figure *drawing, stats_estimate estimate, double y,
                         ink colour, double radius, bool filled) {
    const point at = {scale_place(self, estimate.value), y};
    const int side = scale_side(self, estimate.value);
    svg_line(drawing, (point){scale_place(self, estimate.ci_low), y},
             (point){scale_place(self, estimate.ci_high), y}, colour, 2.2);
    if (side) {
        svg_triangle(drawing, at, (point){side, 0}, colour);
    } else {
        svg_dot(drawing, at, radius, colour, filled);
    }
}

void scale_fit(scale *self, double from, double to) {
    self->log = self->log && self->low > 0;
    const double low = warp(self, self->low);
    const double high = warp(self, self->high);
    double margin = (high - low) * MARGIN;
    if (high - low <= fmax(fabs(high) * 1e-12, SMALLEST_SPAN)) {
        margin = fabs(high) > SMALLEST_SPAN ? fabs(high) * MARGIN : 1;
    }
    self->low = self->log ? pow(10, low - margin) : low - margin;
    self->high = self->log ? pow(10, high + margin) : high + margin;
    self->from = from;
    self->to = to;
}

double scale_place(const scale *self, double value) {
    const double low = warp(self, self->low);
    const double share = (warp(self, value) - low) / (warp(self, self->high) - low);
    return isfinite(value) ? self->from + (fmax(0, fmin(share, 1)) * (self->to - self->from)) : NAN;
}

static void add_tick(ticks *marks, const scale *self, double value, number_text label) {
    if (value >= self->low && value <= self->high && marks->count < MOST_TICKS) {
        marks->values[marks->count] = value;
        marks->labels[marks->count++] = label;
    }
}

static ticks even_ticks(const scale *self, double wanted) {
    const double rough = (self->high - self->low) / wanted;
    const double power = pow(10, floor(log10(rough)));
    double step = power * 10;
    if (rough < 7.5 * power) {
        step = rough < 3.5 * power ? power * (1 + (rough > 1.5 * power)) : power * 5;
    }
    const int decimals = (int)fmax(0, -floor(log10(step) + 1e-9));
    ticks marks = {0};
    for (int i = 0; i < MOST_TICKS; i++) {
        const double value = (ceil(self->low / step) + i) * step;
        add_tick(&marks, self, value, show_value(value, decimals));
    }
    return marks;
}

static ticks log_ticks(const scale *self, double wanted) {
    static const double mantissas[] = {1, 2, 5};
    const int first = (int)floor(warp(self, self->low));
    const int last = (int)ceil(warp(self, self->high));
    const double decades = warp(self, self->high) - warp(self, self->low);
    ticks marks = {0};
    for (int power = first; power <= last; power += (int)fmax(1, ceil(decades / wanted))) {
        for (size_t i = 0; i < (3 * decades <= wanted + 1 ? 3 : 1); i++) {
            const double value = number_round(mantissas[i] * pow(10, power), 1);
            add_tick(&marks, self, value, number_print(value));
        }
    }
    return marks.count >= 2 ? marks : even_ticks(self, wanted);
}

ticks scale_ticks(const scale *self, double spacing) {
    const double wanted = fmax(2, fabs(self->to - self->from) / spacing);
    return self->log ? log_ticks(self, wanted) : even_ticks(self, wanted);
}
