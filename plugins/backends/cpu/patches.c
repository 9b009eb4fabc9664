#include "patches.h"

#include "device.h"

#include <string.h>

cpu_window cpu_window_inside(int32_t height, int32_t width, int32_t channels, int32_t side) {
    return (cpu_window){
        {1, height, width, channels}, side, 0, height - side + 1, width - side + 1, 1};
}

/* Where in the map row `dy` of the line's patches starts, or -1 in the padding. */
static inline int64_t row_offset(const cpu_window *window, int64_t line, int64_t dy) {
    const ablate_map_shape map = window->map;
    const int64_t y = line % window->rows * window->stride + dy - window->padding;
    const int64_t row = line / window->rows * map.height + y;
    return y >= 0 && y < map.height ? row * map.width * map.channels : -1;
}

/* Elements `first` to `end - 1` of a patch's row lie in the map's row, `shift` further on. */
typedef struct overlap {
    int64_t first, end, shift;
} overlap;

static inline overlap overlap_at(const cpu_window *window, int64_t x) {
    const int64_t channels = window->map.channels;
    const int64_t left = x * window->stride - window->padding;
    return (overlap){cpu_max(0, -left) * channels,
                     cpu_min(window->side, window->map.width - left) * channels, left * channels};
}

void cpu_unfold(float *patches, const float *map, const cpu_window *window, int64_t first,
                int64_t end) {
    const int64_t span = (int64_t)window->side * window->map.channels;
    const int64_t patch = cpu_patch_floats(window);
    for (int64_t line = first; line < end; line++, patches += window->columns * patch) {
        for (int64_t dy = 0; dy < window->side; dy++) {
            const int64_t row = row_offset(window, line, dy);
            for (int64_t x = 0; x < window->columns; x++) {
                float *to = patches + x * patch + dy * span;
                const overlap inside = overlap_at(window, x);
                if (row < 0 || inside.end - inside.first < span) {
                    memset(to, 0, (size_t)span * sizeof(float));
                }
                if (row >= 0) {
                    memcpy(to + inside.first, map + (row + inside.shift + inside.first),
                           (size_t)(inside.end - inside.first) * sizeof(float));
                }
            }
        }
    }
}

CPU_VECTORISED void cpu_fold(float *restrict map, const float *restrict patches,
                             const cpu_window *window, int64_t first, int64_t end) {
    const int64_t span = (int64_t)window->side * window->map.channels;
    const int64_t patch = cpu_patch_floats(window);
    for (int64_t line = first; line < end; line++, patches += window->columns * patch) {
        for (int64_t dy = 0; dy < window->side; dy++) {
            const int64_t row = row_offset(window, line, dy);
            for (int64_t x = 0; row >= 0 && x < window->columns; x++) {
                const float *from = patches + x * patch + dy * span;
                const overlap inside = overlap_at(window, x);
                for (int64_t i = inside.first; i < inside.end; i++) {
                    map[row + inside.shift + i] += from[i];
                }
            }
        }
    }
}
