/* From values to pixels, and the round values that mark an axis. */
#ifndef ABLATE_RENDER_SCALE_H
#define ABLATE_RENDER_SCALE_H

#include "base/number.h"
#include "stats/stats.h"

/* Starts as `{0}`, covers its values, and is then fitted to its pixels. */
typedef struct scale {
    bool covers, log;
    double low, high;
    double from, to; /* the pixels of `low` and `high` */
} scale;

/* What is not finite is passed over. */
void scale_cover(scale *self, double value);
void scale_cover_estimate(scale *self, stats_estimate estimate);
/* Leaves a margin at both ends. */
void scale_fit(scale *self, double from, double to);
/* NaN for what is not finite. */
double scale_place(const scale *self, double value);

enum { MOST_TICKS = 16 };

typedef struct ticks {
    size_t count;
    double values[MOST_TICKS];
    number_text labels[MOST_TICKS];
} ticks;

/* About one in every `spacing` pixels. */
ticks scale_ticks(const scale *self, double spacing);

#endif
