/* The CPU as a device: its memory, and the parallel loops of which every op is made.
 *
 * A loop is cut into parts by its shape alone, and the parts' results are added in order. So no bit
 * depends on the number of threads. */
#ifndef ABLATE_CPU_DEVICE_H
#define ABLATE_CPU_DEVICE_H

#include "pool.h"

#include <ablate/backend.h>

/* Compiles a function for several vector widths; the loader picks one. All give the same bits. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define CPU_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define CPU_VECTORISED
#endif

/* So many elements are worth a part of their own, and fit the cache. */
enum { CPU_GRAIN = 16384 };

/* Memory that only grows. */
typedef struct cpu_arena {
    void *memory;
    size_t bytes;
} cpu_arena;

struct ablate_device {
    ablate_device_info info;
    char name[128];
    int threads;
    cpu_pool *pool;
    uint64_t held_bytes;
    cpu_arena scratch, results;
    ablate_status status; /* the first failure */
    ablate_error error;
};

ablate_status cpu_allocate(ablate_device *device, void **memory, size_t bytes, ablate_error *error);
void cpu_release(ablate_device *device, void *memory);

/* The arena's memory, of at least `bytes`. NULL once the device has failed. */
void *cpu_reserve(ablate_device *device, cpu_arena *arena, size_t bytes);

/* On a monotonic clock. */
double cpu_seconds(void);

/* What a loop's body gets: items `first` to `end - 1`. */
typedef struct cpu_part {
    int64_t first, end;
    float *scratch; /* uninitialised */
    void *result;   /* zeroed */
} cpu_part;

typedef struct cpu_loop {
    void (*body)(const void *job, const cpu_part *part);
    const void *job;
    int64_t count;          /* of items */
    int64_t grain;          /* the most items that one call of the body gets; at least 1 is taken */
    int64_t scratch_floats; /* for each call */
} cpu_loop;

void cpu_for(ablate_device *device, cpu_loop loop);

/* Runs a loop whose body adds to the `width` numbers at `part->result`, and returns their totals,
 * which last until the next sum. NULL once the device has failed. */
const double *cpu_sum_doubles(ablate_device *device, cpu_loop loop, int64_t width);
const float *cpu_sum_floats(ablate_device *device, cpu_loop loop, int64_t width);

static inline int64_t cpu_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t cpu_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}

/* The grain of a loop whose items have so many elements each. */
static inline int64_t cpu_grain(int64_t item_elements) {
    return cpu_max(1, CPU_GRAIN / cpu_max(1, item_elements));
}

#endif
