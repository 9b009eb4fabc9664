#include "measure/pass.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "run/gpu_sampler.h"
#include "run/identity.h"
#include "run/outcome.h"
#include "run/program.h"
#include "run/python.h"
#include "run/run_log.h"
#include "run/workers.h"
#include "stats/stats.h"
#include "store/journal.h"
#include "store/run_folder.h"

#include <string.h>

/* For all but trials, which have their own. A driver can hang for ever. */
static const double answer_limit_s = 900;

struct pass {
    pass_request request;
    double started_at;
    ablate_status status;
    ablate_error error;
    bool has_failures;
    strings failures;

    worker_set *worker;
    json_t *opened; /* the worker's first reply to "open" */
    fingerprints *files;
    identities known;
    nvml *library;
    json_t *journal;
    char *path;
    char *log; /* the trials' output, from the run folder */
};

bool pass_goes_on(const pass *self) {
    return self->status == ABLATE_OK;
}

const char *pass_device_name(const pass *self) {
    return member_or_empty(self->opened, "device");
}

nvml_gpu pass_gpu(const pass *self) {
    return nvml_find(self->library, member_text(self->opened, "uuid"));
}

void pass_sleep(pass *self, double seconds) {
    if (pass_goes_on(self) && workers_signal(self->worker, seconds)) {
        self->status = ablate_fail(&self->error, ABLATE_FAILED, "interrupted");
    }
}

/* Frees `request`. */
static worker_event exchange(pass *self, json_t *request, double limit_s) {
    worker_event event = {.kind = EVENT_QUIET};
    workers_send(self->worker, 0, request, limit_s);
    while (event.kind == EVENT_QUIET) {
        event = workers_wait(self->worker);
    }
    pass_sleep(self, 0);
    return event;
}

json_t *pass_ask(pass *self, json_t *request) {
    if (!pass_goes_on(self)) {
        json_decref(request);
        return NULL;
    }
    const double limit_s = answer_limit_s + json_number_value(json_object_get(request, "seconds"));
    const worker_event event = exchange(self, request, limit_s);
    if (pass_goes_on(self)) {
        self->status = event_status(&event, "the worker was lost", &self->error);
    }
    if (pass_goes_on(self)) {
        return event.reply;
    }
    json_decref(event.reply);
    return NULL;
}

/* That of the first setting that the built-in trainer runs, or NULL. */
static json_t *first_config(const pass_request *request) {
    for (size_t i = 0; i < request->setting_count; i++) {
        if (!request->settings[i]->command) {
            return request->settings[i]->config;
        }
    }
    return NULL;
}

static void start_worker(pass *self) {
    const pass_request *request = &self->request;
    AUTO(strings) python = python_objects(request->experiment->settings,
                                          request->experiment->setting_count, request->plugins);
    const worker_options options = {.device = request->place->device,
                                    .kernels = request->kernels,
                                    .run_folder = request->folder,
                                    .program_folder = request->experiment->folder,
                                    .python = &python};
    self->status = workers_start(self->worker, 0, &options, &self->error);
    json_auto_t *reply =
        pass_ask(self, json_pack("{s:s, s:O?, s:b}", "do", "open", "first", first_config(request),
                                 "needs_device", request->needs_device));
    if (!self->opened) {
        self->opened = json_incref(reply);
    } else if (reply && !string_equal(member_or_empty(reply, "device"), pass_device_name(self))) {
        self->status = ablate_fail(&self->error, ABLATE_FAILED,
                                   "%s did not come back after a crash", pass_device_name(self));
    }
}

/* A setting that crashes here is passed over: its first trial will report that. */
static void prepare(pass *self, const plan_setting *setting) {
    const worker_event event =
        exchange(self, json_pack("{s:s, s:O}", "do", "prepare", "config", setting->config),
                 setting->timeout_s);
    ablate_error refusal;
    const ablate_status status =
        pass_goes_on(self) ? event_status(&event, "the worker was lost", &refusal) : ABLATE_OK;
    json_decref(event.reply);
    if (status == ABLATE_BAD_INPUT) {
        self->status =
            ablate_fail(&self->error, status, "setting '%s': %s", setting->name, refusal.message);
    } else if (status != ABLATE_OK) {
        start_worker(self);
    }
}

void pass_note(pass *self, json_t *fields) {
    json_auto_t *taken = fields;
    if (pass_goes_on(self)) {
        self->status = journal_add(self->path, json_incref(taken), &self->error);
        journal_merge(self->journal, taken);
    }
}

static void begin_journal(pass *self) {
    const pass_request *request = &self->request;
    const bool built_in = first_config(request) != NULL;
    identities_finish(&self->known, request->experiment, request->plugins, self->files,
                      built_in ? member_or_empty(self->opened, "backend") : NULL, request->kernels);
    AUTO_FREE char *writer = run_folder_new_writer();
    self->path = journal_path(request->folder, writer, ".jsonl");
    self->log = journal_path(".", writer, ".log");

    AUTO(strings) uuids = string_split(member_or_empty(self->opened, "uuid"), "");
    self->library = nvml_open();
    self->journal = json_object();
    json_t *heading =
        run_log_heading(request->kind, request->experiment, self->known.sources, self->started_at);
    json_array_append_new(json_object_get(heading, "devices"),
                          device_slot_describe(request->place, self->opened));
    json_object_update_new(heading, gpu_sampler_describe_machine(self->library, &uuids));
    pass_note(self, heading);
}

