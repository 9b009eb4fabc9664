/* The shape of each layer's result, and which inputs a layer refuses. */
#ifndef ABLATE_NET_SHAPES_H
#define ABLATE_NET_SHAPES_H

#include "net/network.h"

/* `shape` comes in with the layer's own sides, as far as they do not follow from the inputs: the
 * channels of a convolution, linear map or embedding, and all of a parameter's. */
ablate_status shape_infer(ablate_shape *shape, const network_layer *layer,
                          const ablate_shape *inputs, ablate_error *error);

#endif
