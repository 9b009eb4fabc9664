/* The "linalg" family: what matrix optimizers need beyond the tensor family. Unless an op says
 * otherwise, tensors are fp32 stacks of matrices, [stack][rows][columns], and do not overlap. */
#ifndef ABLATE_OPS_LINALG_H
#define ABLATE_OPS_LINALG_H

#include <ablate/ops/tensor.h>

#define ABLATE_LINALG_OPS "linalg"
#define ABLATE_LINALG_OPS_REVISION 1

typedef struct ablate_linalg_ops {
    /* out [stack][1][columns] = each column's sum. The tensor family's `sum` and `norm` reduce
     * rows, and whole matrices. */
    void (*sum_columns)(ablate_device *device, ablate_tensor out, ablate_tensor x);

    /* As the tensor family's `map`, but any axis of `y` may have a single entry, which then stands
     * for all. `out` may be `x`. */
    void (*broadcast)(ablate_device *device, ablate_tensor out, ablate_function function,
                      ablate_tensor x, ablate_tensor y, float c);

    /* out [stack][columns][rows] */
    void (*transpose)(ablate_device *device, ablate_tensor out, ablate_tensor x);

    /* From n keys for each matrix, the permutation out [stack][n][n] whose product with a matrix
     * sorts that one's rows by falling key. Equal keys keep their order, and NaN comes last. */
    void (*sorting_matrix)(ablate_device *device, ablate_tensor out, ablate_tensor keys);

    /* As the tensor family's `orthogonalize`, with a, b and c for each step: 3 x `steps` numbers.
     */
    void (*orthogonalize)(ablate_device *device, const ablate_tensor *tensors, int count,
                          const float *coefficients, int steps);

    /* Call it in setup, for each side of matrix that the two ops below will get. It loads what they
     * need, off the clock, and is ABLATE_BAD_INPUT if that is missing. */
    ablate_status (*prepare_solvers)(ablate_device *device, int64_t side, ablate_error *error);

    /* Replaces each symmetric matrix by one whose rows are its eigenvectors, of arbitrary signs.
     * `values` gets n for each, rising. Both are NaN for a matrix that is not finite. It works in
     * double precision, and may wait for the device. */
    void (*eigh)(ablate_device *device, ablate_tensor x, ablate_tensor values);

    /* Makes the rows of each square matrix orthonormal, in their order and up to their signs: the Q
     * of the transpose's QR decomposition. It may wait for the device. */
    void (*qr)(ablate_device *device, ablate_tensor x);
} ablate_linalg_ops;

#endif