pass *pass_open(const pass_request *request) {
    pass *self = memory_new(1, sizeof *self);
    *self = (pass){.request = *request,
                   .started_at = clock_seconds(),
                   .worker = workers_new(1),
                   .files = fingerprints_new()};
    workers_catch_signals(self->worker);
    self->status = identities_begin(&self->known, request->experiment, request->plugins,
                                    self->files, &self->error);
    if (pass_goes_on(self)) {
        start_worker(self);
    }
    for (size_t i = 0; i < request->setting_count && pass_goes_on(self); i++) {
        if (!request->settings[i]->command) {
            prepare(self, request->settings[i]);
        }
    }
    if (pass_goes_on(self)) {
        begin_journal(self);
    }
    return self;
}

ablate_status pass_close(pass *self, pass_result *result, ablate_error *error) {
    *result = (pass_result){self->journal, self->has_failures, workers_signal(self->worker, 0)};
    const ablate_status status = result->signal ? ABLATE_OK : self->status;
    *error = self->error;
    nvml_close(self->library);
    workers_free(self->worker);
    if (self->log) {
        (void)run_folder_keep(self->request.folder, self->log);
    }
    identities_free(&self->known);
    fingerprints_free(self->files);
    json_decref(self->opened);
    strings_free(&self->failures);
    free(self->path);
    free(self->log);
    free(self);
    return status;
}

json_t *pass_describe_setting(const pass *self, const plan_setting *setting) {
    const hash *identity = &self->known.digests[setting - self->request.experiment->settings];
    return json_pack("{s:s, s:s}", "setting", setting->name, "identity", identity->hex);
}

static json_t *request_trial(const pass *self, const plan_setting *setting, size_t number) {
    const plan *experiment = self->request.experiment;
    const seed_list *seeds = setting->seeds.count ? &setting->seeds : &experiment->seeds;
    const uint64_t seed = seeds->items[number % seeds->count];
    /* Not the folder of the run's own trial, whose files must stay. */
    AUTO_FREE char *out = string_printf("%s.out", self->log);
    json_t *request = setting->command
                          ? program_request(experiment, setting, seed,
                                            &self->request.place->environment, out, false)
                          : json_pack("{s:s, s:[O], s:I}", "do", "train", "configs",
                                      setting->config, "seed", (json_int_t)seed);
    json_object_set_new(request, "log", json_string(self->log));
    return request;
}

/* The trial's outcome, for the caller to free. A lost worker is replaced. */
static json_t *run_trial(pass *self, const plan_setting *setting, size_t number) {
    const worker_event event =
        exchange(self, request_trial(self, setting, number), setting->timeout_s);
    json_t *outcome = json_incref(json_array_get(json_object_get(event.reply, "outcomes"), 0));
    const int log_errno = (int)member_int(event.reply, "log_errno");
    ablate_error loss;
    if (log_errno && pass_goes_on(self)) {
        self->status = ablate_fail(&self->error, ABLATE_FAILED, "%s: cannot save the log: %s",
                                   self->request.folder, strerror(log_errno));
    }
    if (pass_goes_on(self) && event_status(&event, "the worker was lost", &loss) != ABLATE_OK) {
        json_decref(outcome);
        outcome = outcome_failed(event.kind == EVENT_TIMEOUT ? TRIAL_TIMEOUT : TRIAL_CRASHED,
                                 loss.message);
        start_worker(self);
    }
    json_decref(event.reply);
    return outcome;
}

static const char *keep_failure(pass *self, const plan_setting *setting, const json_t *outcome) {
    const trial_status status = outcome_status(outcome);
    const char *cause = outcome_cause(outcome);
    self->has_failures = self->has_failures || status != TRIAL_DIVERGED;
    strings_printf(&self->failures, "a trial of %s ended as %s: %s", setting->name,
                   trial_status_name(status), cause ? cause : "no cause was given");
    return self->failures.items[self->failures.count - 1];
}

trial_window pass_train(pass *self, const plan_setting *setting, window_length length) {
    trial_window window = {0};
    AUTO_FREE double *train_s = NULL;
    AUTO_FREE double *wall_s = NULL;
    size_t timed = 0;
    const double end = clock_seconds() + length.seconds;
    while (pass_goes_on(self) && !window.failure &&
           ((int64_t)window.trials < length.trials || clock_seconds() < end)) {
        const double start = clock_seconds();
        json_auto_t *outcome = run_trial(self, setting, window.trials);
        *ARRAY_PUSH(wall_s, window.trials) = clock_seconds() - start;
        const double own_s = member_number(json_object_get(outcome, "metrics"), "train_s");
        if (own_s > 0) {
            *ARRAY_PUSH(train_s, timed) = own_s;
        }
        if (pass_goes_on(self) && outcome_status(outcome) != TRIAL_OK) {
            window.failure = keep_failure(self, setting, outcome);
        }
    }
    window.metric = timed == window.trials ? "train_s" : "wall_s";
    window.median_s = stats_median(timed == window.trials ? train_s : wall_s, window.trials);
    return window;
}
