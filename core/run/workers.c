#include "run/workers.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/spawn.h"
#include "base/terminal.h"
#include "run/channel.h"
#include "run/interrupt.h"
#include "run/python.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUIET_MS = 50 };

/* For a worker that was told to end: to close its device, or to end an outside program. */
static const double farewell_s = 15;
/* The least that a served program gets for its imports, whatever a trial's time limit. */
static const double startup_s = 20;
/* Between two looks at the workers. More means that this process stood still, as when the job or
 * the machine is suspended, and is not held against a time limit. */
static const double longest_gap_s = 0.25;

typedef struct member {
    size_t host;     /* itself, unless it is a guest */
    pid_t pid;       /* of a host that has not been reaped, else 0 */
    int wait_status; /* of one that has */
    bool is_linked;
    channel link;
    bool deaf;                /* busy in the engine, where it would not notice a hang-up */
    double limit_s, deadline; /* 0: none */
} member;

struct worker_set {
    member *members;
    size_t count;
    struct pollfd *watches; /* one for each member, then the signals' */
    sigset_t usual_mask;
    int signals; /* a signalfd, or -1 */
    int caught;
    double caught_at;
    double polled_at;
    bool lingering;
    strings told; /* the workers' notes that the user has heard */
};

worker_set *workers_new(size_t count) {
    worker_set *self = memory_new(1, sizeof *self);
    self->signals = -1;
    workers_grow(self, count);
    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, the cause of a death is lost */
    (void)sigprocmask(SIG_BLOCK, NULL, &self->usual_mask);
    return self;
}

void workers_grow(worker_set *self, size_t count) {
    if (count > self->count) {
        self->members = memory_resize(self->members, count, sizeof(member));
        self->watches = memory_resize(self->watches, count + 1, sizeof(struct pollfd));
    }
    for (; self->count < count; self->count++) {
        self->members[self->count] = (member){.host = self->count};
    }
}

void workers_catch_signals(worker_set *self) {
    sigset_t caught;
    sigemptyset(&caught);
    sigaddset(&caught, SIGINT);
    sigaddset(&caught, SIGTERM);
    struct sigaction hangup;
    bool under_nohup = sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN;
    if (!under_nohup) {
        sigaddset(&caught, SIGHUP);
    }
    self->signals = signalfd(-1, &caught, SFD_CLOEXEC);
    if (self->signals >= 0) {
        (void)sigprocmask(SIG_BLOCK, &caught, NULL);
    }
}

/* 0 if none arrives in time. */
static int take_signal(const worker_set *self, double wait_s) {
    struct signalfd_siginfo info;
    return poll(&(struct pollfd){self->signals, POLLIN}, 1, (int)(wait_s * 1e3)) > 0 &&
                   read(self->signals, &info, sizeof info) == sizeof info
               ? (int)info.ssi_signo
               : 0;
}

int workers_signal(worker_set *self, double wait_s) {
    if (!self->caught) {
        self->caught = take_signal(self, wait_s);
        self->caught_at = clock_seconds();
    }
    return self->caught;
}

void workers_linger(worker_set *self) {
    self->lingering = true;
}

static bool is_signalled(worker_set *self) {
    if (!self->lingering || !self->caught) {
        return workers_signal(self, 0) != 0;
    }
    return take_signal(self, 0) == SIGINT && clock_seconds() - self->caught_at > INTERRUPT_ECHO_S;
}

static strings worker_arguments(const worker_options *options) {
    strings words = string_split("ablate worker", " ");
    strings_printf(&words, "--device=%s", options->device);
    if (options->kernels) {
        strings_printf(&words, "--kernels=%s", options->kernels);
    }
    strings_printf(&words, "--threads=%d", (int)options->threads);
    strings_printf(&words, "--run-folder=%s", options->run_folder);
    strings_printf(&words, "--program-folder=%s", options->program_folder);
    return words;
}

