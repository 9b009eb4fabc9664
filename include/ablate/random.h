/* Counter-based random numbers: draw `i` of a stream is a pure function of the stream's key and
 * `i`. Streams are keyed by (seed, purpose), so toggling one trick shifts no other's draws, and a
 * CPU loop and a GPU kernel draw the same bits. The mixer is SplitMix64's (Steele, Lea, Flood). */
#ifndef ABLATE_RANDOM_H
#define ABLATE_RANDOM_H

#include <math.h>
#include <stdint.h>

#ifdef __CUDACC__
#define ABLATE_ANYWHERE __host__ __device__
#else
#define ABLATE_ANYWHERE
#endif

typedef uint64_t ablate_key;

ABLATE_ANYWHERE static inline uint64_t ablate_random_mix(uint64_t bits) {
    bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
    bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
    return bits ^ (bits >> 31U);
}

/* 64 random bits. They also serve as the key of a sub-stream, such as one for each epoch. */
ABLATE_ANYWHERE static inline uint64_t ablate_random_bits(ablate_key key, uint64_t i) {
    return ablate_random_mix(key ^ ablate_random_mix((i + 1) * 0x9e3779b97f4a7c15ULL));
}

/* By convention a purpose starts with the plugin's name: "flip", "cutout.corner". */
static inline ablate_key ablate_random_key(uint64_t seed, const char *purpose) {
    ablate_key key = ablate_random_bits(0, seed);
    for (; *purpose; purpose++) {
        key = ablate_random_bits(key, (unsigned char)*purpose);
    }
    return key;
}

/* In [0, 1). */
ABLATE_ANYWHERE static inline float ablate_random_uniform(ablate_key key, uint64_t i) {
    return (float)(ablate_random_bits(key, i) >> 40U) / 16777216.0F;
}

/* In 0 .. bound - 1, with a bias under bound / 2^32. */
ABLATE_ANYWHERE static inline uint32_t ablate_random_below(ablate_key key, uint64_t i,
                                                           uint32_t bound) {
    return (uint32_t)(((ablate_random_bits(key, i) >> 32U) * bound) >> 32U);
}

/* Standard normal, by Box and Muller's method. */
ABLATE_ANYWHERE static inline float ablate_random_normal(ablate_key key, uint64_t i) {
    const uint64_t bits = ablate_random_bits(key, i);
    const float radius = (float)((bits >> 40U) + 1) / 16777216.0F;
    const float turn = (float)(bits & 0xffffffU) / 16777216.0F;
    return sqrtf(-2.0F * logf(radius)) * cosf(6.2831853F * turn);
}

#endif
