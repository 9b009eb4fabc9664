/* im2col and its transpose, which make a convolution a matrix product. */
#ifndef ABLATE_CPU_PATCHES_H
#define ABLATE_CPU_PATCHES_H

#include <ablate/ops/convnet.h>

/* A window that slides over a map [batch][height][width][channels], zero beyond its borders. A
 * "line" is a row of its positions, counted on through the batch. */
typedef struct cpu_window {
    ablate_map_shape map;
    int32_t side, padding;
    int32_t rows, columns; /* of positions, in one image */
    int32_t stride;
} cpu_window;

/* For one image, without padding. */
cpu_window cpu_window_inside(int32_t height, int32_t width, int32_t channels, int32_t side);

static inline int64_t cpu_patch_floats(const cpu_window *window) {
    return (int64_t)window->side * window->side * window->map.channels;
}

/* patches [position][side][side][channels] = what the window sees on lines `first` to `end - 1`. */
void cpu_unfold(float *patches, const float *map, const cpu_window *window, int64_t first,
                int64_t end);

/* Adds each element of the patches to the map's element that `cpu_unfold` would take it from. */
void cpu_fold(float *restrict map, const float *restrict patches, const cpu_window *window,
              int64_t first, int64_t end);

#endif
