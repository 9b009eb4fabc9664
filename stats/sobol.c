#include "stats/search.h"

#include <gsl/gsl_qrng.h>
#include <math.h>

enum { GSL_SOBOL_AXES = 40, BITS = 30 };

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

void stats_sobol(double *point, size_t axis_count, size_t index, uint64_t seed) {
    /* GSL leaves out the sequence's first point, which is all zeros. */
    double plain[GSL_SOBOL_AXES] = {0};
    const size_t covered = axis_count < GSL_SOBOL_AXES ? axis_count : GSL_SOBOL_AXES;
    gsl_qrng *sequence = gsl_qrng_alloc(gsl_qrng_sobol, (unsigned)covered);
    for (size_t i = 0; i < index; i++) {
        gsl_qrng_get(sequence, plain);
    }
    gsl_qrng_free(sequence);
    for (size_t axis = 0; axis < axis_count; axis++) {
        const uint64_t key = mix(mix(seed) + axis);
        point[axis] = axis < covered ? scramble(plain[axis], key) : scramble(0, mix(key + index));
    }
}
