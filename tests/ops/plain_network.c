#include "ops/plain_network.h"

#include "base/memory.h"

#include <math.h>

size_t plain_count(plain_map map) {
    return (size_t)map.shape.batch * (size_t)(map.shape.height * map.shape.width) *
           (size_t)map.shape.channels;
}

static plain_map zeros(ablate_map_shape shape) {
    plain_map map = {shape};
    map.values = memory_new(plain_count(map), sizeof(double));
    return map;
}

plain_map plain_from(ablate_map_shape shape, const float *values) {
    const plain_map map = zeros(shape);
    for (size_t i = 0; i < plain_count(map); i++) {
        map.values[i] = values[i];
    }
    return map;
}

typedef struct place {
    int n, y, x, c;
} place;

static place place_of(plain_map map, size_t index) {
    const ablate_map_shape shape = map.shape;
    const int pixel = (int)index / shape.channels;
    return (place){pixel / shape.width / shape.height, pixel / shape.width % shape.height,
                   pixel % shape.width, (int)index % shape.channels};
}

static double at(plain_map map, int n, int y, int x, int c) {
    const ablate_map_shape shape = map.shape;
    const bool inside = y >= 0 && y < shape.height && x >= 0 && x < shape.width;
    return inside ? map.values[((n * shape.height + y) * shape.width + x) * shape.channels + c] : 0;
}

plain_map plain_convolve(plain_map in, plain_map filters, int padding) {
    const int side = filters.shape.height;
    const int growth = 2 * padding + 1 - side;
    const plain_map out = zeros((ablate_map_shape){in.shape.batch, in.shape.height + growth,
                                                   in.shape.width + growth, filters.shape.batch});
    for (size_t i = 0; i < plain_count(out); i++) {
        const place p = place_of(out, i);
        for (int dy = 0; dy < side; dy++) {
            for (int dx = 0; dx < side; dx++) {
                for (int c = 0; c < in.shape.channels; c++) {
                    out.values[i] += at(filters, p.c, dy, dx, c) *
                                     at(in, p.n, p.y + dy - padding, p.x + dx - padding, c);
                }
            }
        }
    }
    return out;
}

plain_map plain_pool(plain_map in, int height, int width) {
    const plain_map out = zeros((ablate_map_shape){in.shape.batch, in.shape.height / height,
                                                   in.shape.width / width, in.shape.channels});
    for (size_t i = 0; i < plain_count(out); i++) {
        const place p = place_of(out, i);
        out.values[i] = -INFINITY;
        for (int dy = 0; dy < height; dy++) {
            for (int dx = 0; dx < width; dx++) {
                out.values[i] =
                    fmax(out.values[i], at(in, p.n, p.y * height + dy, p.x * width + dx, p.c));
            }
        }
    }
    return out;
}

plain_map plain_statistics(plain_map in) {
    const size_t channels = (size_t)in.shape.channels;
    const double pixels = (double)plain_count(in) / (double)channels;
    const plain_map out = zeros((ablate_map_shape){2, 1, 1, in.shape.channels});
    for (size_t i = 0; i < plain_count(in); i++) {
        out.values[i % channels] += in.values[i] / pixels;
    }
    for (size_t i = 0; i < plain_count(in); i++) {
        const double deviation = in.values[i] - out.values[i % channels];
        out.values[channels + i % channels] += deviation * deviation / pixels;
    }
    return out;
}

void plain_standardise(plain_map map, plain_map statistics, double epsilon) {
    for (size_t i = 0; i < plain_count(map); i++) {
        const int c = place_of(map, i).c;
        map.values[i] = (map.values[i] - at(statistics, 0, 0, 0, c)) /
                        sqrt(at(statistics, 1, 0, 0, c) + epsilon);
    }
}

double plain_activation(double x, ablate_activation activation) {
    return activation == ABLATE_GELU ? x * erfc(-x / sqrt(2)) / 2 : x / (1 + exp(-x));
}

void plain_activate(plain_map map, plain_map bias, ablate_activation activation) {
    for (size_t i = 0; i < plain_count(map); i++) {
        map.values[i] =
            plain_activation(map.values[i] + bias.values[place_of(map, i).c], activation);
    }
}
