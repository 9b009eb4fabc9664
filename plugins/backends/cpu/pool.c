#include "pool.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

struct cpu_pool {
    pthread_mutex_t lock; /* guards the job, `numbered` and `closing` */
    pthread_cond_t posted, finished;

    cpu_task *task;
    const void *argument;
    int64_t count, taken, done;

    bool closing;
    int numbered;
    int helper_count;
    pthread_t helpers[];
};

/* Entered and left with the lock held. */
static void run_tasks(cpu_pool *pool, int thread) {
    while (pool->taken < pool->count) {
        const int64_t task = pool->taken++;
        pthread_mutex_unlock(&pool->lock);
        pool->task(pool->argument, task, thread);
        pthread_mutex_lock(&pool->lock);
        if (++pool->done == pool->count) {
            pthread_cond_signal(&pool->finished);
        }
    }
}

static void *help(void *argument) {
    cpu_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    const int thread = ++pool->numbered;
    while (!pool->closing) {
        run_tasks(pool, thread);
        pthread_cond_wait(&pool->posted, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

cpu_pool *cpu_pool_create(int threads) {
    cpu_pool *pool = calloc(1, sizeof *pool + (size_t)threads * sizeof(pthread_t));
    if (!pool) {
        return NULL;
    }
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->posted, NULL);
    pthread_cond_init(&pool->finished, NULL);
    for (; pool->helper_count < threads - 1; pool->helper_count++) {
        if (pthread_create(&pool->helpers[pool->helper_count], NULL, help, pool) != 0) {
            cpu_pool_destroy(pool);
            return NULL;
        }
    }
    return pool;
}

void cpu_pool_destroy(cpu_pool *pool) {
    if (!pool) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_cond_broadcast(&pool->posted);
    pthread_mutex_unlock(&pool->lock);
    for (int i = 0; i < pool->helper_count; i++) {
        pthread_join(pool->helpers[i], NULL);
    }
    pthread_cond_destroy(&pool->finished);
    pthread_cond_destroy(&pool->posted);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

void cpu_pool_run(cpu_pool *pool, cpu_task *task, const void *argument, int64_t count) {
    pthread_mutex_lock(&pool->lock);
    pool->task = task;
    pool->argument = argument;
    pool->count = count;
    pool->taken = 0;
    pool->done = 0;
    if (count > 1) {
        pthread_cond_broadcast(&pool->posted);
    }
    run_tasks(pool, 0);
    while (pool->done < count) {
        pthread_cond_wait(&pool->finished, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
}
