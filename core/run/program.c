#include "run/program.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/spawn.h"
#include "run/outcome.h"
#include "run/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_LINE = 1 << 24, LONGEST_CAUSE = 200, STRAGGLER_POLL_MS = 20 };

/* Between SIGTERM and SIGKILL: enough for a launcher to pass the signal on. */
static const double grace_s = 0.5;
/* How long output may go on after the program has ended. */
static const double straggler_s = 1;

typedef enum watched { WATCH_OUT, WATCH_ERR, WATCH_CHILD, WATCH_LIFELINE, WATCH_COUNT } watched;

typedef struct running_program {
    const program_request *request;
    pid_t pid;
    struct pollfd watches[WATCH_COUNT];
    text lines[2];   /* the unfinished line of each output */
    json_t *report;  /* the last JSON object on standard output */
    char *complaint; /* the last line on standard error */
    int log_errno;
} running_program;

static sigset_t child_signal(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    return signals;
}

void program_prepare_process(void) {
    sigset_t signals = child_signal();
    (void)signal(SIGCHLD, SIG_DFL);
    (void)sigprocmask(SIG_BLOCK, &signals, NULL);
    (void)prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static pid_t start_process(const program_request *request, int out, int err) {
    /* Python would hold its output back, and lose it when killed at the time limit. */
    (void)setenv("PYTHONUNBUFFERED", "1", 0);
    /* A script's `kill 0` must not reach the worker. */
    const spawn_group group = request->lifeline >= 0 ? SPAWN_NEW_GROUP : SPAWN_SAME_GROUP;
    return spawn_start(&(spawn_request){request->words->items, .folder = request->folder,
                                        .environment = request->environment, .output = out,
                                        .errors = err, .group = group, .dies_with_parent = true});
}

/* Returns 0, or the errno of what failed. */
static int start(running_program *self) {
    int out[2] = {-1, -1};
    int err[2] = {-1, -1};
    sigset_t signals = child_signal();
    int child = signalfd(-1, &signals, SFD_CLOEXEC);
    bool ready = child >= 0 && pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0;
    self->pid = ready ? start_process(self->request, out[1], err[1]) : -1;
    int failure = self->pid < 0 ? errno : 0;
    if (out[1] >= 0) {
        (void)close(out[1]);
    }
    if (err[1] >= 0) {
        (void)close(err[1]);
    }
    self->watches[WATCH_OUT] = (struct pollfd){out[0], POLLIN};
    self->watches[WATCH_ERR] = (struct pollfd){err[0], POLLIN};
    self->watches[WATCH_CHILD] = (struct pollfd){child, POLLIN};
    self->watches[WATCH_LIFELINE] = (struct pollfd){self->request->lifeline, POLLRDHUP};
    return failure;
}

static void finish_line(running_program *self, watched output) {
    text *line = &self->lines[output];
    if (line->length == 0) {
        return;
    }
    json_t *report = output == WATCH_OUT ? outcome_parse_report(line->data) : NULL;
    if (report) {
        json_decref(self->report);
        self->report = report;
    }
    if (output == WATCH_ERR && *string_trim(line->data)) {
        free(self->complaint);
        self->complaint = string_printf("%.*s", LONGEST_CAUSE, line->data);
    }
    text_clear(line);
}

static void stop_watching(running_program *self, watched which) {
    if (self->watches[which].fd >= 0) {
        (void)close(self->watches[which].fd);
    }
    self->watches[which].fd = -1;
}

/* Copies a block of output to the log and splits it into lines. False when there was none. */
static bool relay(running_program *self, watched output) {
    char block[1U << 16U];
    ssize_t count = read(self->watches[output].fd, block, sizeof block);
    if (count <= 0) {
        stop_watching(self, output);
        return false;
    }
    for (ssize_t written = 0; written < count && !self->log_errno;) {
        ssize_t part = write(self->request->log, block + written, (size_t)(count - written));
        self->log_errno = part < 0 ? errno : 0;
        written += part;
    }
    for (ssize_t i = 0; i < count; i++) {
        /* Progress bars end their lines with a carriage return alone. */
        if (block[i] == '\n' || block[i] == '\r') {
            finish_line(self, output);
        } else if (self->lines[output].length < LONGEST_LINE) {
            text_add_char(&self->lines[output], block[i]);
        }
    }
    return true;
}

static void relay_ready(running_program *self) {
    for (watched output = WATCH_OUT; output <= WATCH_ERR; output++) {
        if (self->watches[output].revents) {
            relay(self, output);
        }
    }
}

/* Until the program ends or the lifeline hangs up. */
static void follow(running_program *self) {
    while (poll(self->watches, WATCH_COUNT, -1) >= 0 || errno == EINTR) {
        relay_ready(self);
        struct signalfd_siginfo ignored;
        if (self->watches[WATCH_CHILD].revents &&
            read(self->watches[WATCH_CHILD].fd, &ignored, sizeof ignored) > 0 &&
            process_ends_within(self->pid, 0)) {
            return;
        }
        if (self->watches[WATCH_LIFELINE].revents) {
            (void)kill(-self->pid, SIGTERM);
            process_ends_within(self->pid, grace_s);
            return;
        }
    }
}

/* The last lines may still be on their way through a helper such as `tee`. */
static void await_end_of_output(running_program *self) {
    double deadline = clock_seconds() + straggler_s;
    while (self->watches[WATCH_OUT].fd >= 0 && clock_seconds() < deadline) {
        (void)poll(self->watches, WATCH_ERR + 1, STRAGGLER_POLL_MS);
        relay_ready(self);
    }
}

/* Returns the program's wait status. */
static int finish(running_program *self) {
    int wait_status = 0;
    (void)kill(self->pid, SIGKILL);
    (void)waitpid(self->pid, &wait_status, 0);
    if (wait_status == 0) {
        await_end_of_output(self);
    }
    if (self->request->lifeline >= 0) {
        processes_kill_descendants();
    }
    for (watched output = WATCH_OUT; output <= WATCH_ERR; output++) {
        while (poll(&self->watches[output], 1, 0) > 0 && relay(self, output)) {
        }
        finish_line(self, output);
    }
    return wait_status;
}

static json_t *judge(const running_program *self, int wait_status) {
    if (wait_status == 0 && self->report) {
        return outcome_of_report(self->report, self->request->headline);
    }
    char *end = wait_status ? process_describe_end(wait_status)
                            : string_copy("printed no line that is a JSON object");
    char *cause = self->complaint ? string_printf("%s: %s", end, self->complaint) : NULL;
    json_t *outcome = outcome_failed(TRIAL_CRASHED, cause ? cause : end);
    free(cause);
    free(end);
    return outcome;
}

program_result program_run(const program_request *request) {
    running_program self = {.request = request};
    program_result result = {0};
    int failure = start(&self);
    if (failure) {
        char *cause =
            string_printf("cannot run %s: %s", request->words->items[0], strerror(failure));
        result.outcome = outcome_failed(TRIAL_CRASHED, cause);
        free(cause);
    } else {
        follow(&self);
        int wait_status = finish(&self);
        result = (program_result){.outcome = judge(&self, wait_status),
                                  .stopped = process_was_stopped(wait_status),
                                  .log_errno = self.log_errno};
    }
    for (watched which = WATCH_OUT; which <= WATCH_CHILD; which++) {
        stop_watching(&self, which);
    }
    text_free(&self.lines[WATCH_OUT]);
    text_free(&self.lines[WATCH_ERR]);
    json_decref(self.report);
    free(self.complaint);
    return result;
}

ablate_status program_locate(char **found, const char *name, const plan *experiment,
                             ablate_error *error) {
    const char *search = getenv("PATH");
    if (!search) {
        search = "/bin:/usr/bin";
    }
    strings places = string_split(strchr(name, '/') ? "." : search, ":");
    *found = NULL;
    for (size_t i = 0; i < places.count && !*found; i++) {
        char *folder = path_join(experiment->folder, places.items[i]);
        char *path = path_join(folder, name);
        if (file_is_regular(path) && access(path, X_OK) == 0) {
            *found = string_copy(path);
        }
        free(path);
        free(folder);
    }
    strings_free(&places);
    if (*found) {
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s: command.run: '%s' is not an executable file %s", experiment->path, name,
                       strchr(name, '/') ? "(paths start at this file's folder)"
                                         : "in PATH (write ./NAME for one beside this file)");
}

static json_t *array_of(const strings *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        json_array_append_new(array, json_string(list->items[i]));
    }
    return array;
}

json_t *request_program(const plan *experiment, const plan_command *command, uint64_t seed,
                        const strings *environment) {
    strings words = plan_command_words(command, seed);
    json_t *request =
        json_pack("{s:s, s:o, s:o, s:s?}", "do", "run", "words", array_of(&words), "environment",
                  array_of(environment), "headline", experiment->objective.metric);
    strings_free(&words);
    return request;
}
