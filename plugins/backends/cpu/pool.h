/* A pool of threads that sleep between jobs, so that many workers can share a machine. */
#ifndef ABLATE_CPU_POOL_H
#define ABLATE_CPU_POOL_H

#include <stdint.h>

typedef struct cpu_pool cpu_pool;

/* `thread` is below the pool's thread count, and no two running tasks have the same. */
typedef void cpu_task(const void *argument, int64_t task, int thread);

/* `threads` counts the caller. NULL when memory or threads run out. */
cpu_pool *cpu_pool_create(int threads);
void cpu_pool_destroy(cpu_pool *pool);

/* Runs tasks 0 to `count - 1`, in any order, and returns when all have finished. */
void cpu_pool_run(cpu_pool *pool, cpu_task *task, const void *argument, int64_t count);

#endif
