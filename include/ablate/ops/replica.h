/* The "replica" family: ops that treat a whole model replica by replica, in a few launches. Each
 * takes a host array of fp32 tensors, whose leading axes all have one entry for each replica. */
#ifndef ABLATE_OPS_REPLICA_H
#define ABLATE_OPS_REPLICA_H

#include <ablate/backend.h>
#include <ablate/tensor.h>

#define ABLATE_REPLICA_OPS "replica"
#define ABLATE_REPLICA_OPS_REVISION 1

#define ABLATE_MAX_REPLICAS 256

typedef struct ablate_replica_ops {
    /* out[r] = the Euclidean norm of replica r's part of all the tensors together. */
    void (*norms)(ablate_device *device, ablate_tensor out, const ablate_tensor *tensors,
                  int count);

    /* x[r] *= factors[r], for each tensor x. */
    void (*scale)(ablate_device *device, const ablate_tensor *tensors, int count,
                  ablate_tensor factors);

    /* x[r] = the sum over s of matrix[r][s] x[s], for each tensor x, and for all r at once. A term
     * whose factor is 0 is left out. */
    void (*mix)(ablate_device *device, const ablate_tensor *tensors, int count,
                ablate_tensor matrix);
} ablate_replica_ops;

#endif
