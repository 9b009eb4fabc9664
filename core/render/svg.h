/* Figures, drawn in SVG. They use attributes alone, with no style sheet, so that every program for
 * papers reads them alike. Lengths are in pixels, and all text is escaped here. */
#ifndef ABLATE_RENDER_SVG_H
#define ABLATE_RENDER_SVG_H

#include "base/text.h"

enum { SERIES_INKS = 8 };

typedef enum ink {
    INK_PAPER,
    INK_STRIPE,
    INK_GRID,
    INK_FAINT,
    INK_MUTED,
    INK_TEXT,
    INK_SERIES, /* the first of SERIES_INKS */
    INK_BETTER = INK_SERIES,
    INK_WORSE,
    INK_COUNT = INK_SERIES + SERIES_INKS,
} ink;

/* Figures are drawn in the light colours, which a dark page replaces. */
const char *ink_light(ink colour);
const char *ink_dark(ink colour);
static inline ink ink_of_series(size_t index) {
    return (ink)(INK_SERIES + (index % SERIES_INKS));
}

typedef struct figure {
    char *name; /* of its file, without ".svg"; never from a user's text */
    char *title, *caption;
    double width, height;
    text body;
} figure;

typedef struct point {
    double x, y;
} point;

typedef struct text_style {
    ink colour;
    enum { ANCHOR_START, ANCHOR_MIDDLE, ANCHOR_END } anchor;
    bool bold;
    bool upward;
    const char *fixed_colour; /* in place of `colour`, on a light and a dark page alike */
} text_style;

/* The most columns of a label; a longer one loses its middle. */
enum { LABEL_COLUMNS = 84 };

/* An estimate on the wide side, as the reader's font is not known. */
double svg_text_width(const char *string);
/* `at.y` is the middle of the line. */
void svg_text(figure *self, point at, text_style style, const char *string);
void svg_line(figure *self, point from, point to, ink colour, double width);
/* Leaves out points that are not finite. */
void svg_polyline(figure *self, const point *points, size_t count, ink colour, double width);
void svg_area(figure *self, const point *outline, size_t count, ink colour);
void svg_box(figure *self, point corner, point size, const char *fill);
void svg_dot(figure *self, point at, double radius, ink colour, bool filled);
/* For a value beyond an axis. `towards` is a unit vector. */
void svg_triangle(figure *self, point at, point towards, ink colour);
/* Translucent, so that crowds show. */
void svg_speck(figure *self, point at, ink colour);

/* A browser shows the text over whatever is drawn between these two. */
__attribute__((format(printf, 2, 3))) void svg_begin_tip(figure *self, const char *format, ...);
void svg_end_tip(figure *self);

/* Adds a sentence to the caption. */
void figure_explain(figure *self, const char *sentence);

/* The whole <svg> element, which is also a file's content, for the caller to free. */
char *svg_document(const figure *self);

#endif
