/* From values to pixels, and the round values that mark an axis. */
#ifndef ABLATE_RENDER_SCALE_H
#define ABLATE_RENDER_SCALE_H

#include "base/number.h"
#include "plan/plan.h"
#include "render/svg.h"
#include "stats/stats.h"

/* Starts as `{0}`, covers its values, and is then fitted to its pixels. */
typedef struct scale {
    bool covers, log;
    bool clipped; /* some value lies beyond it */
    double low, high;
    double from, to; /* the pixels of `low` and `high` */
} scale;

/* What is not finite is passed over. */
void scale_cover(scale *self, double value);
/* Covers the estimates and their intervals, but not a few that lie so far out that the rest would
 * be flattened. With a known goal, it leaves out none on the good side. */
void scale_cover_bulk(scale *self, const stats_estimate *estimates, size_t count, plan_goal goal);
/* Leaves a margin at both ends. */
void scale_fit(scale *self, double from, double to);
/* NaN for what is not finite. What lies beyond the scale is placed at its end. */
double scale_place(const scale *self, double value);
/* 1 or -1 for a value above or below the scale; else 0. */
int scale_side(const scale *self, double value);

#define CLIPPED_CAPTION                                                                            \
    "A few values lie far beyond the axis, and are drawn at its end as triangles."

/* On a scale that runs to the right: a dot with its interval, or a triangle. */
void scale_draw_estimate(const scale *self, figure *drawing, stats_estimate estimate, double y,
                         ink colour, double radius, bool filled);

enum { MOST_TICKS = 16 };

typedef struct ticks {
    size_t count;
    double values[MOST_TICKS];
    number_text labels[MOST_TICKS];
} ticks;

/* About one in every `spacing` pixels. */
ticks scale_ticks(const scale *self, double spacing);

#endif
