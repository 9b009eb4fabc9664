#include "ops/fixture.h"

#include "base/memory.h"

#include <assert.h>
#include <string.h>

enum {
    POISON = 0xff, /* NaN in fp32, fp16 and bf16 */
    POISON_BYTES = 16 * 1024 * 1024,
    GUARD_BYTES = 4096,
    SLAB_BYTES = 64 * 1024 * 1024,
    ALIGNMENT = 256,
    /* Smaller inputs come from the host, so that a fault in one op does not fail all others. */
    LEAST_DRAWN_ON_DEVICE = 1024 * 1024,
};

static void release_slabs(fixture *self) {
    for (size_t i = 0; i < self->slab_count; i++) {
        self->ops.backend->release(self->ops.handle, self->slabs[i].start);
    }
    self->slab_count = 0;
}

void fixture_reset(fixture *self, ablate_key key) {
    if (self->bare) {
        release_slabs(self);
    }
    self->key = key;
    self->draws = 0;
    self->output_count = 0;
    self->buffer_count = 0;
    self->slab = 0;
    self->used = 0;
}

void fixture_free(fixture *self) {
    release_slabs(self);
    free(self->slabs);
    free(self->buffers);
    free(self->poison);
}

ablate_key fixture_key(fixture *self) {
    return ablate_random_bits(self->key, self->draws++);
}

