/* How far some work has come: one line that is redrawn on a terminal, and plain lines elsewhere. */
#ifndef ABLATE_BASE_PROGRESS_H
#define ABLATE_BASE_PROGRESS_H

#include "base/text.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef struct progress {
    FILE *out;
    text *log; /* if set, it gets every line too, after the time */
    bool has_bar;
    size_t done, total; /* trials; the owner keeps them up to date */
    size_t first;       /* bytes that were there before */
    double started_at;
    double said_at;      /* of the last plain line about bytes */
    double expected_end; /* 0: unknown */
    double drawn_at;     /* 0: the bar is not on the screen */
    char latest[120];
    /* These outlast `progress_begin`. */
    size_t before, after; /* trials of earlier and later rounds, which count as the same work */
    char leader[240];     /* if not empty, the bar shows it in place of `latest` */
} progress;

progress progress_on(FILE *out);
/* Starts counting anew. */
void progress_begin(progress *self, size_t total);
/* Reports the trial that was last counted. With a bar, only a `lasting` one gets its own line. */
void progress_trial(progress *self, const char *description, bool lasting);
/* Redraws the bar, if it is due. */
void progress_tick(progress *self);
/* For work that is counted in bytes, in place of the three above. Call it often. */
void progress_bytes(progress *self, int64_t done, int64_t total);
/* Takes the bar off the screen, until the next tick. */
void progress_hide(progress *self);

/* One line, which may hold users' text. */
__attribute__((format(printf, 2, 3))) void progress_say(progress *self, const char *format, ...);

#endif
