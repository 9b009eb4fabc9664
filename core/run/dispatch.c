#include "run/scheduler_internal.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "run/outcome.h"
#include "run/processes.h"
#include "run/requests.h"
#include "store/checkpoint_file.h"
#include "store/checkpoints.h"

#include <string.h>

/* A scheduler signals all of a job's processes, in any order. A trial that dies of that has not
 * crashed, so the runner gives its own signal this long to arrive. */
static const double signal_lag_s = 0.5;

static const plan_setting *setting_of(const scheduler *self, const scheduler_work *work,
                                      size_t trial) {
    return &self->context.experiment->settings[queue_trial(work->trials, trial)->setting];
}

char *scheduler_checkpoint_of(const scheduler *self, const scheduler_work *work, const job *shared,
                              size_t which) {
    const ordered_trial *trial = queue_trial(work->trials, shared->trials[which]);
    if (setting_of(self, work, shared->trials[which])->command) {
        return NULL;
    }
    return checkpoints_path(self->context.run_folder, work->identities[trial->setting].hex,
                            trial->seed);
}

/* Trials that share a training keep one checkpoint, under the identity of the first. */
static json_t *request_checkpoints(const scheduler *self, const scheduler_work *work,
                                   const job *shared) {
    const ordered_trial *first = queue_trial(work->trials, shared->trials[0]);
    char *path = scheduler_checkpoint_of(self, work, shared, 0);
    if (file_is_regular(path)) {
        progress_say(self->context.display, "%s, seed %llu: found the checkpoint %s",
                     plan_setting_label(setting_of(self, work, shared->trials[0])),
                     (unsigned long long)first->seed, path);
    }
    free(path);
    return json_pack("{s:s, s:O, s:f}", "identity", work->identities[first->setting].hex, "sources",
                     work->sources, "every_s", work->checkpoint_every_s);
}

static json_t *request_training(const scheduler *self, const scheduler_work *work,
                                const job *shared, uint64_t seed) {
    json_t *configs = json_array();
    json_t *stems = json_array();
    for (size_t i = 0; i < shared->count; i++) {
        const size_t index = queue_trial(work->trials, shared->trials[i])->setting;
        const plan_setting *setting = &self->context.experiment->settings[index];
        char *stem = saved_stem(".", setting->name, work->identities[index].hex, seed);
        json_array_append(configs, setting->config);
        json_array_append_new(stems, json_string(stem));
        free(stem);
    }
    return json_pack("{s:s, s:o, s:I, s:i, s:f, s:o, s:o*}", "do", "train", "configs", configs,
                     "seed", (json_int_t)seed, "save", (int)work->save.kinds, "curve_epochs",
                     work->save.curve_epochs, "stems", stems, "checkpoint",
                     request_checkpoints(self, work, shared));
}

/* The tightest: if a shared training overruns it, each setting is tried alone under its own. */
static double time_limit(const scheduler *self, const scheduler_work *work, const job *shared) {
    double limit_s = 0;
    for (size_t i = 0; i < shared->count; i++) {
        double own = setting_of(self, work, shared->trials[i])->timeout_s;
        if (own > 0 && (limit_s == 0 || own < limit_s)) {
            limit_s = own;
        }
    }
    return limit_s;
}

static void send_job(scheduler *self, const scheduler_work *work, size_t index) {
    worker_state *idle = &self->worker_states[index];
    const ordered_trial *first = queue_trial(work->trials, idle->current.trials[0]);
    const plan_setting *setting = &self->context.experiment->settings[first->setting];
    json_t *request = setting->command
                          ? request_program(self->context.experiment, setting->command, first->seed,
                                            &self->context.slots->items[index].environment)
                          : request_training(self, work, &idle->current, first->seed);
    free(idle->log);
    idle->log = trial_writer_name_log(work->writer, setting->name,
                                      work->identities[first->setting].hex, first->seed);
    json_object_set_new(request, "log", json_string(idle->log));
    idle->state = WORKER_WORKING;
    idle->limit_s = time_limit(self, work, &idle->current);
    idle->sent_at = clock_seconds();
    workers_send(self->workers, index, request, idle->limit_s);
}

static bool is_busy(const scheduler *self) {
    return scheduler_count(self, WORKER_WORKING) + scheduler_count(self, WORKER_OPENING) > 0;
}

static bool is_overdue(const scheduler_work *work) {
    return clock_seconds() >= work->deadline;
}

