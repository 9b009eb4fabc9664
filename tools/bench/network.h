/* A network with random weights and images, on which the cases of its shape run. Each op works on
 * what the ones before it left, so values and cache hits are those of training. */
#ifndef ABLATE_BENCH_NETWORK_H
#define ABLATE_BENCH_NETWORK_H

#include "bench/cases.h"
#include "bench/op_device.h"

typedef struct network network;

/* ABLATE_BAD_INPUT when the device is too small. The device must outlive the network. */
ablate_status network_create(network **created, const op_device *ops, const network_shape *shape,
                             ablate_error *error);
/* Accepts NULL. */
void network_destroy(network *self);

/* For inference, which has none. */
void network_leave_fp8(network *self);

/* Enqueues the cases, and joins their deferred results. */
void network_run(const network *self, const op_case *cases, size_t count);

/* The size of the maps and images that a memory-bound op reads and writes; 0 for other ops. */
double network_traffic_bytes(const network *self, const op_case *item);

#endif
