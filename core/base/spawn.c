#include "base/spawn.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void put_variable(strings *all, const char *variable) {
    const size_t name_length = strcspn(variable, "=") + 1;
    for (size_t i = 0; i < all->count; i++) {
        if (strncmp(all->items[i], variable, name_length) == 0) {
            free(all->items[i]);
            all->items[i] = string_copy(variable);
            return;
        }
    }
    strings_add(all, variable);
}

/* Made before the fork, after which another thread's lock may forbid allocating. */
static strings child_environment(const spawn_request *request) {
    strings all = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        strings_add(&all, *variable);
    }
    if (request->folder) {
        AUTO_FREE char *here = string_printf("PWD=%s", request->folder);
        put_variable(&all, here);
    }
    for (size_t i = 0; request->environment && i < request->environment->count; i++) {
        put_variable(&all, request->environment->items[i]);
    }
    return all;
}

static bool redirect(int to, int from) {
    if (from == 0) {
        return true;
    }
    from = from == SPAWN_NO_FILE ? open("/dev/null", O_RDWR | O_CLOEXEC) : from;
    return from >= 0 && dup2(from, to) == to && fcntl(to, F_SETFD, 0) == 0;
}

/* Returns only if it fails. */
static void become(const spawn_request *request, char **environment) {
    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, request->blocked ? request->blocked : &none, NULL);
    if (!request->blocked) {
        (void)signal(SIGXFSZ, SIG_DFL);
    }
    if (request->dies_with_parent) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    }
    if (request->group != SPAWN_SAME_GROUP) {
        (void)(request->group == SPAWN_NEW_SESSION ? setsid() : setpgid(0, 0));
    }
    environ = environment;
    if (redirect(STDIN_FILENO, request->input) && redirect(STDOUT_FILENO, request->output) &&
        redirect(STDERR_FILENO, request->errors) && redirect(SPAWN_EXTRA_FILE, request->extra) &&
        (!request->folder || chdir(request->folder) == 0)) {
        execvp(request->program ? request->program : request->words[0], request->words);
    }
}

static int wait_for(pid_t child) {
    int wait_status = -1;
    while (waitpid(child, &wait_status, 0) < 0 && errno == EINTR) {
    }
    return wait_status;
}

pid_t spawn_start(const spawn_request *request) {
    int report[2]; /* brings the child's errno, or closes as the program starts */
    if (pipe2(report, O_CLOEXEC) != 0) {
        return -1;
    }
    AUTO(strings) environment = child_environment(request);
    const pid_t child = fork();
    int failure = errno;
    if (child == 0) {
        const int kept = report[1] > SPAWN_EXTRA_FILE
                             ? report[1]
                             : fcntl(report[1], F_DUPFD_CLOEXEC, SPAWN_EXTRA_FILE + 1);
        become(request, environment.items);
        failure = errno;
        _exit(write(kept, &failure, sizeof failure) < 0);
    }
    (void)close(report[1]);
    const bool started =
        child > 0 && TEMP_FAILURE_RETRY(read(report[0], &failure, sizeof failure)) <= 0;
    if (child > 0 && !started) {
        (void)wait_for(child);
    }
    (void)close(report[0]);
    errno = failure;
    return started ? child : -1;
}

int spawn_run(spawn_request request, text *output) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return -1;
    }
    request.output = output ? ends[1] : request.output;
    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, the exit status is lost */
    const pid_t child = spawn_start(&request);
    const int failure = errno;
    (void)close(ends[1]);
    char block[BUFSIZ];
    for (ssize_t count = 0;
         output && (count = TEMP_FAILURE_RETRY(read(ends[0], block, sizeof block))) > 0;) {
        text_add_bytes(output, block, (size_t)count);
    }
    (void)close(ends[0]);
    errno = failure;
    return child < 0 ? -1 : wait_for(child);
}

/* A process stuck in a driver does not die even of SIGKILL, and must not hold up the run. */
static const double patience_s = 10;

/* Fields of /proc/PID/stat, counted from the one after the process's name. */
typedef enum stat_field { STAT_STATE = 0, STAT_PARENT = 1, STAT_SESSION = 3 } stat_field;

static bool lives_with(const char *pid, stat_field field, pid_t value) {
    AUTO_FREE char *path = string_printf("/proc/%s/stat", pid);
    AUTO_FREE char *content = file_content(path, 1U << 16U);
    const char *name_end = strrchr(content, ')');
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
