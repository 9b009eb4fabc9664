#include "run/worker.h"

#include "base/clock.h"
#include "base/decode.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/spawn.h"
#include "base/status.h"
#include "base/terminal.h"
#include "loader/registry.h"
#include "run/channel.h"
#include "run/device_slots.h"
#include "run/gpu_sampler.h"
#include "run/interrupt.h"
#include "run/outcome.h"
#include "run/pace.h"
#include "run/program.h"
#include "run/reference_matmul.h"
#include "run/trial_log.h"
#include "store/checkpoints.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct worker {
    const worker_options *options;
    channel runner;
    registry *plugins;
    char *device_name; /* as it was resolved */
    engine *trainer;
    gpu_sampler *watcher;
    program_host programs;
    bool is_guest;
    struct device_data *lent; /* to a guest */
    pthread_t *guests;
    size_t guest_count;
} worker;

/* An outside program can use GPUs for which this build has no back end. With "auto" it is left to
 * choose among them itself. */
static strings list_for_program(const char *name) {
    if (!string_equal(name, "cuda")) {
        return (strings){0};
    }
    strings names = device_slots_listed_gpus();
    AUTO_POINTER(registry) *plugins = NULL;
    ablate_error ignored;
    if (names.count == 0 && registry_open(&plugins, &ignored) == ABLATE_OK) {
        names = device_list(plugins, name);
    }
    return names;
}

/* Frees `names`. Returns the one whose turn it is, which lives in the reply, if there are several.
 */
static const char *report_visible(json_t *reply, strings names, const json_t *turn) {
    json_t *visible = json_of_strings(&names);
    strings_free(&names);
    json_object_set_new(reply, "visible", visible);
    const size_t count = json_array_size(visible);
    const size_t own = (size_t)json_integer_value(turn);
    return count > 1 ? json_string_value(json_array_get(visible, own % count)) : NULL;
}

static void hang_up(int number) {
    (void)number;
    (void)shutdown(WORKER_SOCKET, SHUT_RD);
}

/* An outside program's processes must end even if the runner and its worker are killed together. So
 * a worker for such programs is two processes, of which either clears up after the other. This
 * returns in the child, which does the work. */
static void split_in_two(void) {
    const pid_t child = fork();
    if (child <= 0) {
        (void)signal(SIGUSR1, hang_up);
        (void)prctl(PR_SET_PDEATHSIG, SIGUSR1);
        program_prepare_process();
        return;
    }
    (void)prctl(PR_SET_PDEATHSIG, 0);
    (void)close(WORKER_SOCKET);
    int wait_status = 0;
    (void)waitpid(child, &wait_status, 0);
    processes_kill_descendants();
    if (WIFSIGNALED(wait_status)) {
        (void)raise(WTERMSIG(wait_status));
    }
    _exit(WEXITSTATUS(wait_status));
}

static ablate_status open_device(worker *self, const json_t *request, json_t *reply,
                                 ablate_error *error) {
    const worker_options *options = self->options;
    const json_t *turn = json_object_get(request, "turn");
    const json_t *first = json_object_get(request, "first");
    first = json_is_object(first) ? first : NULL;
    json_object_set_new(reply, "opening_at", json_real(clock_seconds()));
    if (!first && !member_is_true(request, "needs_device")) {
        split_in_two();
        if (turn) {
            (void)report_visible(reply, list_for_program(options->device), turn);
        }
        return ABLATE_OK;
    }
    device_spec spec = {self->is_guest ? self->device_name : options->device, options->kernels,
                        (int32_t)options->threads};
    TRY(self->is_guest ? ABLATE_OK : registry_open(&self->plugins, error));
    if (turn) {
        const char *own = report_visible(reply, device_list(self->plugins, spec.name), turn);
        spec.name = own ? own : spec.name;
    }
    TRY(engine_open_guest(&self->trainer, self->plugins, &spec, first, self->lent, error));
    const device *opened = engine_device(self->trainer);
    const ablate_device_info *info = opened->backend->info(opened->handle);
    json_object_set_new(reply, "backend", json_string(opened->backend_name));
    json_object_set_new(reply, "device", json_string(info->name));
    json_object_set_new(reply, "kernels", json_string(info->kernels));
    json_object_set_new(reply, "uuid", json_string(info->uuid));
    json_object_set_new(reply, "hosts", json_boolean(opened->sharing));
    if (!self->is_guest) {
        self->device_name =
            string_copy(string_equal(spec.name, "auto") ? opened->backend_name : spec.name);
    }
    return ABLATE_OK;
}

static strings stems_of(const worker *self, const json_t *request) {
    strings stems = member_strings(request, "stems");
    for (size_t i = 0; i < stems.count; i++) {
        char *whole = path_join(self->options->run_folder, string_after(stems.items[i], "./"));
        free(stems.items[i]);
        stems.items[i] = whole;
    }

    return stems;
}

