/* The arithmetic of an energy pass, and the checks that void it. The protocol is that of the MNIST
 * problem in github.com/cybertronai/sutro-problems. */
#ifndef ABLATE_MEASURE_ENERGY_RULES_H
#define ABLATE_MEASURE_ENERGY_RULES_H

#include "run/reference_matmul.h"

typedef struct energy_window {
    double seconds;
    double start_j, end_j; /* the counter's readings */
    size_t calls;
    double use_percent, processes; /* the most seen while idle; NaN: not known */
} energy_window;

/* Work, and the idle windows on either side of it. */
typedef struct flanked_window {
    energy_window before, work, after;
} flanked_window;

/* What all settings of a pass share. */
typedef struct energy_calibration {
    const char *device;
    flanked_window reference; /* without calls, if it was left out */
    reference_matmul load;
    flanked_window control;
} energy_calibration;

typedef struct energy_method {
    flanked_window windows;
    double median_s; /* of its trials */
    double timed_s;  /* the same for trials outside the window */
} energy_method;

double energy_watts(energy_window window);
double energy_idle_watts(const flanked_window *windows);
/* Above idle. */
double energy_net_joules(const flanked_window *windows);
/* Above idle, and less the cost of an empty call. */
double energy_trial_joules(const energy_calibration *shared, const energy_method *method);

/* Why that figure is void, or NULL. */
const char *energy_flaw(const energy_calibration *shared, const energy_method *method);

#endif
