#include "run/work.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "run/outcome.h"
#include "run/program.h"
#include "store/checkpoint_file.h"
#include "store/checkpoints.h"
#include "store/run_folder.h"

const plan_setting *work_setting(const run_work *self, size_t trial) {
    return &self->pool->context.experiment->settings[queue_trial(self->trials, trial)->setting];
}

const char *work_identity(const run_work *self, size_t trial) {
    return self->identities[queue_trial(self->trials, trial)->setting].hex;
}

char *work_checkpoint(const run_work *self, const job *shared, size_t which) {
    const size_t trial = shared->trials[which];
    return work_setting(self, trial)->command
               ? NULL
               : checkpoints_path(self->pool->context.run_folder, work_identity(self, trial),
                                  queue_trial(self->trials, trial)->seed);
}

/* Trials that share a training keep one checkpoint, under the identity of the first. */
static json_t *request_checkpoints(const run_work *self, const job *shared) {
    const ordered_trial *first = queue_trial(self->trials, shared->trials[0]);
    AUTO_FREE char *path = work_checkpoint(self, shared, 0);
    if (file_is_regular(path)) {
        progress_say(self->pool->context.display, "%s, seed %llu: found the checkpoint %s",
                     plan_setting_label(work_setting(self, shared->trials[0])),
                     (unsigned long long)first->seed, path);
    }
    return json_pack("{s:s, s:O, s:f}", "identity", self->identities[first->setting].hex, "sources",
                     self->pool->sources, "every_s", self->checkpoint_every_s);
}

static json_t *request_training(const run_work *self, const job *shared, uint64_t seed) {
    json_t *configs = json_array();
    json_t *stems = json_array();
    for (size_t i = 0; i < shared->count; i++) {
        const size_t index = queue_trial(self->trials, shared->trials[i])->setting;
        const plan_setting *setting = &self->pool->context.experiment->settings[index];
        AUTO_FREE char *stem = saved_stem(".", setting->name, self->identities[index].hex, seed);
        json_array_append(configs, setting->config);
        json_array_append_new(stems, json_string(stem));
    }
    return json_pack("{s:s, s:o, s:I, s:i, s:f, s:o, s:o*}", "do", "train", "configs", configs,
                     "seed", (json_int_t)seed, "save", (int)self->save.kinds, "curve_epochs",
                     self->save.curve_epochs, "stems", stems, "checkpoint",
                     request_checkpoints(self, shared));
}

static json_t *request_program(const run_work *self, size_t index, const ordered_trial *trial) {
    const plan_setting *setting = &self->pool->context.experiment->settings[trial->setting];
    AUTO_FREE char *stem =
        saved_stem("", setting->name, self->identities[trial->setting].hex, trial->seed);
    return program_request(self->pool->context.experiment, setting, trial->seed,
                           &self->pool->context.slots->items[index].environment, stem,
                           save_wanted(self->save, SAVED_CURVES));
}

/* The tightest: if a shared training overruns it, each setting is tried alone under its own. */
static double time_limit(const run_work *self, const job *shared) {
    double limit_s = 0;
    for (size_t i = 0; i < shared->count; i++) {
        double own = work_setting(self, shared->trials[i])->timeout_s;
        if (own > 0 && (limit_s == 0 || own < limit_s)) {
            limit_s = own;
        }
    }
    return limit_s;
}

void work_send(run_work *self, size_t index) {
    worker_state *idle = &self->pool->states[index];
    const ordered_trial *first = queue_trial(self->trials, idle->current.trials[0]);
    const plan_setting *setting = &self->pool->context.experiment->settings[first->setting];
    json_t *request = setting->command ? request_program(self, index, first)
                                       : request_training(self, &idle->current, first->seed);
    free(idle->log);
    idle->log = trial_writer_name_log(self->writer, setting->name,
                                      self->identities[first->setting].hex, first->seed);
    json_object_set_new(request, "log", json_string(idle->log));
    if (idle->alone) {
        json_object_set_new(request, "alone", json_true());
    }
    idle->state = WORKER_WORKING;
    idle->sent_at = clock_seconds();
    workers_send(self->pool->workers, index, request, time_limit(self, &idle->current));
}

const char *job_kept_log(const run_work *self, const worker_state *done) {
    return run_folder_keep(self->pool->context.run_folder, done->log) ? done->log : NULL;
}

static const trial_metric *headline_of(const char *metric, const trial_record *record) {
    const char *names[] = {metric, "accuracy", "loss"};
    const trial_metric *found = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !found; i++) {
        found = names[i] ? trial_metric_find(record, names[i]) : NULL;
    }
    return found ? found : &record->metrics[0];
}

