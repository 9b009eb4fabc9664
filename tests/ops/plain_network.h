/* The convnet family's forward pass, in the plainest loops and in double precision. It shares no
 * code with a back end, and is exact enough for finite differences. */
#ifndef ABLATE_TESTS_PLAIN_NETWORK_H
#define ABLATE_TESTS_PLAIN_NETWORK_H

#include <ablate/ops/convnet.h>

/* [batch][height][width][channels]. Each function returns a new one: free `values`. */
typedef struct plain_map {
    ablate_map_shape shape;
    double *values;
} plain_map;

size_t plain_count(plain_map map);
plain_map plain_from(ablate_map_shape shape, const float *values);

/* `filters` is [channels][side][side][in's channels]. */
plain_map plain_convolve(plain_map in, plain_map filters, int padding);
/* The maximum of each window of that size. */
plain_map plain_pool(plain_map in, int height, int width);
/* [2][1][1][channels]: mean, and biased variance. */
plain_map plain_statistics(plain_map in);

/* These two work in place. */
void plain_standardise(plain_map map, plain_map statistics, double epsilon);
void plain_activate(plain_map map, plain_map bias, ablate_activation activation);

double plain_activation(double x, ablate_activation activation);

#endif
