#include "attend.h"

#include "activation.h"
#include "matrix.h"

#include <string.h>

enum { BAND = 64 };

int64_t cpu_head_floats(int64_t context, int64_t width) {
    return context * (7 * width + 2 * BAND);
}

cpu_head cpu_head_at(const cpu_part *part, int64_t context, int64_t channels, int64_t heads,
                     bool is_causal) {
    const int64_t width = channels / heads;
    const int64_t start = part->first / heads * context * channels + part->first % heads * width;
    cpu_head self = {context, width, start, channels, is_causal};
    float *next = part->scratch;
    for (int which = CPU_QUERY; which <= CPU_MIXTURE; which++, next += context * width) {
        self.rows[which] = next;
    }
    for (int which = CPU_QUERY; which <= CPU_VALUE; which++, next += context * width) {
        self.grads[which] = next;
    }
    self.odds = next;
    self.slope = next + BAND * context;
    return self;
}

static void copy_rows(const cpu_head *self, float *to, int64_t to_pitch, const float *from,
                      int64_t from_pitch) {
    for (int64_t row = 0; row < self->context; row++) {
        memcpy(to + row * to_pitch, from + row * from_pitch, (size_t)self->width * sizeof *to);
    }
}

void cpu_head_load(const cpu_head *self, int which, const float *array) {
    copy_rows(self, self->rows[which], self->width, array + self->start, self->pitch);
}

void cpu_head_store(const cpu_head *self, float *array, const float *rows) {
    copy_rows(self, array + self->start, self->pitch, rows, self->width);
}

static float score_scale(const cpu_head *self) {
    return 1 / sqrtf((float)self->width);
}

/* odds [count][keys] = how much each of these queries attends to each key. Returns `keys`: all that
 * any of them sees. */
static int64_t weigh_band(const cpu_head *self, int64_t first, int64_t count) {
    const int64_t keys = self->is_causal ? first + count : self->context;
    cpu_multiply(self->odds, self->rows[CPU_QUERY] + first * self->width, self->rows[CPU_KEY],
                 (cpu_product){count, keys, self->width, ABLATE_TRANSPOSE_B, score_scale(self)});
    for (int64_t query = 0; query < count; query++) {
        float *row = self->odds + query * keys;
        const int64_t seen = self->is_causal ? first + query + 1 : keys;
        cpu_softmax(row, seen);
        memset(row + seen, 0, (size_t)(keys - seen) * sizeof *row);
    }
    return keys;
}

void cpu_attend(const cpu_head *self) {
    for (int64_t first = 0; first < self->context; first += BAND) {
        const int64_t count = cpu_min(BAND, self->context - first);
        const int64_t keys = weigh_band(self, first, count);
        cpu_multiply(self->rows[CPU_MIXTURE] + first * self->width, self->odds,
                     self->rows[CPU_VALUE], (cpu_product){count, self->width, keys, 0, 1});
    }
}

static void softmax_backward(float *grad, const float *odds, int64_t count) {
    double mean = 0;
    for (int64_t i = 0; i < count; i++) {
        mean += odds[i] * grad[i];
    }
    for (int64_t i = 0; i < count; i++) {
        grad[i] = odds[i] * (grad[i] - (float)mean);
    }
}

void cpu_attend_backward(const cpu_head *self) {
    const int64_t width = self->width;
    const float scale = score_scale(self);
    memset(self->grads[CPU_KEY], 0, (size_t)(self->context * width) * sizeof(float));
    memset(self->grads[CPU_VALUE], 0, (size_t)(self->context * width) * sizeof(float));
    for (int64_t first = 0; first < self->context; first += BAND) {
        const int64_t count = cpu_min(BAND, self->context - first);
        const int64_t keys = weigh_band(self, first, count);
        const float *mixed_grad = self->rows[CPU_MIXTURE] + first * width;
        cpu_multiply(self->grads[CPU_VALUE], self->odds, mixed_grad,
                     (cpu_product){keys, width, count, ABLATE_TRANSPOSE_A, 1, 1});
        cpu_multiply(self->slope, mixed_grad, self->rows[CPU_VALUE],
                     (cpu_product){count, keys, width, ABLATE_TRANSPOSE_B, 1});
        for (int64_t row = 0; row < count; row++) {
            softmax_backward(self->slope + row * keys, self->odds + row * keys, keys);
        }
        cpu_multiply(self->grads[CPU_QUERY] + first * width, self->slope, self->rows[CPU_KEY],
                     (cpu_product){count, width, keys, 0, scale});
        cpu_multiply(self->grads[CPU_KEY], self->slope, self->rows[CPU_QUERY] + first * width,
                     (cpu_product){keys, width, count, ABLATE_TRANSPOSE_A, scale, 1});
    }
}