static checkpointing ask_for_checkpoints(const char *path, const json_t *wish) {
    const double every_s = json_number_value(json_object_get(wish, "every_s"));
    if (every_s > 0) {
        interrupt_defer(checkpoints_young_s(every_s));
    }
    return (checkpointing){.path = path,
                           .identity = member_text(wish, "identity"),
                           .sources = json_object_get(wish, "sources"),
                           .every_s = every_s > 0 ? every_s : INFINITY,
                           .least_s = checkpoints_least_s(every_s),
                           .must_stop = interrupt_is_pending};
}

static ablate_status train(worker *self, const json_t *request, json_t *reply, int log,
                           ablate_error *error) {
    const json_t *given = json_object_get(request, "configs");
    size_t count = json_array_size(given);
    AUTO_FREE const json_t **configs = (const json_t **)memory_new(count, sizeof(json_t *));
    for (size_t i = 0; i < count; i++) {
        configs[i] = json_array_get(given, i);
    }
    const uint64_t seed = (uint64_t)member_int(request, "seed");
    AUTO(strings) stems = stems_of(self, request);
    const json_t *wish = json_object_get(request, "checkpoint");
    AUTO_FREE char *path =
        wish ? checkpoints_path(self->options->run_folder, member_text(wish, "identity"), seed)
             : NULL;
    checkpointing keeping = ask_for_checkpoints(path, wish);
    const engine_job job = {configs,
                            count,
                            seed,
                            .save = {(unsigned)member_int(request, "save"),
                                     json_number_value(json_object_get(request, "curve_epochs"))},
                            .stems = stems.items,
                            .checkpoint = wish ? &keeping : NULL};
    AUTO_FREE engine_result *results = memory_new(count, sizeof *results);
    const bool alone = member_is_true(request, "alone");
    trial_log_begin(log, alone);
    ablate_status status = engine_train(self->trainer, &job, results, error);
    trial_log_end();
    if (alone) {
        engine_release_memory(self->trainer);
    }
    if (keeping.stopped) {
        interrupt_deliver();
    }
    json_object_update_new(reply, json_pack("{s:f, s:b}", "resumed_s", keeping.resumed_s,
                                            "checkpoint_refused", keeping.refused));
    json_t *outcomes = json_array();
    for (size_t i = 0; i < count && status == ABLATE_OK; i++) {
        json_array_append_new(outcomes, outcome_of_training(&results[i]));
    }
    json_object_set_new(reply, "outcomes", outcomes);
    return status;
}

static void tell_of_start(void) {
    channel_send(&(channel){WORKER_SOCKET}, json_pack("{s:b}", "started", true));
}

static void run_program(worker *self, const json_t *request, json_t *reply, int log) {
    /* If the runner is killed from now on, this process must live to clear up. */
    (void)prctl(PR_SET_PDEATHSIG, self->trainer ? 0 : SIGUSR1);
    const double start = clock_seconds();
    json_object_update_new(reply, program_run(&self->programs, request, log));
    const double startup_s = json_number_value(json_object_get(reply, "startup_s"));
    json_object_set_new(reply, "phases",
                        json_pack("{s:f, s:f}", phase_field(RUN_PHASE_WARM_UP), startup_s,
                                  phase_field(RUN_PHASE_TRAIN),
                                  clock_seconds() - start - startup_s));
}

static ablate_status run_trial(worker *self, const json_t *request, json_t *reply,
                               ablate_error *error) {
    AUTO_FREE char *path = path_join(self->options->run_folder, member_text(request, "log"));
    int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    ablate_status status = ABLATE_OK;
    if (log < 0) {
        json_object_set_new(reply, "log_errno", json_integer(errno));
    } else if (json_object_get(request, "words")) {
        run_program(self, request, reply, log);
    } else {
        program_host_close(&self->programs); /* it may hold the device's memory */
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
        status = train(self, request, reply, log, error);
    }
    if (log >= 0) {
        (void)close(log);
    }
    return status;
}

static ablate_status run_reference(const worker *self, const json_t *request, json_t *reply,
                                   ablate_error *error) {
    reference_matmul load = {0};
    ablate_status status =
        reference_matmul_run(&load, engine_device(self->trainer),
                             json_number_value(json_object_get(request, "seconds")), error);
    json_object_update_new(reply, json_pack("{s:f, s:f, s:b}", "tflop", load.tflop, "seconds",
                                            load.seconds, "exact", load.exact));
    return status;
}

static json_t *describe_room(const device *target) {
    return json_pack("{s:I, s:I}", "free_bytes",
                     (json_int_t)target->sharing->free_bytes(target->handle), "peak_bytes",
                     (json_int_t)target->backend->info(target->handle)->peak_bytes);
}

static json_t *take_notes(engine *trainer) {
    AUTO(strings) notes = engine_take_notes(trainer);
    json_t *lines = json_array();
    for (size_t i = 0; i < notes.count; i++) {
        AUTO_FREE char *safe = terminal_safe(notes.items[i]);
        json_array_append_new(lines, json_string(safe));
    }
    return lines;
}

