#include "base/clock.h"

#include <time.h>

double clock_seconds(void) {
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

double clock_since_1970(void) {
    struct timespec now;
    (void)timespec_get(&now, TIME_UTC);
    return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

date_text clock_print(double seconds, bool for_name) {
    const time_t whole = seconds > 0 && seconds < 1e11 ? (time_t)seconds : 0;
    date_text date = {""};
    (void)strftime(date.string, sizeof date.string,
                   for_name ? "%Y%m%dT%H%M%SZ" : "%Y-%m-%dT%H:%M:%SZ",
                   gmtime_r(&whole, &(struct tm){0}));
    return date;
}
