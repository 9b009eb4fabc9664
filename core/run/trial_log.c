#include "run/trial_log.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): so are the standard streams */
static FILE *by_thread;
static _Thread_local int destination = STDERR_FILENO;
static _Thread_local int usual_errors = -1; /* while the descriptors themselves are diverted */
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

static ssize_t write_to_destination(void *cookie, const char *bytes, size_t count) {
    (void)cookie;
    const ssize_t written = write(destination, bytes, count);
    return written > 0 ? written : 0;
}

void trial_log_by_thread(void) {
    if (by_thread) {
        return;
    }
    by_thread = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_to_destination});
    if (by_thread) {
        (void)setvbuf(by_thread, NULL, _IONBF, 0); /* a buffer would mix the threads' words */
        stdout = stderr = by_thread;
    }
}

static void point_descriptors_at(int file) {
    (void)dup2(file, STDOUT_FILENO);
    (void)dup2(file, STDERR_FILENO);
}

void trial_log_begin(int log, bool alone) {
    destination = log;
    if (alone || !by_thread) {
        usual_errors = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
        point_descriptors_at(log);
    }
}

void trial_log_end(void) {
    destination = STDERR_FILENO;
    (void)fflush(stdout);
    if (usual_errors >= 0) {
        point_descriptors_at(usual_errors);
        (void)close(usual_errors);
        usual_errors = -1;
    }
}
