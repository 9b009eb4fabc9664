#include "run/scheduler.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "run/identity.h"
#include "run/outcome.h"
#include "run/processes.h"
#include "run/program.h"
#include "run/python.h"
#include "run/workers.h"
#include "store/checkpoint_file.h"
#include "store/checkpoints.h"
#include "store/run_folder.h"

#include <string.h>

/* Opening a device and reading the data take seconds; a driver can hang for ever. */
static const double open_limit_s = 900;
/* Slurm signals all of a job's processes, in any order. A trial that dies of that has not crashed,
 * so the runner gives its own signal this long to arrive. */
static const double signal_lag_s = 0.5;
/* At an interruption: for the step under way to end; once a checkpoint is begun, for the disk. */
static const double step_limit_s = 20;
static const double writing_limit_s = 600;
static const double silence_s = 0.5;

typedef enum worker_phase {
    WORKER_OPENING,
    WORKER_IDLE,
    WORKER_PREPARING,
    WORKER_WORKING,
    WORKER_LOST, /* its device did not open, or did not come back after a crash */
} worker_phase;

/* A slot, and whichever worker fills it at present. */
typedef struct worker_state {
    worker_phase state;
    json_t *opened;  /* the first reply to "open" */
    size_t prepared; /* settings that the preflight has come to */
    job current;
    char *log;
    double sent_at;
    /* The failure of `current`, while a new worker finds out whether the device was at fault. */
    json_t *suspect;
    double suspect_wall_s;
    char *absence; /* why its device never opened */
} worker_state;

struct scheduler {
    scheduler_context context;
    scheduler_work work;
    worker_set *workers;
    worker_state *states; /* room for DEVICE_SLOTS_MOST */
    bool spread;          /* the devices were found, not named */
    size_t trials_run;
    bool refused_checkpoint;
};

/* Keeping workers alive */

static size_t worker_count(const scheduler *self) {
    return self->context.slots->count;
}

static size_t count_in(const scheduler *self, worker_phase state) {
    size_t count = 0;
    for (size_t i = 0; i < worker_count(self); i++) {
        count += self->states[i].state == state;
    }
    return count;
}

/* The first setting from `index` on that the built-in trainer runs, else the setting count. */
static size_t next_built_in(const plan *experiment, size_t index) {
    while (index < experiment->setting_count && experiment->settings[index].command) {
        index++;
    }
    return index;
}

const char *scheduler_device_fact(const scheduler *self, const char *name) {
    const json_t *opened = NULL;
    for (size_t i = 0; i < worker_count(self) && !opened; i++) {
        opened = self->states[i].opened;
    }
    return json_string_value(json_object_get(opened, name));
}

strings scheduler_device_types(const scheduler *self) {
    strings seen = {0};
    strings types = {0};
    for (size_t i = 0; i < worker_count(self); i++) {
        const device_slot *own = &self->context.slots->items[i];
        if (self->states[i].opened && !strings_contain(&seen, own->device)) {
            json_t *described = device_slot_describe(own, self->states[i].opened);
            strings_add(&types, member_or_empty(described, "name"));
            strings_add(&seen, own->device);
            json_decref(described);
        }
    }
    strings_free(&seen);
    return types;
}

/* Replaces the slot's worker. */
static ablate_status restart(scheduler *self, size_t index, ablate_error *error) {
    const plan *experiment = self->context.experiment;
    const device_slot *own = &self->context.slots->items[index];
    /* Were "auto" asked again after a GPU's loss, the CPU would carry on in its name. */
    const char *backend = scheduler_device_fact(self, "backend");
    strings python =
        python_objects(experiment->settings, experiment->setting_count, self->context.plugins);
    worker_options options = {.device = backend && string_equal(own->device, "auto") ? backend
                                                                                     : own->device,
                              .kernels = self->context.kernels,
                              .threads = own->threads,
                              .run_folder = self->context.run_folder,
                              .program_folder = experiment->folder,
                              .python = &python};
    ablate_status status = workers_start(self->workers, index, &options, error);
    strings_free(&python);
    if (status != ABLATE_OK) {
        return status;
    }
    size_t first = next_built_in(experiment, 0);
    json_t *config = first < experiment->setting_count ? experiment->settings[first].config : NULL;
    json_t *turn = self->context.slots->open_ended ? json_integer((json_int_t)index) : NULL;
    workers_send(self->workers, index,
                 json_pack("{s:s, s:O?, s:o*}", "do", "open", "first", config, "turn", turn),
                 open_limit_s);
    self->states[index].state = WORKER_OPENING;
    return ABLATE_OK;
}

