#include "run/interrupt.h"

#include "base/clock.h"
#include "base/memory.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};

/* A handler has no other way in. It may run on any thread. */
static struct {
    atomic_int pending;
    _Atomic double young_until, pending_since;
    pthread_mutex_t lock; /* over the rest */
    struct sigaction former[COUNT_OF(numbers)];
    size_t deferrals;
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER}; /* NOLINT(*-avoid-non-const-global-variables) */

static _Thread_local bool is_deferring; /* NOLINT(*-avoid-non-const-global-variables) */

static void end_by(int number) {
    (void)signal(number, SIG_DFL);
    (void)raise(number);
}

static void on_signal(int number) {
    const double now = clock_seconds();
    if (now < shared.young_until ||
        (number == SIGINT && shared.pending && now - shared.pending_since > INTERRUPT_ECHO_S)) {
        end_by(number);
    } else if (!shared.pending) {
        shared.pending_since = now;
        shared.pending = number;
    }
}

static void catch_signals(void) {
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        (void)sigaction(numbers[i], NULL, &shared.former[i]);
        if (shared.former[i].sa_handler != SIG_IGN || numbers[i] == SIGTERM) {
            (void)sigaction(numbers[i],
                            &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART},
                            NULL);
        }
    }
}

void interrupt_defer(double young_s) {
    pthread_mutex_lock(&shared.lock);
    if (shared.deferrals == 0) {
        shared.young_until = clock_seconds() + young_s;
        catch_signals();
    }
    shared.deferrals += !is_deferring;
    is_deferring = true;
    pthread_mutex_unlock(&shared.lock);
}

bool interrupt_is_pending(void) {
    return shared.pending != 0;
}

void interrupt_deliver(void) {
    pthread_mutex_lock(&shared.lock);
    if (is_deferring && --shared.deferrals == 0) {
        for (size_t i = 0; i < COUNT_OF(numbers); i++) {
            (void)sigaction(numbers[i], &shared.former[i], NULL);
        }
    }
    is_deferring = false;
    const int pending = shared.pending;
    if (pending && shared.deferrals == 0) {
        end_by(pending);
    }
    pthread_mutex_unlock(&shared.lock);
    if (pending) {
        for (;;) {
            (void)pause();
        }
    }
}
