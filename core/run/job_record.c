#include "run/job_record.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "run/outcome.h"
#include "store/checkpoint_file.h"
#include "store/run_folder.h"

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
