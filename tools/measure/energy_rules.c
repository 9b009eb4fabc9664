#include "measure/energy_rules.h"

#include "base/memory.h"

#include <string.h>

double energy_watts(energy_window window) {
    return (window.end_j - window.start_j) / window.seconds;
}

double energy_idle_watts(const flanked_window *windows) {
    return (energy_watts(windows->before) + energy_watts(windows->after)) / 2;
}

double energy_net_joules(const flanked_window *windows) {
    return (energy_watts(windows->work) - energy_idle_watts(windows)) * windows->work.seconds;
}

static double joules_per_call(const flanked_window *windows) {
    return energy_net_joules(windows) / (double)windows->work.calls;
}

double energy_trial_joules(const energy_calibration *shared, const energy_method *method) {
    return joules_per_call(&method->windows) - joules_per_call(&shared->control);
}

static const char *flaw_of_windows(const flanked_window *windows) {
    const energy_window in_order[] = {windows->before, windows->work, windows->after};
    double reading_j = in_order[0].start_j;
    for (size_t i = 0; i < COUNT_OF(in_order); i++) {
        const energy_window *window = &in_order[i];
        if (window->start_j < reading_j || window->end_j < window->start_j) {
            return "the energy counter fell";
        }
        if (!(window->end_j > window->start_j)) {
            return "the energy counter stood still, or could not be read";
        }
        if (window->processes > 1) {
            return "another process had a context on the GPU";
        }
        if (window->use_percent > 0) {
            return "the GPU was in use while it should have been idle";
        }
        reading_j = window->end_j;
    }
    return NULL;
}

static bool is_between(double value, double low, double high) {
    return value >= low && value <= high;
}

static const char *flaw_of_reference(const energy_calibration *shared) {
    const char *flaw = flaw_of_windows(&shared->reference);
    if (flaw) {
        return flaw;
    }
    if (!shared->load.exact) {
        return "the reference product was wrong";
    }
    /* Limits are published for this GPU alone. */
    const bool is_a100 = strstr(shared->device, "A100 ") || strstr(shared->device, "A100-");
    const double tflop = shared->load.tflop;
    if (is_a100 && !(is_between(energy_net_joules(&shared->reference) / tflop, 6, 11) &&
                     is_between(tflop / shared->load.seconds, 15, 23))) {
        return "the reference was outside an A100's 6-11 J/TFLOP or 15-23 TFLOP/s";
    }
    return NULL;
}

const char *energy_flaw(const energy_calibration *shared, const energy_method *method) {
    static const double slack_s = 0.002;
    const char *flaw = shared->reference.work.calls ? flaw_of_reference(shared) : NULL;
    flaw = flaw ? flaw : flaw_of_windows(&shared->control);
    flaw = flaw ? flaw : flaw_of_windows(&method->windows);
    if (flaw) {
        return flaw;
    }
    if (!is_between(method->median_s, (method->timed_s / 2) - slack_s,
                    (method->timed_s * 2) + slack_s)) {
        return "the trials' time changed by more than a factor of 2";
    }
    return energy_trial_joules(shared, method) > 0 ? NULL : "no energy above idle was seen";
}