static ablate_status feed_idle_workers(scheduler *self, const scheduler_work *work,
                                       ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->context.slots->count && status == ABLATE_OK; i++) {
        if (self->worker_states[i].state != WORKER_IDLE || scheduler_signal(self) ||
            is_overdue(work)) {
            continue;
        }
        status = queue_take(work->trials, &self->worker_states[i].current, work->locks, error);
        if (self->worker_states[i].current.count == 0) {
            break;
        }
        send_job(self, work, i);
    }
    return status;
}

static const trial_metric *headline_of(const plan *experiment, const trial_record *record) {
    const char *names[] = {experiment->objective.metric, "accuracy", "loss"};
    const trial_metric *found = NULL;
    for (size_t i = 0; i < COUNT_OF(names) && !found; i++) {
        found = names[i] ? trial_metric_find(record, names[i]) : NULL;
    }
    return found ? found : &record->metrics[0];
}

static void announce(const scheduler *self, const scheduler_work *work, const plan_setting *setting,
                     const trial_record *record, const char *log) {
    text line = {0};
    text_printf(&line, "%s, seed %llu: ", plan_setting_label(setting),
                (unsigned long long)record->seed);
    if (record->status == TRIAL_OK) {
        const trial_metric *headline = headline_of(self->context.experiment, record);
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
    display->done = display->total - queue_remaining(work->trials);
    progress_trial(display, line.data, record->status != TRIAL_OK);
    text_free(&line);
}

/* After a crash or a timeout it stays, for --retry-failed. */
static ablate_status remove_checkpoint(const scheduler *self, const scheduler_work *work,
                                       const job *shared, size_t which, ablate_error *error) {
    char *path = scheduler_checkpoint_of(self, work, shared, which);
    ablate_status status = ABLATE_OK;
    if (path && (file_is_regular(path) || checkpoint_has_draft(path))) {
        status = trial_writer_sync(work->writer, error);
        if (status == ABLATE_OK) {
            checkpoint_remove(path);
        }
    }
    free(path);
    return status;
}

static ablate_status record_job(scheduler *self, const scheduler_work *work, size_t index,
                                const json_t *outcomes, const char *log, double wall_s,
                                ablate_error *error) {
    const worker_state *done = &self->worker_states[index];
    ablate_status status = scheduler_check_sources(self, SOURCE_READ_BY_TRIALS, error);
    for (size_t i = 0; i < done->current.count && status == ABLATE_OK; i++) {
        size_t trial = done->current.trials[i];
        const ordered_trial *which = queue_trial(work->trials, trial);
        trial_writer_entry entry = {.setting = setting_of(self, work, trial),
                                    .identity = work->identities[which->setting].hex,
                                    .seed = which->seed,
                                    .outcome = json_array_get(outcomes, i),
                                    .place = &self->context.slots->items[index],
                                    .opened = done->opened,
                                    .log = log,
                                    .wall_s = wall_s};
        trial_record record;
        status = trial_writer_append(work->writer, &entry, &record, error);
        if (status != ABLATE_OK) {
            break;
        }
        self->trials_run++;
        run_log_count_trial(self->context.journal, index, &record);
        queue_settle(work->trials, trial, &record);
        announce(self, work, entry.setting, &record, log);
        if (record.status == TRIAL_OK || record.status == TRIAL_DIVERGED) {
            status = remove_checkpoint(self, work, &done->current, i, error);
        }
    }
    return status;
}

ablate_status scheduler_record_reply(scheduler *self, const scheduler_work *work, size_t index,
                                     const json_t *reply, ablate_error *error) {
    const worker_state *done = &self->worker_states[index];
    const double wall_s =
        clock_seconds() - done->sent_at + json_number_value(json_object_get(reply, "resumed_s"));
    const char *log = trial_writer_keep_log(work->writer, done->log) ? done->log : NULL;
    return record_job(self, work, index, json_object_get(reply, "outcomes"), log, wall_s, error);
}

/* The outcome of a job whose worker did not see it through. */
static json_t *describe_loss(const worker_state *lost, const worker_event *event) {
    ablate_error failure;
    char *cause = NULL;
    if (event->kind == EVENT_TIMEOUT) {
        cause = string_printf("no result within %s s", number_print(lost->limit_s).string);
    } else if (event->kind == EVENT_DEATH) {
        cause = process_describe_end(event->wait_status);
    } else if (reply_status(event->reply, &failure) != ABLATE_OK) {
        cause = string_copy(failure.message);
    }
    if (!cause) {
        return NULL;
    }
    json_t *outcome =
        outcome_failed(event->kind == EVENT_TIMEOUT ? TRIAL_TIMEOUT : TRIAL_CRASHED, cause);
    free(cause);
    return json_pack("[o]", outcome);
}

static bool was_interrupted(scheduler *self, const worker_event *event) {
    bool stopped = event->kind == EVENT_DEATH
                       ? process_was_stopped(event->wait_status)
                       : json_is_true(json_object_get(event->reply, "stopped"));
    return workers_signal(self->workers, stopped ? signal_lag_s : 0) != 0;
}

static ablate_status on_job_end(scheduler *self, const scheduler_work *work,
                                const worker_event *event, ablate_error *error) {
    worker_state *done = &self->worker_states[event->worker];
    double wall_s = clock_seconds() - done->sent_at;
    const char *log = trial_writer_keep_log(work->writer, done->log) ? done->log : NULL;
    if (json_is_true(json_object_get(event->reply, "checkpoint_refused"))) {
        self->refused_checkpoint = true;
        done->state = WORKER_IDLE;
        return reply_status(event->reply, error);
    }
    json_t *loss = describe_loss(done, event);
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
        return scheduler_restart(self, event->worker, error);
    }

    ablate_status status = ABLATE_OK;
    if (!excused) {
        status = loss ? record_job(self, work, event->worker, loss, log, wall_s, error)
                      : scheduler_record_reply(self, work, event->worker, event->reply, error);
    }
    if (excused && crashed && !log_errno) {
        scheduler_tell_of_checkpoint(self, work, event->worker);
    }
    queue_return(work->trials, &done->current, work->locks);
    done->state = WORKER_IDLE;
    if (status == ABLATE_OK && log_errno) {
        status = ablate_fail(error, ABLATE_FAILED, "%s/%s: cannot save the log: %s",
                             self->context.run_folder, done->log, strerror(log_errno));
    }
    if (status == ABLATE_OK && loss) {
        status = scheduler_restart(self, event->worker, error);
    }
    json_decref(loss);
    return status;
}

