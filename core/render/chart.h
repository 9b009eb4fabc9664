/* A figure of estimates over two axes, with a legend. */
#ifndef ABLATE_RENDER_CHART_H
#define ABLATE_RENDER_CHART_H

#include "render/scale.h"
#include "render/svg.h"

typedef struct mark {
    double x;
    stats_estimate y;
    const char *name; /* for a tip; may be NULL */
    bool ringed;
} mark;

typedef struct series {
    char *name; /* owned; NULL keeps it out of the legend */
    ink colour; /* INK_FAINT makes it a thin line behind the others */
    mark *marks;
    size_t count;
} series;

typedef enum chart_kind { CHART_POINTS, CHART_JOINED_POINTS, CHART_BANDS, CHART_STEPS } chart_kind;

/* Fill in the fields up to `x_marks`. The chart owns its series and their marks. */
typedef struct chart {
    chart_kind kind;
    const char *x_title, *y_title;
    bool log_x;
    series *lines;
    size_t line_count;
    /* Optional, in place of round values; those that would collide are left out. */
    const double *x_marks;
    strings x_labels;

    plan_goal goal; /* of the y values, if the best must stay in view */
    scale x, y;     /* may be made to cover more than the marks */
} chart;

/* Sizes the figure, and sorts each series by x. */
void chart_draw(chart *self, figure *drawing);
/* Once it is drawn. */
point chart_place(const chart *self, double x, double y);
void chart_free(chart *self);

#endif
