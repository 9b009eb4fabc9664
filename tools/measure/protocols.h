/* What `ablate measure` runs in a pass: energy.c and timing.c. */
#ifndef ABLATE_MEASURE_PROTOCOLS_H
#define ABLATE_MEASURE_PROTOCOLS_H

#include "measure/pass.h"

/* The joules above idle that a GPU spends on one trial of each setting. The windows are
 *
 *     idle, reference, idle, control, (warm-up), idle, setting 1, idle, setting 2, idle ... */
typedef struct energy_protocol {
    double settle_s, idle_s; /* the wait before each idle window, and its length */
    double reference_s;      /* 0: left out */
    double control_s;
    window_length window;
} energy_protocol;

/* The pass must have a device. Without an energy counter, each setting is void at once. */
void energy_measure(pass *run, const plan_setting *const *settings, size_t count,
                    const energy_protocol *protocol);

/* How much longer one setting takes than another, on one device in one run. */
typedef struct timing_protocol {
    double warm_up_s; /* of each setting, and at least one trial */
    window_length window;
    int64_t rounds; /* of the windows A B B A */
} timing_protocol;

/* A and B of one comparison. */
typedef struct timing_pair {
    const plan_setting *versus, *setting;
} timing_pair;

/* Compares the first pair's A with itself, for the noise floor, and then each pair. */
void timing_measure(pass *run, const timing_pair *pairs, size_t count,
                    const timing_protocol *protocol);

#endif