ablate_status scheduler_start(scheduler **started, const scheduler_context *context,
                              ablate_error *error) {
    scheduler *self = *started = memory_new(1, sizeof *self);
    *self = (scheduler){.context = *context,
                        .workers = workers_new(context->slots->count),
                        .states = memory_new(DEVICE_SLOTS_MOST, sizeof(worker_state))};
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < worker_count(self) && status == ABLATE_OK; i++) {
        status = restart(self, i, error);
    }
    return status;
}

void scheduler_free(scheduler *self) {
    if (!self) {
        return;
    }
    workers_free(self->workers);
    for (size_t i = 0; i < worker_count(self); i++) {
        json_decref(self->states[i].opened);
        free(self->states[i].current.trials);
        free(self->states[i].log);
        json_decref(self->states[i].suspect);
        free(self->states[i].absence);
    }
    free(self->states);
    free(self);
}

int scheduler_signal(scheduler *self) {
    return self ? workers_signal(self->workers, 0) : 0;
}

size_t scheduler_trials_run(const scheduler *self) {
    return self ? self->trials_run : 0;
}

static ablate_status check_sources(const scheduler *self, source_use use, ablate_error *error) {
    const char *path = fingerprints_find_changed(self->context.files, use);
    if (!path) {
        return ABLATE_OK;
    }
    bool has_command = self->context.experiment->settings[0].command != NULL;
    return ablate_fail(error, ABLATE_FAILED,
                       "%s changed during the run, which stops here so that old and new results "
                       "do not mix%s",
                       path,
                       has_command ? "\nif the command itself writes this file, or does not read "
                                     "it, add !NAME to command.depends"
                                   : "");
}

/* The workers that are there have chosen their devices as `device_slots_spread` will. */
static ablate_status spread_out(scheduler *self, const json_t *visible, ablate_error *error) {
    device_slot_list *slots = self->context.slots;
    slots->open_ended = false;
    if (json_array_size(visible) < 2) {
        return ABLATE_OK;
    }
    strings names = {0};
    for (size_t i = 0; i < json_array_size(visible); i++) {
        strings_add(&names, json_string_value(json_array_get(visible, i)));
    }
    const size_t before = worker_count(self);
    ablate_status status = device_slots_spread(slots, &names, error);
    strings_free(&names);
    self->spread = true;
    if (status == ABLATE_OK) {
        workers_grow(self->workers, worker_count(self));
    }
    for (size_t i = before; i < worker_count(self) && status == ABLATE_OK; i++) {
        status = restart(self, i, error);
    }
    return status;
}

static void tell_absence(const scheduler *self, size_t index, const char *cause) {
    progress_say(self->context.display, "Going on without %s: %s",
                 self->context.slots->items[index].device, cause);
}

static ablate_status on_opening(scheduler *self, const worker_event *event, ablate_error *error) {
    worker_state *opening = &self->states[event->worker];
    const json_t *visible = json_object_get(event->reply, "visible");
    if (visible && self->context.slots->open_ended && spread_out(self, visible, error)) {
        return ABLATE_FAILED;
    }
    if (json_array_size(visible) > 0 && !json_object_get(event->reply, "backend") &&
        self->context.experiment->settings[0].command) {
        /* It may have asked the GPUs' driver, and such a process must not fork. */
        return restart(self, event->worker, error);
    }
    ablate_status status =
        event_status(event, "a worker failed while opening its device and data", error);
    if (status == ABLATE_OK) {
        opening->state = WORKER_IDLE;
        if (!opening->opened) {
            opening->opened = json_incref(event->reply);
        }
        status = check_sources(self, SOURCE_READ_AT_START, error);
        const scheduler_context *context = &self->context;
        return status == ABLATE_OK && self->work.sources && member_text(opening->opened, "backend")
                   ? identities_check_data(self->work.sources, context->experiment,
                                           context->plugins, context->files, error)
                   : status;
    }
    if (!opening->opened && !self->spread) {
        return status;
    }
    /* The device worked before, or nobody asked for it by name: the others may do. */
    opening->state = WORKER_LOST;
    workers_stop(self->workers, event->worker);
    if (count_in(self, WORKER_LOST) == worker_count(self)) {
        return scheduler_device_fact(self, "backend") ? ABLATE_FAILED : status;
    }
    if (opening->opened) {
        tell_absence(self, event->worker, error->message);
    } else {
        /* Told later: if the data is at fault, every device fails alike. */
        opening->absence = string_copy(error->message);
    }
    return ABLATE_OK;
}

