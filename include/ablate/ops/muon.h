/* The "muon" family: a step of Muon in one op, which passes over memory twice. A back end need not
 * have it, since the tensor family's `combine`, `orthogonalize` and `rescale` do the same. */
#ifndef ABLATE_OPS_MUON_H
#define ABLATE_OPS_MUON_H

#include <ablate/ops/tensor.h>

#define ABLATE_MUON_OPS "muon"
#define ABLATE_MUON_OPS_REVISION 1

/* Fixed. Distinct fp32 tensors of one size. `grads` gives the shape: [replicas][rows][the
 * rest], or for filters [replicas][rows][y][x][inputs]. */
typedef struct ablate_muon_layer {
    ablate_tensor weights, velocity, grads;
    double norm; /* unless it is 0, each replica's weights are first rescaled to this */
    double rate;
    ablate_tensor uphill; /* if it has no data, it counts as 0, and so does `ascent` */
    double ascent;
} ablate_muon_layer;

/* Fixed. */
typedef struct ablate_muon_rule {
    double momentum;
    double decay;              /* the share of the weights that this step takes away */
    double blur, taper;        /* for filters; 0 and 1 leave them alone; taper > 0 */
    const float *coefficients; /* a, b and c for each iteration */
    int32_t iterations;        /* at least 1 */
} ablate_muon_rule;

typedef struct ablate_muon_ops {
    /* Whether `step` takes layers with gradients of these shapes. */
    bool (*suits)(ablate_device *device, const ablate_muon_layer *layers, int count);

    /*     G = grads, with a filter's taps mixed by [blur 1 blur] along y and along x
     *     velocity = momentum velocity + G
     *     X = orthogonalize(G + momentum velocity) T
     *     weights = (1 - decay) rescale(weights - uphill) + (ascent - rate) X
     *     uphill = ascent X
     * T is taper^(|y - the middle| + |x - the middle|), scaled to a mean square of 1.
     * The gradients stay as they are. But if `weights` has no data, X replaces them, and only
     * `velocity` changes besides. */
    void (*step)(ablate_device *device, const ablate_muon_layer *layers, int count,
                 ablate_muon_rule rule);
} ablate_muon_ops;

#endif
