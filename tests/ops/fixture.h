/* The memory in which one case runs on one device. Every buffer starts as NaN bytes, between two
 * guards of the same. Inputs depend only on the seed, so every device gets the same ones.
 * A fixture that runs out of device memory ends the program. */
#ifndef ABLATE_TESTS_FIXTURE_H
#define ABLATE_TESTS_FIXTURE_H

#include "ops/cases.h"
#include "ops/op_device.h"

enum { MAX_OUTPUTS = MAX_LAYERS };

/* An element is right within `relative` (|reference| + scale), where scale is the larger of
 * `least_scale` and the reference's root mean square. Sums that may cancel give the size of a
 * typical one as `least_scale`. */
typedef struct tolerance {
    double relative, least_scale;
} tolerance;

#define EXACT ((tolerance){0})

typedef struct op_output {
    const char *name;
    ablate_tensor values; /* fp32 or i32 */
    tolerance allowed;
} op_output;

typedef struct region {
    char *start;
    size_t bytes;
} region;

typedef struct fixture {
    op_device ops;
    /* No guards, and an allocation for each buffer, so that a sanitizer sees stray reads too. */
    bool bare;
    ablate_key key;
    uint64_t draws;

    op_output outputs[MAX_OUTPUTS];
    int output_count;

    region *buffers, *slabs; /* slabs outlive the case, because a GPU allocates slowly */
    size_t buffer_count, slab_count;
    size_t slab, used; /* where the next buffer goes */
    char *poison;
} fixture;

/* Forgets the last case's buffers and outputs. */
void fixture_reset(fixture *self, ablate_key key);
void fixture_free(fixture *self);

/* The next key of the case's stream. */
ablate_key fixture_key(fixture *self);

void *fixture_buffer(fixture *self, size_t bytes);
void *fixture_upload(fixture *self, const void *host, size_t bytes);
/* The data start `offset` elements after an aligned address. */
ablate_tensor fixture_tensor(fixture *self, ablate_tensor shape, int32_t offset);
void *fixture_map(fixture *self, ablate_map_shape shape);
void *fixture_choices(fixture *self, ablate_map_shape shape);

/* Random values from `centre - radius` to `centre + radius`, in `steps` equal steps. */
typedef struct spread {
    float radius;
    uint32_t steps;
    float centre;
} spread;

/* Of variance near 1, and exact in fp16. */
#define UNIT ((spread){2, 512})
/* Weights that make a sum of `terms` products with UNIT values about as large as one of those. */
spread weights_for(int64_t terms, uint32_t steps);

ablate_tensor fixture_random(fixture *self, ablate_tensor shape, int32_t offset, spread values);
ablate_tensor fixture_random_ints(fixture *self, ablate_tensor shape, uint32_t bound);
void *fixture_random_map(fixture *self, ablate_map_shape shape, spread values);
void *fixture_random_choices(fixture *self, ablate_map_shape shape);

/* After the op: these name its results. */
void fixture_expect(fixture *self, const char *name, ablate_tensor values, tolerance allowed);
void fixture_expect_map(fixture *self, const char *name, const void *map, ablate_map_shape shape,
                        tolerance allowed);
void fixture_expect_choices(fixture *self, const void *choices, ablate_map_shape shape);

/* A write outside a buffer: `distance` bytes from its start if negative, else from its end. */
typedef struct overrun {
    size_t buffer, buffer_bytes;
    ptrdiff_t distance;
} overrun;

bool fixture_find_overrun(const fixture *self, overrun *found);

static inline ablate_tensor tensor_of_map(ablate_map_shape shape) {
    return ABLATE_SHAPE(shape.batch, shape.height, shape.width, shape.channels);
}

#endif
