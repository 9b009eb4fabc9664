#include "device.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    ALIGNMENT = 256,
    MAX_TASKS = 256,
    MAX_SUM_TASKS = 32, /* each holds a whole result */
};

ablate_status cpu_allocate(ablate_device *device, void **memory, size_t bytes,
                           ablate_error *error) {
    /* Linux would promise more than it has, and kill the process later. */
    const uint64_t installed = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    *memory = NULL;
    if (bytes > installed || device->held_bytes + bytes > installed ||
        posix_memalign(memory, ALIGNMENT, bytes ? bytes : 1) != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "too little memory: %zu MiB more are needed, with %zu of %zu MiB in "
                           "use; try a smaller batch or model",
                           bytes >> 20U, (size_t)(device->held_bytes >> 20U),
                           (size_t)(installed >> 20U));
    }
    device->held_bytes += malloc_usable_size(*memory);
    if (device->held_bytes > device->info.peak_bytes) {
        device->info.peak_bytes = device->held_bytes;
    }
    return ABLATE_OK;
}

void cpu_release(ablate_device *device, void *memory) {
    device->held_bytes -= malloc_usable_size(memory);
    free(memory);
}

void *cpu_reserve(ablate_device *device, cpu_arena *arena, size_t bytes) {
    if (device->status == ABLATE_OK && (!arena->memory || bytes > arena->bytes)) {
        cpu_release(device, arena->memory);
        arena->bytes = bytes;
        device->status = cpu_allocate(device, &arena->memory, bytes, &device->error);
    }
    return device->status == ABLATE_OK ? arena->memory : NULL;
}

double cpu_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* A loop, dealt out: each task runs some consecutive parts, and has one result. */
typedef struct schedule {
    cpu_loop loop;
    int64_t parts, tasks;
    char *scratch, *results;
    size_t scratch_stride, result_stride;
} schedule;

static size_t aligned(size_t bytes) {
    return (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static void run_task(const void *argument, int64_t task, int thread) {
    const schedule *plan = argument;
    cpu_part part = {.scratch = (void *)(plan->scratch + (size_t)thread * plan->scratch_stride)};
    if (plan->results) {
        part.result =
            memset(plan->results + (size_t)task * plan->result_stride, 0, plan->result_stride);
    }
    const int64_t end = (task + 1) * plan->parts / plan->tasks;
    for (int64_t i = task * plan->parts / plan->tasks; i < end; i++) {
        part.first = i * plan->loop.grain;
        part.end = cpu_min(part.first + plan->loop.grain, plan->loop.count);
        plan->loop.body(plan->loop.job, &part);
    }
}

static schedule run_loop(ablate_device *device, cpu_loop loop, size_t result_bytes) {
    loop.grain = cpu_max(1, loop.grain);
    schedule plan = {
        .loop = loop,
        .parts = (loop.count + loop.grain - 1) / loop.grain,
        .scratch_stride = aligned((size_t)loop.scratch_floats * sizeof(float)),
        .result_stride = aligned(result_bytes),
    };
    plan.tasks = cpu_max(1, cpu_min(plan.parts, result_bytes ? MAX_SUM_TASKS : MAX_TASKS));
    plan.scratch =
        cpu_reserve(device, &device->scratch, (size_t)device->threads * plan.scratch_stride);
    if (result_bytes) {
        plan.results =
            cpu_reserve(device, &device->results, (size_t)plan.tasks * plan.result_stride);
    }
    if (device->status == ABLATE_OK) {
        cpu_pool_run(device->pool, run_task, &plan, plan.tasks);
    }
    return plan;
}

void cpu_for(ablate_device *device, cpu_loop loop) {
    run_loop(device, loop, 0);
}

const double *cpu_sum_doubles(ablate_device *device, cpu_loop loop, int64_t width) {
    const schedule plan = run_loop(device, loop, (size_t)width * sizeof(double));
    double *totals = (void *)plan.results;
    for (int64_t task = 1; totals && task < plan.tasks; task++) {
        const double *result = (void *)(plan.results + (size_t)task * plan.result_stride);
        for (int64_t i = 0; i < width; i++) {
            totals[i] += result[i];
        }
    }
    return totals;
}

const float *cpu_sum_floats(ablate_device *device, cpu_loop loop, int64_t width) {
    const schedule plan = run_loop(device, loop, (size_t)width * sizeof(float));
    float *totals = (void *)plan.results;
    for (int64_t task = 1; totals && task < plan.tasks; task++) {
        const float *result = (void *)(plan.results + (size_t)task * plan.result_stride);
        for (int64_t i = 0; i < width; i++) {
            totals[i] += result[i];
        }
    }
    return totals;
}
