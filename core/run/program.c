#include "run/program.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/spawn.h"
#include "run/channel.h"
#include "run/outcome.h"
#include "run/program_output.h"
#include "store/run_folder.h"
#include "store/saved.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_LINE = 1 << 24, LONGEST_CAUSE = 200, STRAGGLER_POLL_MS = 20 };

/* Stands for the trial's folder in a request's words, since JSON cannot hold every path. */
#define OUT_MARK "\x01"

/* Between SIGTERM and SIGKILL: enough for a launcher to pass the signal on. */
static const double grace_s = 0.5;
/* How long output may go on after the program has ended, or a served one after its input has. */
static const double straggler_s = 1;

typedef enum watched { WATCH_OUT, WATCH_ERR, WATCH_CHILD, WATCH_LIFELINE, WATCH_COUNT } watched;

struct running_program {
    json_t *words;
    pid_t pid;
    struct pollfd watches[WATCH_COUNT];
    channel input; /* of a served program; else its socket is -1 */
    bool ready;    /* a served program waits for a trial */
    text lines[2]; /* the unfinished line of each output */

    /* Of the trial under way: */
    program_output output;
    char *complaint; /* the last line on standard error */
    int log, log_errno;
};

json_t *program_request(const plan *experiment, const plan_setting *setting, uint64_t seed,
                        const strings *environment, const char *stem, bool wants_curve) {
    AUTO(strings) words = plan_command_words(setting, seed, OUT_MARK);
    json_t *keys = json_copy(setting->command->served_keys);
    json_object_set_new(keys, "seed", json_integer((json_int_t)seed));
    return json_pack("{s:s, s:o, s:o, s:s?, s:s, s:b, s:o*}", "do", "run", "words",
                     json_of_strings(&words), "environment", json_of_strings(environment),
                     "headline", plan_objective_of(experiment, setting)->metric, "stem", stem,
                     "curve", wants_curve, "keys", keys);
}

static strings words_of(const json_t *request, const char *out) {
    strings words = member_strings(request, "words");
    for (size_t i = 0; i < words.count; i++) {
        text word = {0};
        for (const char *at = words.items[i]; *at; at++) {
            text_add_bytes(&word, *at == *OUT_MARK ? out : at, *at == *OUT_MARK ? strlen(out) : 1);
        }
        free(words.items[i]);
        words.items[i] = text_take(&word);
    }
    return words;
}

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

static void close_if_open(int *file) {
    if (*file >= 0) {
        (void)close(*file);
    }
    *file = -1;
}

/* On failure the pid is -1, and `errno` says why. */
static running_program *start(const program_host *host, const json_t *request, const strings *words,
                              const char *folder) {
    const bool served = json_object_get(request, "keys") != NULL;
    AUTO(strings) environment = member_strings(request, "environment");

    strings_adopt(&environment,
                  served ? string_copy("ABLATE_SERVE=1") : string_printf("ABLATE_OUT=%s", folder));
    if (!getenv("PYTHONUNBUFFERED")) {
        /* Python would hold its output back, and lose it when killed at the time limit. */
        strings_add(&environment, "PYTHONUNBUFFERED=1");
    }
    int in[2] = {-1, -1};
    int out[2] = {-1, -1};
    int err[2] = {-1, -1};
    const sigset_t signals = child_signal();
    const int child = signalfd(-1, &signals, SFD_CLOEXEC);
    const bool ready = child >= 0 && pipe2(out, O_CLOEXEC) == 0 && pipe2(err, O_CLOEXEC) == 0 &&
                       (!served || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in) == 0);
    /* A script's `kill 0` must not reach the worker. */
    const spawn_request process = {words->items,
                                   .folder = host->folder,
                                   .environment = &environment,
                                   .input = served ? in[1] : 0,
                                   .output = out[1],
                                   .errors = err[1],
                                   .group =
                                       host->lifeline >= 0 ? SPAWN_NEW_GROUP : SPAWN_SAME_GROUP,
                                   .dies_with_parent = true};
    const pid_t pid = ready ? spawn_start(&process) : -1;
    const int failure = errno;
    close_if_open(&in[1]);
    close_if_open(&out[1]);
    close_if_open(&err[1]);
    running_program *self = memory_new(1, sizeof *self);
    *self = (running_program){
        json_of_strings(words),
        pid,
        {{out[0], POLLIN}, {err[0], POLLIN}, {child, POLLIN}, {host->lifeline, POLLRDHUP}},
        {in[0]}};
    errno = failure;
    return self;
}

