/* How much longer one setting takes than another, on one device in one run. */
#ifndef ABLATE_MEASURE_TIMING_H
#define ABLATE_MEASURE_TIMING_H

#include "measure/pass.h"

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
