#include "blas.h"

#include <cblas.h>
#include <pthread.h>
#include <stdbool.h>

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

/* Such a build has no locks around its buffers. */
static bool takes_turns(void) {
    return openblas_get_parallel() == OPENBLAS_SEQUENTIAL;
}

/* Our threads each take whole products: OpenBLAS's own would split them by the thread count. With
 * OpenMP, that count belongs to the calling thread. */
void cpu_blas_enter(void) {
    static _Thread_local bool is_alone;
    if (!is_alone) {
        pthread_mutex_lock(&turn);
        openblas_set_num_threads(1);
        pthread_mutex_unlock(&turn);
        is_alone = true;
    }
    if (takes_turns()) {
        pthread_mutex_lock(&turn);
    }
}

void cpu_blas_leave(void) {
    if (takes_turns()) {
        pthread_mutex_unlock(&turn);
    }
}