/* Waits a moment for an event of a worker that is preparing or working; anything else is dealt with
 * here and reads as EVENT_QUIET. */
static ablate_status next_event(scheduler *self, worker_event *event, ablate_error *error) {
    progress_tick(self->context.display);
    *event = workers_wait(self->workers);
    run_log_hear(self->context.journal, event->worker, event->reply);
    if (event->kind == EVENT_SIGNAL) {
        return ablate_fail(error, ABLATE_FAILED, "interrupted");
    }
    worker_phase state = self->states[event->worker].state;
    if (event->kind == EVENT_QUIET || state == WORKER_PREPARING || state == WORKER_WORKING) {
        return ABLATE_OK;
    }
    ablate_status status = state == WORKER_OPENING ? on_opening(self, event, error)
                                                   : restart(self, event->worker, error);
    json_decref(event->reply);
    *event = (worker_event){.kind = EVENT_QUIET};
    return status;
}

ablate_status scheduler_await_devices(scheduler *self, ablate_error *error) {
    workers_catch_signals(self->workers);
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK && count_in(self, WORKER_OPENING) > 0) {
        worker_event ignored;
        status = next_event(self, &ignored, error);
    }
    const char *first = scheduler_device_fact(self, "backend");
    for (size_t i = 0; i < worker_count(self) && status == ABLATE_OK; i++) {
        const char *own = json_string_value(json_object_get(self->states[i].opened, "backend"));
        if (self->states[i].absence) {
            tell_absence(self, i, self->states[i].absence);
        } else if (first && own && !string_equal(first, own)) {
            status = ablate_fail(error, ABLATE_BAD_INPUT,
                                 "the workers did not all get the same kind of device; name one "
                                 "with --device, or lower --jobs");
        }
    }
    return status;
}

static void prepare_next(scheduler *self, size_t index) {
    const plan *experiment = self->context.experiment;
    worker_state *idle = &self->states[index];
    idle->prepared = next_built_in(experiment, idle->prepared);
    if (idle->prepared == experiment->setting_count) {
        return;
    }
    const plan_setting *setting = &experiment->settings[idle->prepared++];
    workers_send(self->workers, index,
                 json_pack("{s:s, s:O}", "do", "prepare", "config", setting->config),
                 setting->timeout_s);
    idle->state = WORKER_PREPARING;
}

static ablate_status on_prepared(scheduler *self, const worker_event *event, ablate_error *error) {
    worker_state *preparing = &self->states[event->worker];
    ablate_error refusal;
    ablate_status status = event_status(event, "", &refusal);
    if (status == ABLATE_BAD_INPUT) {
        return ablate_fail(error, status, "setting '%s': %s",
                           self->context.experiment->settings[preparing->prepared - 1].name,
                           refusal.message);
    }
    preparing->state = WORKER_IDLE;
    return status == ABLATE_OK ? ABLATE_OK : restart(self, event->worker, error);
}

ablate_status scheduler_preflight(scheduler *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK) {
        for (size_t i = 0; i < worker_count(self); i++) {
            if (self->states[i].state == WORKER_IDLE) {
                prepare_next(self, i);
            }
        }
        if (count_in(self, WORKER_PREPARING) + count_in(self, WORKER_OPENING) == 0) {
            break;
        }
        worker_event event;
        status = next_event(self, &event, error);
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            status = on_prepared(self, &event, error);
        }
        json_decref(event.reply);
    }
    return status;
}

/* Running trials */

static const plan_setting *setting_of(const scheduler *self, size_t trial) {
    return &self->context.experiment->settings[queue_trial(self->work.trials, trial)->setting];
}

static const char *identity_of(const scheduler *self, size_t trial) {
    return self->work.identities[queue_trial(self->work.trials, trial)->setting].hex;
}

/* NULL if the worker's last job wrote nothing. */
static const char *kept_log(const scheduler *self, const worker_state *done) {
    return run_folder_keep(self->context.run_folder, done->log) ? done->log : NULL;
}