static char *allocate(fixture *self, size_t bytes) {
    void *memory = NULL;
    ablate_error error;
    if (self->ops.backend->allocate(self->ops.handle, &memory, bytes, &error) != ABLATE_OK) {
        printf("cannot go on: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
    *ARRAY_PUSH(self->slabs, self->slab_count) = (region){memory, bytes};
    return memory;
}

static char *carve(fixture *self, size_t bytes) {
    if (self->bare) {
        return allocate(self, bytes);
    }
    bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    while (self->slab < self->slab_count && self->used + bytes > self->slabs[self->slab].bytes) {
        self->slab++;
        self->used = 0;
    }
    if (self->slab == self->slab_count) {
        allocate(self, bytes > SLAB_BYTES ? 2 * bytes : SLAB_BYTES); /* large ones come in pairs */
    }
    self->used += bytes;
    return self->slabs[self->slab].start + self->used - bytes;
}

static void poison(fixture *self, char *start, size_t bytes) {
    if (!self->poison) {
        self->poison = memset(memory_new(POISON_BYTES, 1), POISON, POISON_BYTES);
    }
    for (size_t done = 0; done < bytes; done += POISON_BYTES) {
        const size_t count = bytes - done < POISON_BYTES ? bytes - done : POISON_BYTES;
        self->ops.backend->upload(self->ops.handle, start + done, self->poison, count);
    }
}

static void *place(fixture *self, size_t bytes, size_t offset, bool poison_inside) {
    const size_t guard = self->bare ? 0 : GUARD_BYTES;
    char *start = carve(self, guard + offset + bytes + guard) + guard + offset;
    if (poison_inside) {
        poison(self, start - guard, guard + bytes + guard);
    } else {
        poison(self, start - guard, guard);
        poison(self, start + bytes, guard);
    }
    *ARRAY_PUSH(self->buffers, self->buffer_count) = (region){start, bytes};
    return start;
}

bool fixture_find_overrun(const fixture *self, overrun *found) {
    unsigned char guard[GUARD_BYTES];
    for (size_t i = 0; !self->bare && i < 2 * self->buffer_count; i++) {
        const region buffer = self->buffers[i / 2];
        const bool after = i % 2;
        self->ops.backend->download(
            self->ops.handle, guard,
            after ? buffer.start + buffer.bytes : buffer.start - GUARD_BYTES, GUARD_BYTES);
        for (ptrdiff_t at = 0; at < GUARD_BYTES; at++) {
            if (guard[at] != POISON) {
                *found = (overrun){i / 2, buffer.bytes, after ? at : at - GUARD_BYTES};
                return true;
            }
        }
    }
    return false;
}

void *fixture_buffer(fixture *self, size_t bytes) {
    return place(self, bytes, 0, true);
}

void *fixture_upload(fixture *self, const void *host, size_t bytes) {
    void *memory = place(self, bytes, 0, false);
    self->ops.backend->upload(self->ops.handle, memory, host, bytes);
    return memory;
}

ablate_tensor fixture_tensor(fixture *self, ablate_tensor shape, int32_t offset) {
    shape.data = place(self, ablate_tensor_bytes(shape),
                       (size_t)offset * ablate_dtype_bytes(shape.dtype), true);
    return shape;
}

void *fixture_map(fixture *self, ablate_map_shape shape) {
    return fixture_buffer(self, self->ops.convnet.map_bytes(self->ops.handle, shape));
}

void *fixture_choices(fixture *self, ablate_map_shape shape) {
    return fixture_buffer(self, self->ops.convnet.choices_bytes(self->ops.handle, shape));
}

spread weights_for(int64_t terms, uint32_t steps) {
    return (spread){exp2f(roundf(log2f(1.5F / sqrtf((float)terms)))), steps};
}

static void draw_on_host(fixture *self, ablate_tensor out, spread values) {
    const int64_t count = ablate_tensor_count(out);
    const ablate_key key = fixture_key(self);
    const float step = 2 * values.radius / (float)values.steps;
    float *host = memory_resize(NULL, (size_t)count, sizeof *host);
    for (int64_t i = 0; i < count; i++) {
        const uint32_t level = ablate_random_below(key, (uint64_t)i, values.steps + 1);
        host[i] = values.centre - values.radius + step * (float)level;
    }
    self->ops.backend->upload(self->ops.handle, out.data, host, ablate_tensor_bytes(out));
    free(host);
}

/* From 2^23 on, fp32 holds whole numbers only. All products here are by powers of two, so fused
 * and separate arithmetic round alike. */
static void draw_on_device(fixture *self, ablate_tensor out, spread values) {
    const float whole = 8388608;
    const double step = 2.0 * values.radius / values.steps;
    const ablate_term terms[] = {{step, out}, {-step * whole}, {values.centre - values.radius}};
    self->ops.tensor.fill_uniform(self->ops.handle, out, fixture_key(self), whole,
                                  whole + (float)values.steps);
    self->ops.tensor.combine(self->ops.handle, out, terms, 3);
}

ablate_tensor fixture_random(fixture *self, ablate_tensor shape, int32_t offset, spread values) {
    shape.data = place(self, ablate_tensor_bytes(shape), (size_t)offset * sizeof(float), false);
    const bool power_of_two = (values.steps & (values.steps - 1)) == 0;
    if (power_of_two && ablate_tensor_count(shape) >= LEAST_DRAWN_ON_DEVICE) {
        draw_on_device(self, shape, values);
    } else {
        draw_on_host(self, shape, values);
    }
    return shape;
}

ablate_tensor fixture_random_ints(fixture *self, ablate_tensor shape, uint32_t bound) {
    const size_t count = (size_t)ablate_tensor_count(shape);
    const ablate_key key = fixture_key(self);
    uint32_t *host = memory_new(count, sizeof *host);
    for (size_t i = 0; i < count; i++) {
        host[i] = ablate_random_below(key, i, bound);
    }
    shape.dtype = ABLATE_I32;
    shape.data = fixture_upload(self, host, count * sizeof *host);
    free(host);
    return shape;
}

void *fixture_random_map(fixture *self, ablate_map_shape shape, spread values) {
    void *map = fixture_map(self, shape);
    self->ops.convnet.map_import(self->ops.handle, map,
                                 fixture_random(self, tensor_of_map(shape), 0, values));
    return map;
}

void *fixture_random_choices(fixture *self, ablate_map_shape shape) {
    void *choices = fixture_choices(self, shape);
    const spread zero_to_three = {1.5F, 3, 1.5F};
    self->ops.convnet.choices_import(self->ops.handle, choices,
                                     fixture_random(self, tensor_of_map(shape), 0, zero_to_three));
    return choices;
}

void fixture_expect(fixture *self, const char *name, ablate_tensor values, tolerance allowed) {
    assert(self->output_count < MAX_OUTPUTS);
    self->outputs[self->output_count++] = (op_output){name, values, allowed};
}

/* Zeroed, which is quicker than poison and hides an earlier run's values as well. */
static ablate_tensor export_target(fixture *self, ablate_map_shape shape) {
    ablate_tensor values = tensor_of_map(shape);
    values.data = place(self, ablate_tensor_bytes(values), 0, false);
    self->ops.backend->zero(self->ops.handle, values.data, ablate_tensor_bytes(values));
    return values;
}

void fixture_expect_map(fixture *self, const char *name, const void *map, ablate_map_shape shape,
                        tolerance allowed) {
    const ablate_tensor values = export_target(self, shape);
    self->ops.convnet.map_export(self->ops.handle, values, map);
    fixture_expect(self, name, values, allowed);
}

void fixture_expect_choices(fixture *self, const void *choices, ablate_map_shape shape) {
    const ablate_tensor values = export_target(self, shape);
    self->ops.convnet.choices_export(self->ops.handle, values, choices);
    fixture_expect(self, "choices", values, EXACT);
}
