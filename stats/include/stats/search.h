/* Choosing the points of a search, and the settings that stay in a race.
 *
 * A point has a coordinate in [0, 1) for each axis. Lower results are better, and NaN is a point
 * that failed. Equal arguments give equal answers. */
#ifndef ABLATE_STATS_SEARCH_H
#define ABLATE_STATS_SEARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct stats_axis {
    size_t levels;    /* 0: continuous. Else level k is the kth of so many equal parts of [0, 1) */
    bool categorical; /* the levels have no order */
} stats_axis;

typedef struct stats_search {
    size_t axis_count, point_count;
    const stats_axis *axes;
    const double *points;  /* [point][axis] */
    const double *results; /* [point] */
    uint64_t seed;
} stats_search;

/* A Sobol sequence that `seed` scrambles. Axes after the 40th are random. */
typedef struct stats_sobol stats_sobol;
stats_sobol *stats_sobol_new(size_t axis_count, uint64_t seed);
/* The point lasts until the next call. */
const double *stats_sobol_next(stats_sobol *self);
/* Accepts NULL. */
void stats_sobol_free(stats_sobol *self);

/* Whether to use a point. It may round the coordinates, and refuse one that it has seen. */
typedef bool stats_accept(double *point, void *context);

/* The next round of an adaptive search: offers points to `accept` until it has taken `count`, which
 * may be 0. Returns how many it took, which is fewer only if it refuses nearly everything.
 *
 * `expected` gets what a model of all the points so far expects of each, in the results' units; NaN
 * where it failed. The least of these is the search's pick. */
size_t stats_search_round(double *expected, const stats_search *search, size_t count,
                          stats_accept *accept, void *context);

/* After how many seeds a race of `total` seeds is next judged; `done` is 0 at the start. */
size_t stats_race_next(size_t done, size_t total);

/* Clears `racing` for the settings that have next to no chance of the best mean over `total` seeds.
 * `results` is [setting][seed], for the first `done` seeds, and is read only where `racing` is set.
 * A setting with a failure is out. */
void stats_race(bool *racing, const double *results, size_t setting_count, size_t done,
                size_t total);

#endif