/* That of a job's trial number `which`, for the caller to free. NULL if it keeps none. */
static char *checkpoint_of(const scheduler *self, const job *shared, size_t which) {
    const size_t trial = shared->trials[which];
    return setting_of(self, trial)->command
               ? NULL
               : checkpoints_path(self->context.run_folder, identity_of(self, trial),
                                  queue_trial(self->work.trials, trial)->seed);
}

/* Trials that share a training keep one checkpoint, under the identity of the first. */
static json_t *request_checkpoints(const scheduler *self, const job *shared) {
    const ordered_trial *first = queue_trial(self->work.trials, shared->trials[0]);
    char *path = checkpoint_of(self, shared, 0);
    if (file_is_regular(path)) {
        progress_say(self->context.display, "%s, seed %llu: found the checkpoint %s",
                     plan_setting_label(setting_of(self, shared->trials[0])),
                     (unsigned long long)first->seed, path);
    }
    free(path);
    return json_pack("{s:s, s:O, s:f}", "identity", self->work.identities[first->setting].hex,
                     "sources", self->work.sources, "every_s", self->work.checkpoint_every_s);
}

static json_t *request_training(const scheduler *self, const job *shared, uint64_t seed) {
    json_t *configs = json_array();
    json_t *stems = json_array();
    for (size_t i = 0; i < shared->count; i++) {
        const size_t index = queue_trial(self->work.trials, shared->trials[i])->setting;
        const plan_setting *setting = &self->context.experiment->settings[index];
        char *stem = saved_stem(".", setting->name, self->work.identities[index].hex, seed);
        json_array_append(configs, setting->config);
        json_array_append_new(stems, json_string(stem));
        free(stem);
    }
    return json_pack("{s:s, s:o, s:I, s:i, s:f, s:o, s:o*}", "do", "train", "configs", configs,
                     "seed", (json_int_t)seed, "save", (int)self->work.save.kinds, "curve_epochs",
                     self->work.save.curve_epochs, "stems", stems, "checkpoint",
                     request_checkpoints(self, shared));
}

static json_t *request_program(const scheduler *self, size_t index, const ordered_trial *trial) {
    const plan_setting *setting = &self->context.experiment->settings[trial->setting];
    char *stem =
        saved_stem("", setting->name, self->work.identities[trial->setting].hex, trial->seed);
    json_t *request = program_request(self->context.experiment, setting, trial->seed,
                                      &self->context.slots->items[index].environment, stem,
                                      save_wanted(self->work.save, SAVED_CURVES));
    free(stem);
    return request;
}

/* The tightest: if a shared training overruns it, each setting is tried alone under its own. */
static double time_limit(const scheduler *self, const job *shared) {
    double limit_s = 0;
    for (size_t i = 0; i < shared->count; i++) {
        double own = setting_of(self, shared->trials[i])->timeout_s;
        if (own > 0 && (limit_s == 0 || own < limit_s)) {
            limit_s = own;
        }
    }
    return limit_s;
}

static void send_job(scheduler *self, size_t index) {
    worker_state *idle = &self->states[index];
    const ordered_trial *first = queue_trial(self->work.trials, idle->current.trials[0]);
    const plan_setting *setting = &self->context.experiment->settings[first->setting];
    json_t *request = setting->command ? request_program(self, index, first)
                                       : request_training(self, &idle->current, first->seed);
    free(idle->log);
    idle->log = trial_writer_name_log(self->work.writer, setting->name,
                                      self->work.identities[first->setting].hex, first->seed);
    json_object_set_new(request, "log", json_string(idle->log));
    idle->state = WORKER_WORKING;
    idle->sent_at = clock_seconds();
    workers_send(self->workers, index, request, time_limit(self, &idle->current));
}

static bool is_busy(const scheduler *self) {
    return count_in(self, WORKER_WORKING) + count_in(self, WORKER_OPENING) > 0;
}

static bool is_overdue(const scheduler *self) {
    return clock_seconds() >= self->work.deadline;
}

static ablate_status feed_idle_workers(scheduler *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->context.slots->count && status == ABLATE_OK; i++) {
        if (self->states[i].state != WORKER_IDLE || scheduler_signal(self) || is_overdue(self)) {
            continue;
        }
        status = queue_take(self->work.trials, &self->states[i].current, self->work.locks, error);
        if (self->states[i].current.count == 0) {
            break;
        }
        send_job(self, i);
    }
    return status;
}