ablate_status workers_start(worker_set *self, size_t worker, const worker_options *options,
                            ablate_error *error) {
    workers_stop(self, worker);
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        return ablate_fail(error, ABLATE_FAILED, "cannot start a worker: %s", strerror(errno));
    }
    AUTO(strings) words = worker_arguments(options);
    AUTO(strings) environment = {0};
    /* CUDA's queues to the hardware: trials that shared one of its usual 8 would take turns. */
    if (options->expects_guests && !getenv("CUDA_DEVICE_MAX_CONNECTIONS")) {
        strings_add(&environment, "CUDA_DEVICE_MAX_CONNECTIONS=32");
    }
    const spawn_request request = {words.items,
                                   "/proc/self/exe",
                                   .environment = &environment,
                                   .input = SPAWN_NO_FILE,
                                   .output =
                                       STDERR_FILENO, /* standard output is for tables alone */
                                   .extra = sockets[1],
                                   .group = SPAWN_NEW_SESSION,
                                   .blocked = &self->usual_mask};
    pid_t pid = 0;
    ablate_status status = ABLATE_OK;
    if (options->python && options->python->count) {
        status = python_spawn(&pid, request, options->python, error);
    } else if ((pid = spawn_start(&request)) < 0) {
        status = ablate_fail(error, ABLATE_FAILED, "cannot start a worker: %s", strerror(errno));
    }
    (void)close(sockets[1]);
    if (status != ABLATE_OK) {
        (void)close(sockets[0]);
        return status;
    }
    self->members[worker] = (member){worker, pid, .is_linked = true, .link = {sockets[0]}};
    return ABLATE_OK;
}

ablate_status workers_attach(worker_set *self, size_t guest, size_t host, ablate_error *error) {
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        return ablate_fail(error, ABLATE_FAILED, "cannot start a worker: %s", strerror(errno));
    }
    channel_send_file(&self->members[host].link, json_pack("{s:s}", "do", "host"), sockets[1]);
    (void)close(sockets[1]);
    self->members[guest] = (member){host, .is_linked = true, .link = {sockets[0]}};
    return ABLATE_OK;
}

size_t workers_host(const worker_set *self, size_t worker) {
    return self->members[worker].host;
}

static void excuse_standstill(worker_set *self) {
    const double now = clock_seconds();
    const double lost_s = fmax(0, now - self->polled_at - longest_gap_s);
    for (size_t i = 0; i < self->count; i++) {
        self->members[i].deadline += self->members[i].deadline > 0 ? lost_s : 0;
    }
    self->polled_at = now;
}

void workers_send(worker_set *self, size_t worker, json_t *request, double limit_s) {
    member *addressee = &self->members[worker];
    addressee->deaf = !json_object_get(request, "words");
    addressee->limit_s = limit_s;
    excuse_standstill(self);
    const double first_s = json_object_get(request, "keys") ? fmax(limit_s, startup_s) : limit_s;
    addressee->deadline = limit_s > 0 ? clock_seconds() + first_s : 0;
    channel_send(&addressee->link, request);
}

static member *host_of(const worker_set *self, size_t worker) {
    return &self->members[self->members[worker].host];
}

static void signal_process(const worker_set *self, size_t worker, int number) {
    if (host_of(self, worker)->pid) {
        (void)kill(host_of(self, worker)->pid, number);
    }
}

void workers_interrupt(worker_set *self, size_t worker) {
    signal_process(self, worker, SIGTERM);
}

static void hang_up(member *self) {
    if (self->is_linked) {
        channel_close(&self->link);
    }
    self->is_linked = self->deaf = false;
    self->deadline = 0;
}

/* Closing a device holds up the others on that GPU, so it must be over before they are timed. */
static void see_off(member *guest) {
    if (guest->is_linked && shutdown(guest->link.socket, SHUT_WR) == 0) {
        (void)poll(&(struct pollfd){guest->link.socket, POLLIN}, 1, (int)(farewell_s * 1e3));
    }
    hang_up(guest);
}

static void dismiss(worker_set *self, size_t worker) {
    if (self->members[worker].deaf) {
        signal_process(self, worker, SIGKILL);
    }
    hang_up(&self->members[worker]);
}

/* Returns the wait status. */
static int reap(member *host) {
    if (!host->pid) {
        return host->wait_status;
    }
    if (!process_ends_within(host->pid, farewell_s)) {
        (void)kill(host->pid, SIGKILL);
        process_ends_within(host->pid, farewell_s);
    }
    /* Until the worker is reaped, no other session can have its number. */
    processes_kill_session(host->pid);
    host->wait_status = SIGKILL;
    (void)waitpid(host->pid, &host->wait_status, WNOHANG);
    host->pid = 0;
    return host->wait_status;
}

