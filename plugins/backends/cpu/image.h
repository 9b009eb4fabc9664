/* Single images of a batch, for ops that gather as they go. */
#ifndef ABLATE_CPU_IMAGE_H
#define ABLATE_CPU_IMAGE_H

#include <ablate/ops/image.h>

int32_t cpu_image_channels(const ablate_image_batch *batch);

/* Image `index` of the batch, [height][width][channels]: in `batch->gathered`, or else made in
 * `scratch`, which holds `cpu_image_scratch_floats`. */
const float *cpu_image(const ablate_image_batch *batch, int64_t index, float *scratch);
int64_t cpu_image_scratch_floats(const ablate_image_batch *batch);

#endif
