/* The joules above idle that a GPU spends on one trial of each setting. The windows are
 *
 *     idle, reference, idle, control, (warm-up), idle, setting 1, idle, setting 2, idle ... */
#ifndef ABLATE_MEASURE_ENERGY_H
#define ABLATE_MEASURE_ENERGY_H

#include "measure/pass.h"

typedef struct energy_protocol {
    double settle_s, idle_s; /* the wait before each idle window, and its length */
    double reference_s;      /* 0: left out */
    double control_s;
    window_length window;
} energy_protocol;

/* The pass must have a device. Without an energy counter, each setting is void at once. */
void energy_measure(pass *run, const plan_setting *const *settings, size_t count,
                    const energy_protocol *protocol);

#endif