/* Forgets what was said so far. `log` may be -1. */
static void listen_anew(running_program *self, const json_t *request, int log) {
    program_output_free(&self->output);
    self->output =
        (program_output){member_text(request, "headline"), member_is_true(request, "curve")};
    free(self->complaint);
    self->complaint = NULL;
    self->log = log;
}

static void finish_line(running_program *self, watched output) {
    text *line = &self->lines[output];
    if (line->length == 0) {
        return;
    }
    if (output == WATCH_OUT && !self->ready) {
        self->ready = self->input.socket >= 0 && string_ends_with(line->data, PROGRAM_READY);
        line->data[line->length - (self->ready ? strlen(PROGRAM_READY) : 0)] = '\0';
        program_output_add(&self->output, line->data);
    }
    if (output == WATCH_ERR && *string_trim(line->data)) {
        program_output_add_error(&self->output, line->data);
        free(self->complaint);
        self->complaint = string_printf("%.*s", LONGEST_CAUSE, line->data);
    }
    text_clear(line);
}

/* Copies a block of output to the log and splits it into lines. False when there was none. */
static bool relay(running_program *self, watched output) {
    char block[1U << 16U];
    ssize_t count = read(self->watches[output].fd, block, sizeof block);
    if (count <= 0) {
        close_if_open(&self->watches[output].fd);
        return false;
    }
    for (ssize_t written = 0; written < count && self->log >= 0 && !self->log_errno;) {
        ssize_t part = write(self->log, block + written, (size_t)(count - written));
        self->log_errno = part < 0 ? errno : 0;
        written += part;
    }
    for (ssize_t i = 0; i < count; i++) {
        /* Progress bars end their lines with a carriage return alone. */
        if (block[i] == '\n' || block[i] == '\r') {
            finish_line(self, output);
        } else if (block[i] && self->lines[output].length < LONGEST_LINE) {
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

/* What has arrived, up to a pipe's fill: a thread of a served program may print without end. */
static void relay_waiting(running_program *self) {
    if (poll(self->watches, WATCH_ERR + 1, 0) > 0) {
        relay_ready(self);
    }
}

/* Until the program ends, or is ready for a trial, or the lifeline hangs up. */
static void follow(running_program *self) {
    while (!self->ready && (poll(self->watches, WATCH_COUNT, -1) >= 0 || errno == EINTR)) {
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
    struct pollfd *outputs = self->watches;
    while (outputs[WATCH_OUT].fd >= 0 && clock_seconds() < deadline) {
        (void)poll(outputs, WATCH_ERR + 1, STRAGGLER_POLL_MS);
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
    if (self->watches[WATCH_LIFELINE].fd >= 0) {
        processes_kill_descendants();
    }
    for (watched output = WATCH_OUT; output <= WATCH_ERR; output++) {
        while (poll(&self->watches[output], 1, 0) > 0 && relay(self, output)) {
        }
        finish_line(self, output);
    }
    self->pid = -1;
    return wait_status;
}

void program_host_close(program_host *host) {
    running_program *self = host->server;
    if (!self) {
        return;
    }
    channel_close(&self->input);
    listen_anew(self, NULL, -1);
    if (self->pid > 0) {
        await_end_of_output(self);
        (void)finish(self);
    }
    for (watched which = WATCH_OUT; which <= WATCH_CHILD; which++) {
        close_if_open(&self->watches[which].fd);
    }
    text_free(&self->lines[WATCH_OUT]);
    text_free(&self->lines[WATCH_ERR]);
    listen_anew(self, NULL, -1);
    json_decref(self->words);
    free(self);
    host->server = NULL;
}

/* `silence` is the cause if the program went without a fault, and without a result. */
static json_t *describe_crash(const running_program *self, int wait_status, const char *silence) {
    AUTO_FREE char *end = wait_status ? process_describe_end(wait_status) : string_copy(silence);
    AUTO_FREE char *cause = self->complaint ? string_printf("%s: %s", end, self->complaint) : NULL;
    return outcome_failed(TRIAL_CRASHED, cause ? cause : end);
}

/* Takes the trial's outcome, and returns it or a crash. */
static json_t *save_curve(json_t *outcome, const running_program *self, const char *stem) {
    json_auto_t *curve = program_output_curve(&self->output);
    ablate_error error;
    if (saved_write_curve(stem, curve, &error) != ABLATE_OK) {
        json_decref(outcome);
        outcome = outcome_failed(TRIAL_CRASHED, error.message);
    }
    return outcome;
}

/* Sees the trial through in a program that has been started, and fills in the reply. */
static json_t *run_trial(json_t *reply, const program_host *host, const json_t *request,
                         const char *out, int log) {
    running_program *self = host->server;
    json_t *keys = json_object_get(request, "keys");
    const char *silence = "printed no line that is a JSON object";
    const double start = clock_seconds();
    listen_anew(self, request, log);
    relay_waiting(self);
    follow(self);
    if (self->ready) {
        json_object_set_new(reply, "startup_s", json_real(clock_seconds() - start));
        listen_anew(self, request, log);
        self->ready = false;
        if (host->on_start) {
            host->on_start();
        }
        json_object_update_missing_new(keys, json_pack("{s:s}", "out", out));
        channel_send(&self->input, json_pack("{s:O, s:s}", "keys", keys, "out", out));
        follow(self);
        relay_waiting(self);
        silence = self->ready ? silence : "ended in the middle of a trial";
    } else if (keys) {
        silence = "ended without asking for a trial; with serve = true it must call ablate.serve";
    }
    const bool answered = self->ready || !keys;
    const int wait_status = self->ready ? 0 : finish(self);
    json_object_update_new(reply,
                           json_pack("{s:b, s:i}", "stopped", process_was_stopped(wait_status),
                                     "log_errno", self->log_errno));
    json_t *outcome = wait_status == 0 && answered ? program_output_outcome(&self->output) : NULL;
    if (outcome && self->output.wants_curve && outcome_status(outcome) != TRIAL_CRASHED) {
        return save_curve(outcome, self, out);
    }
    return outcome ? outcome : describe_crash(self, wait_status, silence);
}

json_t *program_run(program_host *host, const json_t *request, int log) {
    AUTO_FREE char *stem = path_join(host->out_folder, member_text(request, "stem"));
    AUTO_FREE char *out = path_absolute(stem);
    AUTO(strings) words = words_of(request, out);
    json_auto_t *wanted = json_of_strings(&words);
    if (host->server &&
        (!json_object_get(request, "keys") || !json_equal(host->server->words, wanted) ||
         process_ends_within(host->server->pid, 0))) {
        program_host_close(host);
    }
    /* In the foreground it lies in the working folder, which need not be writable. */
    const bool has_folder = folder_create(out) || host->lifeline < 0;
    if (has_folder && !host->server) {
        host->server = start(host, request, &words, out);
    }
    json_t *reply = json_object();
    json_t *outcome = NULL;
    if (has_folder && host->server->pid > 0) {
        outcome = run_trial(reply, host, request, out, log);
    } else {
        const int failure = errno;
        AUTO_FREE char *cause = string_printf(
            "cannot %s %s: %s", has_folder ? "run" : "create",
            has_folder ? json_string_value(json_array_get(wanted, 0)) : out, strerror(failure));
        outcome = outcome_failed(TRIAL_CRASHED, cause);
        json_object_set_new(reply, "log_errno", json_integer(has_folder ? 0 : failure));
    }
    if (host->server && (host->server->pid < 0 || outcome_status(outcome) == TRIAL_CRASHED)) {
        program_host_close(host);
    }
    (void)run_folder_keep("", out);
    json_object_set_new(reply, "outcomes", json_pack("[o]", outcome));
    return reply;
}

ablate_status program_locate(char **found, const char *name, const plan *experiment,
                             ablate_error *error) {
    const char *search = getenv("PATH") ? getenv("PATH") : "/bin:/usr/bin";
    AUTO(strings) places = string_split(strchr(name, '/') ? "." : search, ":");
    *found = NULL;
    for (size_t i = 0; i < places.count; i++) {
        AUTO_FREE char *folder = path_join(experiment->folder, places.items[i]);
        AUTO_FREE char *path = path_join(folder, name);
        if (file_is_regular(path) && access(path, X_OK) == 0) {
            *found = string_copy(path);
            return ABLATE_OK;
        }
    }
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s: command.run: '%s' is not an executable file %s", experiment->path, name,
                       strchr(name, '/') ? "(paths start at this file's folder)"
                                         : "in PATH (write ./NAME for one beside this file)");
}