/* A failure is the trial's own only if its device opens again. Else another device gets the trial,
 * or the next run does. */
static ablate_status judge_suspects(scheduler *self, const scheduler_work *work,
                                    ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->context.slots->count && status == ABLATE_OK; i++) {
        worker_state *each = &self->worker_states[i];
        if (!each->suspect || each->state == WORKER_OPENING) {
            continue;
        }
        if (each->state != WORKER_LOST) {
            const char *log = trial_writer_keep_log(work->writer, each->log) ? each->log : NULL;
            status = record_job(self, work, i, each->suspect, log, each->suspect_wall_s, error);
        }
        queue_return(work->trials, &each->current, work->locks);
        json_decref(each->suspect);
        each->suspect = NULL;
    }
    return status;
}

ablate_status scheduler_drain(scheduler *self, const scheduler_work *work, ablate_error *error) {
    progress *display = self->context.display;
    progress_begin(display, queue_remaining(work->trials));
    bool told_of_waiting = false;
    ablate_status status = feed_idle_workers(self, work, error);
    while (status == ABLATE_OK && queue_remaining(work->trials) > 0 &&
           (is_busy(self) || !is_overdue(work))) {
        if (!told_of_waiting && !is_busy(self) && !scheduler_signal(self)) {
            progress_say(display, "Waiting for trials that another run on this folder has taken.");
            told_of_waiting = true;
        }
        display->done = display->total - queue_remaining(work->trials);
        worker_event event = {0};
        run_log_tick(self->context.journal);
        status = trial_writer_sync(work->writer, error);
        if (status == ABLATE_OK) {
            status = scheduler_next_event(self, &event, error);
        }
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            status = on_job_end(self, work, &event, error);
        }
        json_decref(event.reply);
        if (status == ABLATE_OK) {
            status = judge_suspects(self, work, error);
        }
        if (status == ABLATE_OK) {
            status = feed_idle_workers(self, work, error);
        }
    }
    if (status != ABLATE_OK && (self->refused_checkpoint || scheduler_signal(self))) {
        scheduler_wind_down(self, work);
    }
    progress_begin(display, 0);
    return status;
}
