/* Finds a trial's metrics, and its learning curve, in the lines that a program prints. */
#ifndef ABLATE_RUN_PROGRAM_OUTPUT_H
#define ABLATE_RUN_PROGRAM_OUTPUT_H

#include "base/text.h"

#include <jansson.h>

enum { MOST_RECENT_LINES = 64 };

typedef struct recent_lines {
    char *items[MOST_RECENT_LINES];
    size_t added;
} recent_lines;

/* It starts with the first two fields set, and the rest zero. */
typedef struct program_output {
    const char *headline; /* the experiment's metric, or NULL */
    bool wants_curve;

    json_t *report;       /* the last result, flattened */
    bool report_is_bare;  /* nothing else stood on its lines */
    bool report_is_point; /* it is one of a series, such as an epoch's */
    char *unread;         /* a later line that gives the metric, but not in JSON */
    text open_object;     /* one that goes on over several lines */
    int open_braces;
    bool is_cut_off;            /* that object is JSON, and no result has come after it */
    json_t *points;             /* of the curve */
    recent_lines later, errors; /* after the result, and on standard error */
} program_output;

/* `line` is without its end. */
void program_output_add(program_output *self, const char *line);
/* The same for standard error, which holds no result but may contradict one. */
void program_output_add_error(program_output *self, const char *line);
/* A new outcome (see outcome.h) for a program that has ended well; NULL if it gave no result. */
json_t *program_output_outcome(const program_output *self);
/* A new object of columns, from the results that have a `step` or an `epoch`. */
json_t *program_output_curve(const program_output *self);
void program_output_free(program_output *self);

#endif