static json_t *answer(worker *self, const json_t *request) {
    json_t *reply = json_object();
    const char *verb = member_text(request, "do");
    ablate_error error;
    ablate_status status = ABLATE_OK;
    if (!verb) {
        status = ablate_fail(&error, ABLATE_FAILED, "the worker got a request that it cannot read");
    } else if (string_equal(verb, "open")) {
        status = open_device(self, request, reply, &error);
    } else if (string_equal(verb, "prepare")) {
        status = engine_preflight(self->trainer, json_object_get(request, "config"), &error);
    } else if (string_equal(verb, "watch")) {
        self->watcher = gpu_sampler_start(self->options->run_folder, request);
    } else if (string_equal(verb, "watched")) {
        json_object_update_new(reply, gpu_sampler_summarize(self->watcher));
    } else if (string_equal(verb, "pace")) {
        status = pace_measure(self->trainer, request, reply, &error);
    } else if (string_equal(verb, "room")) {
        json_object_update_new(reply, describe_room(engine_device(self->trainer)));
    } else if (string_equal(verb, "nothing")) {
        const device *target = engine_device(self->trainer);
        status = target->backend->wait(target->handle, &error);
    } else if (string_equal(verb, "reference")) {
        status = run_reference(self, request, reply, &error);
    } else {
        status = run_trial(self, request, reply, &error);
    }
    if (self->trainer && !json_object_get(reply, "phases")) {
        const phase_times spent = engine_take_phases(self->trainer);
        json_object_set_new(reply, "phases", phases_to_json(&spent, 0));
    }
    if (self->trainer) {
        json_object_set_new(reply, "notes", take_notes(self->trainer));
    }
    json_object_set_new(reply, "status", json_integer(status));
    if (status != ABLATE_OK) {
        AUTO_FREE char *safe = terminal_safe(error.message);
        json_object_set_new(reply, "error",
                            json_string(utf8_valid(error.message) ? error.message : safe));
    }
    return reply;
}

static bool runner_has_gone(const worker *self) {
    return poll(&(struct pollfd){self->runner.socket, POLLRDHUP}, 1, 0) > 0;
}

/* NULL once the runner has hung up. */
static json_t *next_request(worker *self) {
    json_t *request = channel_take(&self->runner);
    while (!request && channel_read(&self->runner) && !runner_has_gone(self)) {
        request = channel_take(&self->runner);
    }
    return request;
}

static void reply_to(worker *self, const json_t *request) {
    json_auto_t *reply = answer(self, request);
    if (!runner_has_gone(self)) {
        channel_send(&self->runner, json_incref(reply));
    }
    interrupt_deliver();
}

static void *serve_as_guest(void *argument) {
    AUTO_FREE worker *self = argument;
    self->plugins = registry_copy(self->plugins);
    for (json_t *request = NULL; (request = next_request(self)); json_decref(request)) {
        reply_to(self, request);
    }
    engine_close(self->trainer);
    registry_close(self->plugins);
    channel_close(&self->runner);
    return NULL;
}

static void host_a_guest(worker *self) {
    trial_log_by_thread();
    worker *guest = memory_new(1, sizeof *guest);
    *guest = (worker){self->options,    {channel_take_file(&self->runner)},
                      self->plugins,    self->device_name,
                      .is_guest = true, .lent = engine_lend_data(self->trainer)};
    const int failure =
        pthread_create(ARRAY_PUSH(self->guests, self->guest_count), NULL, serve_as_guest, guest);
    if (failure) {
        terminal_say("ablate: cannot start a thread: %s", strerror(failure));
        _exit(EXIT_FAILURE);
    }
}

ablate_status worker_serve(const worker_options *options, ablate_error *error) {
    struct stat facts;
    if (fstat(WORKER_SOCKET, &facts) != 0 || !S_ISSOCK(facts.st_mode)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "workers are started by 'ablate run'");
    }
    (void)fcntl(WORKER_SOCKET, F_SETFD, FD_CLOEXEC);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Under another name it survives `pkill -9 ablate`, and can end an outside program. */
    (void)prctl(PR_SET_NAME, "trial-worker");
    /* A plugin's last words must reach the log before it crashes. */
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    program_prepare_process();

    worker self = {
        options,
        {WORKER_SOCKET},
        .programs = {options->program_folder, options->run_folder, WORKER_SOCKET, tell_of_start}};
    for (json_t *request = NULL; (request = next_request(&self)); json_decref(request)) {
        if (string_equal(member_or_empty(request, "do"), "host")) {
            host_a_guest(&self);
        } else {
            reply_to(&self, request);
            gpu_sampler_until_readable(self.watcher, WORKER_SOCKET);
        }
    }
    for (size_t i = 0; i < self.guest_count; i++) {
        pthread_join(self.guests[i], NULL);
    }
    free(self.guests);
    program_host_close(&self.programs);
    gpu_sampler_free(self.watcher);
    channel_close(&self.runner);
    engine_close(self.trainer);
    free(self.device_name);
    registry_close(self.plugins);
    return ABLATE_OK;
}