static void announce(const run_work *self, const plan_setting *setting, const trial_record *record,
                     const char *log) {
    AUTO(text) line = {0};
    text_printf(&line, "%s, seed %llu: ", plan_setting_label(setting),
                (unsigned long long)record->seed);
    if (record->status == TRIAL_OK) {
        const trial_metric *headline =
            headline_of(plan_objective_of(self->pool->context.experiment, setting)->metric, record);
        text_printf(&line, "%s %.5g in %.2f s", headline->name, headline->value,
                    trial_metric_value(record, QUEUE_WALL_METRIC));
    } else {
        text_printf(&line, "%s: %s", trial_status_name(record->status),
                    record->cause ? record->cause : "no cause was given");
        AUTO_FREE char *path = log ? path_join(self->pool->context.run_folder, log) : NULL;
        if (path) {
            text_printf(&line, " (log: %s)", path);
        }
    }
    progress *display = self->pool->context.display;
    display->done = display->total - queue_remaining(self->trials);
    progress_trial(display, line.data, record->status != TRIAL_OK);
    if (self->on_trial) {
        self->on_trial(self->context, (size_t)(setting - self->pool->context.experiment->settings));
    }
}

/* After a crash or a timeout it stays, for --retry-failed. */
static ablate_status remove_checkpoint(const run_work *self, const job *shared, size_t which,
                                       ablate_error *error) {
    AUTO_FREE char *path = work_checkpoint(self, shared, which);
    if (path && (file_is_regular(path) || checkpoint_has_draft(path))) {
        TRY(trial_writer_sync(self->writer, error));
        checkpoint_remove(path);
    }
    return ABLATE_OK;
}

static trial_metric *gather_metrics(size_t *count, const run_work *self, const json_t *outcome,
                                    double wall_s) {
    json_t *given = json_object_get(outcome, "metrics");
    /* A command's own metric of either name wins. */
    json_object_update_missing_new(given,
                                   json_pack("{s:f, s:f}", QUEUE_WALL_METRIC, wall_s,
                                             "since_start_s", clock_seconds() - self->started_at));
    trial_metric *metrics = NULL;
    FOR_EACH_MEMBER (name, value, given) {
        *ARRAY_PUSH(metrics, *count) = (trial_metric){name, json_number_value(value)};
    }
    return metrics;
}

static ablate_status record_trial(run_work *self, size_t index, size_t which, const json_t *outcome,
                                  double wall_s, ablate_error *error) {
    const worker_state *done = &self->pool->states[index];
    const device_slot *slot = &self->pool->context.slots->items[index];
    const size_t trial = done->current.trials[which];
    const plan_setting *setting = work_setting(self, trial);
    const json_t *opened = setting->command ? NULL : done->opened;
    json_auto_t *described = device_slot_describe(slot, opened);
    const char *type = member_or_empty(described, "name");
    trial_record record = {.setting = setting->name,
                           .identity = work_identity(self, trial),
                           .seed = queue_trial(self->trials, trial)->seed,
                           .status = outcome_status(outcome),
                           .shared = slot->shared,
                           .cause = outcome_cause(outcome),
                           .device = string_equal(type, "auto") ? NULL : type};
    AUTO_FREE trial_metric *metrics = gather_metrics(&record.metric_count, self, outcome, wall_s);
    record.metrics = metrics;
    const char *log = job_kept_log(self, done);
    json_auto_t *facts = json_pack(
        "{s:O*, s:O*, s:o*, s:s*, s:O*}", "backend", json_object_get(opened, "backend"), "kernels",
        json_object_get(opened, "kernels"), "device_id", json_string(slot->device), "log", log,
        "device_uuid", json_object_get(opened, "uuid"));
    TRY(trial_writer_append(self->writer, &record, facts, error));
    self->trials_run++;
    run_log_count_trial(self->pool->context.journal, index, &record);
    queue_settle(self->trials, trial, &record);
    announce(self, setting, &record, log);
    const bool has_ended = record.status == TRIAL_OK || record.status == TRIAL_DIVERGED;
    return has_ended ? remove_checkpoint(self, &done->current, which, error) : ABLATE_OK;
}

ablate_status job_record(run_work *self, size_t index, const json_t *outcomes, double wall_s,
                         ablate_error *error) {
    TRY(worker_pool_check_sources(self->pool, SOURCE_READ_BY_TRIALS, error));
    for (size_t i = 0; i < self->pool->states[index].current.count; i++) {
        TRY(record_trial(self, index, i, json_array_get(outcomes, i), wall_s, error));
    }
    return ABLATE_OK;
}
