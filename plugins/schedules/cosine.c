/* Cosine annealing, without the restarts: Loshchilov and Hutter, "SGDR", arXiv 1608.03983. */
#include <ablate/schedule.h>

#include <math.h>

static double shape(const void *state, const ablate_schedule_point *point) {
    (void)state;
    return (1 + cos(M_PI * point->progress)) / 2;
}

static const ablate_schedule hooks = {.shape = shape};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_SCHEDULE(hooks),
    .name = "cosine",
    .summary = "Falls along half a period of a cosine",
};