static const trial_metric *headline_of(const char *metric, const trial_record *record) {
    const char *names[] = {metric, "accuracy", "loss"};
    const trial_metric *found = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !found; i++) {
        found = names[i] ? trial_metric_find(record, names[i]) : NULL;
    }
    return found ? found : &record->metrics[0];
}

static void announce(const scheduler *self, const plan_setting *setting, const trial_record *record,
                     const char *log) {
    text line = {0};
    text_printf(&line, "%s, seed %llu: ", plan_setting_label(setting),
                (unsigned long long)record->seed);
    if (record->status == TRIAL_OK) {
        const trial_metric *headline =
            headline_of(plan_objective_of(self->context.experiment, setting)->metric, record);
        text_printf(&line, "%s %.5g in %.2f s", headline->name, headline->value,
                    trial_metric_value(record, QUEUE_WALL_METRIC));
    } else {
        text_printf(&line, "%s: %s", trial_status_name(record->status),
                    record->cause ? record->cause : "no cause was given");
        char *path = log ? path_join(self->context.run_folder, log) : NULL;
        if (path) {
            text_printf(&line, " (log: %s)", path);
        }
        free(path);
    }
    progress *display = self->context.display;
    display->done = display->total - queue_remaining(self->work.trials);
    progress_trial(display, line.data, record->status != TRIAL_OK);
    text_free(&line);
    if (self->work.on_trial) {
        self->work.on_trial(self->work.context,
                            (size_t)(setting - self->context.experiment->settings));
    }
}

/* After a crash or a timeout it stays, for --retry-failed. */
static ablate_status remove_checkpoint(const scheduler *self, const job *shared, size_t which,
                                       ablate_error *error) {
    char *path = checkpoint_of(self, shared, which);
    ablate_status status = ABLATE_OK;
    if (path && (file_is_regular(path) || checkpoint_has_draft(path))) {
        status = trial_writer_sync(self->work.writer, error);
        if (status == ABLATE_OK) {
            checkpoint_remove(path);
        }
    }
    free(path);
    return status;
}

static trial_metric *gather_metrics(size_t *count, const scheduler *self, const json_t *outcome,
                                    double wall_s) {
    json_t *given = json_object_get(outcome, "metrics");
    /* A command's own metric of either name wins. */
    json_object_update_missing_new(given, json_pack("{s:f, s:f}", QUEUE_WALL_METRIC, wall_s,
                                                    "since_start_s",
                                                    clock_seconds() - self->work.started_at));
    trial_metric *metrics = NULL;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(given, name, value) {
        *ARRAY_PUSH(metrics, *count) = (trial_metric){name, json_number_value(value)};
    }
    return metrics;
}

static ablate_status record_trial(scheduler *self, size_t index, size_t which,
                                  const json_t *outcome, double wall_s, ablate_error *error) {
    const worker_state *done = &self->states[index];
    const device_slot *slot = &self->context.slots->items[index];
    const size_t trial = done->current.trials[which];
    const plan_setting *setting = setting_of(self, trial);
    const json_t *opened = setting->command ? NULL : done->opened;
    json_t *described = device_slot_describe(slot, opened);
    const char *type = member_or_empty(described, "name");
    trial_record record = {.setting = setting->name,
                           .identity = identity_of(self, trial),
                           .seed = queue_trial(self->work.trials, trial)->seed,
                           .status = outcome_status(outcome),
                           .shared = slot->shared,
                           .cause = outcome_cause(outcome),
                           .device = string_equal(type, "auto") ? NULL : type};
    record.metrics = gather_metrics(&record.metric_count, self, outcome, wall_s);
    const char *log = kept_log(self, done);
    json_t *facts = json_pack(
        "{s:O*, s:O*, s:o*, s:s*, s:O*}", "backend", json_object_get(opened, "backend"), "kernels",
        json_object_get(opened, "kernels"), "device_id", json_string(slot->device), "log", log,
        "device_uuid", json_object_get(opened, "uuid"));
    ablate_status status = trial_writer_append(self->work.writer, &record, facts, error);
    if (status == ABLATE_OK) {
        self->trials_run++;
        run_log_count_trial(self->context.journal, index, &record);
        queue_settle(self->work.trials, trial, &record);
        announce(self, setting, &record, log);
    }
    if (status == ABLATE_OK && (record.status == TRIAL_OK || record.status == TRIAL_DIVERGED)) {
        status = remove_checkpoint(self, &done->current, which, error);
    }
    free((void *)record.metrics);
    json_decref(facts);
    json_decref(described);
    return status;
}

