#include "engine/feed.h"

#include "base/memory.h"

#include <string.h>

static void restart(shuffle *self, ablate_key key) {
    if (!self->order) {
        self->order = memory_new((size_t)self->count, sizeof *self->order);
    }
    for (int32_t i = 0; i < self->count; i++) {
        self->order[i] = i;
    }
    self->key = key;
    self->drawn = 0;
}

/* Fisher and Yates's shuffle. */
static void copy_part(shuffle *self, int32_t *examples, ablate_key key, int32_t first,
                      int32_t count) {
    if (!self->order || self->key != key) {
        restart(self, key);
    }
    for (int32_t i = self->drawn; i < first + count; i++) {
        const int32_t pick =
            i + (int32_t)ablate_random_below(key, (uint64_t)i, (uint32_t)(self->count - i));
        const int32_t example = self->order[pick];
        self->order[pick] = self->order[i];
        self->order[i] = example;
    }
    self->drawn = self->drawn > first + count ? self->drawn : first + count;
    memcpy(examples, self->order + first, (size_t)count * sizeof *examples);
}

void shuffle_batch(shuffle *self, int32_t *examples, const ablate_trial *trial, int64_t step) {
    const ablate_key key = ablate_random_bits(ablate_random_key(trial->seed, self->purpose),
                                              (uint64_t)(step / trial->steps_per_epoch));
    const int32_t size = trial->batch_size;
    const int32_t first = (int32_t)(step % trial->steps_per_epoch) * size;
    const int32_t own = self->count - first < size ? self->count - first : size;
    copy_part(self, examples, key, first, own);
    if (own < size) {
        copy_part(self, examples + own, ablate_random_key(key, "fill"), 0, size - own);
    }
}

void shuffle_free(shuffle *self) {
    free(self->order);
    self->order = NULL;
}
