#include "stats/search.h"

#include <gsl/gsl_qrng.h>
#include <math.h>
#include <stdlib.h>

enum { GSL_SOBOL_AXES = 40, BITS = 30 };

struct stats_sobol {
    gsl_qrng *sequence;
    size_t axis_count;
    uint64_t seed, index;
    double plain[GSL_SOBOL_AXES];
    double point[];
};

/* SplitMix64's. */
static uint64_t mix(uint64_t z) {
    z += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31U);
}

/* Owen's scrambling: each bit is flipped or not by a hash of those before it. */
static double scramble(double coordinate, uint64_t key) {
    const uint64_t bits = (uint64_t)ldexp(coordinate, BITS) | (1ULL << BITS);
    uint64_t flips = 0;
    for (unsigned bit = 0; bit < BITS; bit++) {
        flips |= (mix(key ^ (bits >> (bit + 1))) & 1U) << bit;
    }
    return ldexp((double)(bits ^ flips), -BITS) - 1;
}

stats_sobol *stats_sobol_new(size_t axis_count, uint64_t seed) {
    stats_sobol *self = calloc(1, sizeof *self + (axis_count * sizeof(double)));
    if (!self) {
        abort(); /* as GSL does */
    }
    self->sequence = gsl_qrng_alloc(gsl_qrng_sobol, GSL_SOBOL_AXES);
    self->axis_count = axis_count;
    self->seed = seed;
    return self;
}

const double *stats_sobol_next(stats_sobol *self) {
    /* GSL leaves out the sequence's first point, which is all zeros. */
    if (self->index++ > 0) {
        gsl_qrng_get(self->sequence, self->plain);
    }
    for (size_t axis = 0; axis < self->axis_count; axis++) {
        const uint64_t key = mix(mix(self->seed) + axis);
        self->point[axis] = axis < GSL_SOBOL_AXES ? scramble(self->plain[axis], key)
                                                  : scramble(0, mix(key + self->index));
    }
    return self->point;
}

void stats_sobol_free(stats_sobol *self) {
    if (self) {
        gsl_qrng_free(self->sequence);
    }
    free(self);
}