static ablate_status record_job(scheduler *self, size_t index, const json_t *outcomes,
                                double wall_s, ablate_error *error) {
    ablate_status status = check_sources(self, SOURCE_READ_BY_TRIALS, error);
    for (size_t i = 0; i < self->states[index].current.count && status == ABLATE_OK; i++) {
        status = record_trial(self, index, i, json_array_get(outcomes, i), wall_s, error);
    }
    return status;
}

static double wall_seconds(const worker_state *done, const json_t *reply) {
    return clock_seconds() - done->sent_at +
           json_number_value(json_object_get(reply, "resumed_s")) -
           json_number_value(json_object_get(reply, "startup_s"));
}

/* The outcomes of a job whose worker did not see it through; else NULL. */
static json_t *describe_loss(const worker_event *event) {
    ablate_error failure;
    if (event_status(event, "", &failure) == ABLATE_OK) {
        return NULL;
    }
    const trial_status status = event->kind == EVENT_TIMEOUT ? TRIAL_TIMEOUT : TRIAL_CRASHED;
    return json_pack("[o]", outcome_failed(status, failure.message));
}

static void tell_of_checkpoint(const scheduler *self, size_t index) {
    const worker_state *stopped = &self->states[index];
    const ordered_trial *trial = queue_trial(self->work.trials, stopped->current.trials[0]);
    const char *name = plan_setting_label(&self->context.experiment->settings[trial->setting]);
    char *path = checkpoint_of(self, &stopped->current, 0);
    if (path && kept_log(self, stopped)) {
        char *log = path_join(self->context.run_folder, stopped->log);
        progress_say(self->context.display, "%s, seed %llu: stopped %s%s (log: %s)", name,
                     (unsigned long long)trial->seed,
                     file_is_regular(path) ? "with the checkpoint " : "without a checkpoint",
                     file_is_regular(path) ? path : "", log);
        free(log);
    }
    free(path);
}

static bool was_interrupted(scheduler *self, const worker_event *event) {
    bool stopped = event->kind == EVENT_DEATH
                       ? process_was_stopped(event->wait_status)
                       : json_is_true(json_object_get(event->reply, "stopped"));
    return workers_signal(self->workers, stopped ? signal_lag_s : 0) != 0;
}

static ablate_status on_job_end(scheduler *self, const worker_event *event, ablate_error *error) {
    worker_state *done = &self->states[event->worker];
    const double wall_s = wall_seconds(done, event->reply);
    (void)kept_log(self, done);
    if (json_is_true(json_object_get(event->reply, "checkpoint_refused"))) {
        self->refused_checkpoint = true;
        done->state = WORKER_IDLE;
        return event_status(event, "", error);
    }
    json_t *loss = describe_loss(event);
    const json_t *outcomes = loss ? loss : json_object_get(event->reply, "outcomes");
    int log_errno = (int)json_integer_value(json_object_get(event->reply, "log_errno"));
    /* A crash is not held against a trial if the cause may lie elsewhere: in a signal, in a full
     * disk, or in another setting of the same job. The trial then stays to be run. */
    bool crashed = outcome_status(json_array_get(outcomes, 0)) == TRIAL_CRASHED;
    bool excused = (crashed && (log_errno || was_interrupted(self, event))) ||
                   json_array_size(outcomes) != done->current.count;
    if (loss && !excused && !log_errno && json_object_get(done->opened, "backend")) {
        done->suspect = loss;
        done->suspect_wall_s = wall_s;
        return restart(self, event->worker, error);
    }

    ablate_status status =
        excused ? ABLATE_OK : record_job(self, event->worker, outcomes, wall_s, error);
    if (excused && crashed && !log_errno) {
        tell_of_checkpoint(self, event->worker);
    }
    queue_return(self->work.trials, &done->current, self->work.locks);
    done->state = WORKER_IDLE;
    if (status == ABLATE_OK && log_errno) {
        status = ablate_fail(error, ABLATE_FAILED, "%s/%s: cannot save the log: %s",
                             self->context.run_folder, done->log, strerror(log_errno));
    }
    if (status == ABLATE_OK && loss) {
        status = restart(self, event->worker, error);
    }
    json_decref(loss);
    return status;
}

/* A failure is the trial's own only if its device opens again. Else another device gets the trial,
 * or the next run does. */