void workers_stop(worker_set *self, size_t worker) {
    const size_t host = self->members[worker].host;
    if (host != worker && !self->members[worker].deaf) {
        see_off(&self->members[worker]);
        return;
    }
    for (size_t i = 0; i < self->count; i++) {
        if (self->members[i].host == host) {
            dismiss(self, i);
        }
    }
    reap(&self->members[host]);
}

void workers_free(worker_set *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->count; i++) {
        dismiss(self, i);
    }
    for (size_t i = 0; i < self->count; i++) {
        reap(&self->members[i]);
    }
    if (self->signals >= 0) {
        (void)close(self->signals);
    }
    (void)sigprocmask(SIG_SETMASK, &self->usual_mask, NULL);
    strings_free(&self->told);
    free(self->watches);
    free(self->members);
    free(self);
}

static void tell_notes(worker_set *self, const json_t *notes) {
    FOR_EACH_ELEMENT (item, notes) {
        const char *note = json_string_value(item);
        if (!strings_contain(&self->told, note)) {
            strings_add(&self->told, note);
            terminal_say("%s", note);
        }
    }
}

static worker_event hear(worker_set *self, size_t worker) {
    member *speaker = &self->members[worker];
    if (!channel_read(&speaker->link)) {
        hang_up(speaker);
        return (worker_event){EVENT_DEATH, worker, .wait_status = reap(host_of(self, worker))};
    }
    json_t *reply = channel_take(&speaker->link);
    if (json_object_get(reply, "started")) {
        speaker->deadline = speaker->limit_s > 0 ? clock_seconds() + speaker->limit_s : 0;
        json_decref(reply);
        reply = channel_take(&speaker->link);
    }
    if (!reply) {
        return (worker_event){.kind = EVENT_QUIET};
    }
    tell_notes(self, json_object_get(reply, "notes"));
    speaker->deaf = false;
    speaker->deadline = 0;
    return (worker_event){.kind = EVENT_REPLY, .worker = worker, .reply = reply};
}

worker_event workers_wait(worker_set *self) {
    for (size_t i = 0; i < self->count; i++) {
        const member *watched = &self->members[i];
        self->watches[i] = (struct pollfd){watched->is_linked ? watched->link.socket : -1, POLLIN};
    }
    self->watches[self->count] = (struct pollfd){self->signals, POLLIN};
    /* Read before the poll: this process may be suspended after it, while a worker finishes. */
    excuse_standstill(self);
    (void)poll(self->watches, self->count + 1, self->caught && !self->lingering ? 0 : QUIET_MS);
    /* Time limits come first, or workers that reply all the time would hide one that hangs. */
    for (size_t i = 0; i < self->count; i++) {
        double deadline = self->members[i].deadline;
        if (!self->watches[i].revents && deadline > 0 && self->polled_at > deadline) {
            const double limit_s = self->members[i].limit_s;
            dismiss(self, i);
            reap(host_of(self, i));
            return (worker_event){.kind = EVENT_TIMEOUT, .worker = i, .limit_s = limit_s};
        }
    }
    for (size_t i = 0; i < self->count; i++) {
        if (self->watches[i].revents) {
            return hear(self, i);
        }
    }
    return (worker_event){.kind = is_signalled(self) ? EVENT_SIGNAL : EVENT_QUIET};
}

ablate_status event_status(const worker_event *event, const char *if_lost, ablate_error *error) {
    const json_t *status = json_object_get(event->reply, "status");
    if (json_is_integer(status) && json_integer_value(status) == ABLATE_OK) {
        return ABLATE_OK;
    }
    if (event->kind == EVENT_REPLY) {
        const char *message = member_text(event->reply, "error");
        const bool bad_input = json_integer_value(status) == ABLATE_BAD_INPUT;
        return ablate_fail(error, bad_input ? ABLATE_BAD_INPUT : ABLATE_FAILED, "%s",
                           message ? message : "the worker's reply cannot be read");
    }
    AUTO_FREE char *end =
        event->kind == EVENT_DEATH
            ? process_describe_end(event->wait_status)
            : string_printf("no result within %s s", number_print(event->limit_s).string);
    (void)ablate_fail(error, ABLATE_FAILED, "%s%s%s", if_lost, *if_lost ? ": " : "", end);
    return ABLATE_FAILED;
}
