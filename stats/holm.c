#include "stats/stats.h"

#include <math.h>
#include <stdlib.h>

static int by_pointee(const void *left, const void *right) {
    const double a = **(double *const *)left;
    const double b = **(double *const *)right;
    return (a > b) - (a < b);
}

bool stats_holm(double *p, size_t n) {
    double **family = (double **)calloc(n + 1, sizeof *family);
    if (!family) {
        return false;
    }
    size_t size = 0;
    for (size_t i = 0; i < n; i++) {
        if (!isnan(p[i])) {
            family[size++] = &p[i];
        }
    }
    qsort((void *)family, size, sizeof *family, by_pointee);
    double adjusted = 0;
    for (size_t rank = 0; rank < size; rank++) {
        adjusted = fmax(adjusted, fmin(1, (double)(size - rank) * *family[rank]));
        *family[rank] = adjusted;
    }
    free((void *)family);
    return true;
}