static ablate_status judge_suspects(scheduler *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->context.slots->count && status == ABLATE_OK; i++) {
        worker_state *each = &self->states[i];
        if (!each->suspect || each->state == WORKER_OPENING) {
            continue;
        }
        if (each->state != WORKER_LOST) {
            status = record_job(self, i, each->suspect, each->suspect_wall_s, error);
        }
        queue_return(self->work.trials, &each->current, self->work.locks);
        json_decref(each->suspect);
        each->suspect = NULL;
    }
    return status;
}

/* Ending an interrupted run: long trials save their checkpoints, and short ones are dropped. */

/* The others end with the scheduler. */
static void interrupt_long_trials(scheduler *self) {
    const double every_s = self->work.checkpoint_every_s;
    for (size_t i = 0; i < worker_count(self); i++) {
        worker_state *each = &self->states[i];
        if (each->state != WORKER_WORKING) {
            continue;
        }
        char *path = checkpoint_of(self, &each->current, 0);
        if (path && every_s > 0 &&
            clock_seconds() - each->sent_at >= checkpoints_young_s(every_s)) {
            workers_interrupt(self->workers, i);
        } else {
            each->state = WORKER_IDLE;
        }
        free(path);
    }
}

static bool is_writing(const scheduler *self) {
    bool found = false;
    for (size_t i = 0; i < self->context.slots->count && !found; i++) {
        if (self->states[i].state == WORKER_WORKING) {
            char *path = checkpoint_of(self, &self->states[i].current, 0);
            found = checkpoint_has_draft(path);
            free(path);
        }
    }
    return found;
}

/* A trial that was past its last step finishes instead. */
static void on_end(scheduler *self, const worker_event *event) {
    worker_state *ended = &self->states[event->worker];
    ablate_error error;
    const json_t *outcomes = json_object_get(event->reply, "outcomes");
    if (json_array_size(outcomes) != ended->current.count) {
        tell_of_checkpoint(self, event->worker);
    } else if (record_job(self, event->worker, outcomes, wall_seconds(ended, event->reply),
                          &error) != ABLATE_OK) {
        progress_say(self->context.display, "ablate: warning: %s", error.message);
    }
    ended->state = WORKER_IDLE;
}

static void wind_down(scheduler *self) {
    interrupt_long_trials(self);
    workers_linger(self->workers);
    const double start = clock_seconds();
    bool told = false;
    while (count_in(self, WORKER_WORKING) > 0) {
        const double waited_s = clock_seconds() - start;
        if (waited_s > (is_writing(self) ? writing_limit_s : step_limit_s)) {
            return;
        }
        if (!told && waited_s > silence_s) {
            progress_say(self->context.display,
                         "Waiting for trials to save checkpoints; Ctrl-C stops without them.");
            told = true;
        }
        const worker_event event = workers_wait(self->workers);
        if (event.kind == EVENT_SIGNAL) {
            return;
        }
        if (event.kind != EVENT_QUIET && self->states[event.worker].state == WORKER_WORKING) {
            on_end(self, &event);
        }
        json_decref(event.reply);
    }
}

ablate_status scheduler_drain(scheduler *self, const scheduler_work *work, ablate_error *error) {
    self->work = *work;
    progress *display = self->context.display;
    progress_begin(display, queue_remaining(self->work.trials));
    bool told_of_waiting = false;
    ablate_status status = feed_idle_workers(self, error);
    while (status == ABLATE_OK && queue_remaining(self->work.trials) > 0 &&
           (is_busy(self) || !is_overdue(self))) {
        if (!told_of_waiting && !is_busy(self) && !scheduler_signal(self)) {
            progress_say(display, "Waiting for trials that another run on this folder has taken.");
            told_of_waiting = true;
        }
        display->done = display->total - queue_remaining(self->work.trials);
        worker_event event = {0};
        run_log_tick(self->context.journal);
        status = trial_writer_sync(self->work.writer, error);
        if (status == ABLATE_OK) {
            status = next_event(self, &event, error);
        }
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            status = on_job_end(self, &event, error);
        }
        json_decref(event.reply);
        if (status == ABLATE_OK) {
            status = judge_suspects(self, error);
        }
        if (status == ABLATE_OK) {
            status = feed_idle_workers(self, error);
        }
    }
    if (status != ABLATE_OK && (self->refused_checkpoint || scheduler_signal(self))) {
        wind_down(self);
    }
    progress_begin(display, 0);
    return status;
}
