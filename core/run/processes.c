#include "run/processes.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A process stuck in a driver does not die even of SIGKILL, and must not hold up the run. */
static const double patience_s = 10;

/* Fields of /proc/PID/stat, counted from the one after the process's name. */
typedef enum stat_field { STAT_STATE = 0, STAT_PARENT = 1, STAT_SESSION = 3 } stat_field;

static bool lives_with(const char *pid, stat_field field, pid_t value) {
    AUTO_FREE char *path = string_printf("/proc/%s/stat", pid);
    AUTO(text) content = {0};
    ablate_error ignored;
    (void)file_read(&content, path, 1U << 16U, &ignored);
    const char *name_end = strrchr(text_string(&content), ')');
    AUTO(strings) fields = string_split(name_end ? name_end + 1 : "", " ");
    int64_t number = 0;
    return fields.count > field && !string_equal(fields.items[STAT_STATE], "Z") &&
           number_parse_int(fields.items[field], &number) && number == value;
}

static size_t kill_all_with(stat_field field, pid_t value) {
    size_t killed = 0;
    AUTO(strings) names = file_list("/proc");
    for (size_t i = 0; i < names.count; i++) {
        int64_t pid = 0;
        if (number_parse_int(names.items[i], &pid) && lives_with(names.items[i], field, value) &&
            kill((pid_t)pid, SIGKILL) == 0) {
            killed++;
        }
    }
    return killed;
}

static void pause_briefly(void) {
    (void)poll(NULL, 0, 1);
}

bool process_ends_within(pid_t child, double seconds) {
    for (double deadline = clock_seconds() + seconds;; pause_briefly()) {
        siginfo_t end = {0};
        if (waitid(P_PID, (id_t)child, &end, WEXITED | WNOHANG | WNOWAIT) != 0 || end.si_pid) {
            return true;
        }
        if (clock_seconds() >= deadline) {
            return false;
        }
    }
}

void processes_kill_descendants(void) {
    for (double deadline = clock_seconds() + patience_s; clock_seconds() < deadline;) {
        pid_t reaped = waitpid(-1, NULL, WNOHANG);
        if (reaped < 0) {
            return;
        }
        if (reaped == 0) {
            kill_all_with(STAT_PARENT, getpid());
            pause_briefly();
        }
    }
}

void processes_kill_session(pid_t leader) {
    double deadline = clock_seconds() + patience_s;
    while (kill_all_with(STAT_SESSION, leader) > 0 && clock_seconds() < deadline) {
        pause_briefly();
    }
}

char *process_describe_end(int wait_status) {
    if (!WIFSIGNALED(wait_status)) {
        return string_printf("exited with status %d", WEXITSTATUS(wait_status));
    }
    int number = WTERMSIG(wait_status);
    const char *name = sigabbrev_np(number);
    if (!name) {
        return string_printf("killed by signal %d", number);
    }
    return string_printf("killed by SIG%s%s", name,
                         number == SIGKILL ? ", perhaps for lack of memory" : "");
}

bool process_was_stopped(int wait_status) {
    /* Shells report a child's signal as 128 + its number. */
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : WEXITSTATUS(wait_status) - 128;
    return number == SIGTERM || number == SIGINT || number == SIGHUP || number == SIGKILL;
}
