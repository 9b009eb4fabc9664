#include "render/scale.h"

#include "render/cells.h"

#include <math.h>

/* Within these, no sum or difference overflows. */
#define LARGEST 1e300
#define SMALLEST_SPAN 1e-300
#define MARGIN 0.05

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

void scale_cover_estimate(scale *self, stats_estimate estimate) {
    scale_cover(self, estimate.value);
    scale_cover(self, estimate.ci_low);
    scale_cover(self, estimate.ci_high);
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
    return isfinite(value) ? self->from + (share * (self->to - self->from)) : NAN;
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
