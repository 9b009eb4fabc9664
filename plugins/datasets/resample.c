/* A triangle filter that widens with the scale, so that shrinking does not alias: first down the
 * columns, into one row, and then along that. */
#include "resample.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The source pixels, along one axis, that make up one of the target's. */
typedef struct window {
    int32_t first, end;
    double centre, radius;
} window;

static window window_of(int32_t index, int32_t target_size, int32_t source_size, double scale) {
    window self = {.centre = source_size / 2.0 + (index + 0.5 - target_size / 2.0) * scale,
                   .radius = fmax(scale, 1)};
    self.first = (int32_t)fmax(self.centre - self.radius + 0.5, 0);
    self.end = (int32_t)fmin(self.centre + self.radius + 0.5, source_size);
    return self;
}

static float weight_of(const window *self, int32_t index) {
    return (float)(1 - fabs(index + 0.5 - self->centre) / self->radius);
}

/* Grey is the luma of ITU-R BT.601. */
static void store(uint8_t *to, int32_t channels, const float *values, int32_t given) {
    if (channels < given) {
        to[0] = (uint8_t)lrintf(0.299F * values[0] + 0.587F * values[1] + 0.114F * values[2]);
        return;
    }
    for (int32_t channel = 0; channel < channels; channel++) {
        to[channel] = (uint8_t)lrintf(values[channel < given ? channel : 0]);
    }
}

/* Returns the sum of the weights. */
static float blend_rows(float *row, const picture *source, const window *rows) {
    const size_t length = (size_t)source->width * (size_t)source->channels;
    memset(row, 0, length * sizeof *row);
    float total = 0;
    for (int32_t y = rows->first; y < rows->end; y++) {
        const float weight = weight_of(rows, y);
        const uint8_t *from = source->pixels + (size_t)y * length;
        for (size_t i = 0; i < length; i++) {
            row[i] += weight * (float)from[i];
        }
        total += weight;
    }
    return total;
}

static void blend_columns(float values[3], const float *row, int32_t channels,
                          const window *columns, float row_weight) {
    float total = 0;
    for (int32_t x = columns->first; x < columns->end; x++) {
        const float weight = weight_of(columns, x);
        for (int32_t channel = 0; channel < channels; channel++) {
            values[channel] += weight * row[x * channels + channel];
        }
        total += weight;
    }
    for (int32_t channel = 0; channel < channels; channel++) {
        values[channel] /= total * row_weight;
    }
}

bool resample(const picture *target, const picture *source) {
    const size_t length = (size_t)source->width * (size_t)source->channels;
    if (target->height == source->height && target->width == source->width &&
        target->channels == source->channels) {
        memcpy(target->pixels, source->pixels, (size_t)source->height * length);
        return true;
    }
    float *row = malloc(length * sizeof *row);
    if (!row) {
        return false;
    }
    const double scale =
        fmin((double)source->height / target->height, (double)source->width / target->width);
    uint8_t *to = target->pixels;
    for (int32_t y = 0; y < target->height; y++) {
        const window rows = window_of(y, target->height, source->height, scale);
        const float row_weight = blend_rows(row, source, &rows);
        for (int32_t x = 0; x < target->width; x++, to += target->channels) {
            const window columns = window_of(x, target->width, source->width, scale);
            float values[3] = {0};
            blend_columns(values, row, source->channels, &columns, row_weight);
            store(to, target->channels, values, source->channels);
        }
    }
    free(row);
    return true;
}
