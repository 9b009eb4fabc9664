
#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/spawn.h"
#include "base/status.h"
#include "run/outcome.h"
#include "run/work.h"
#include "store/checkpoint_file.h"
#include "store/checkpoints.h"

#include <string.h>

/* Slurm signals all of a job's processes, in any order. A trial that dies of that has not crashed,
 * so the runner gives its own signal this long to arrive. */
static const double signal_lag_s = 0.5;
/* At an interruption: for the step under way to end; once a checkpoint is begun, for the disk. */
static const double step_limit_s = 20;
static const double writing_limit_s = 600;
static const double silence_s = 0.5;

static bool is_busy(const run_work *self) {
    return worker_pool_count_in(self->pool, WORKER_WORKING) +
               worker_pool_count_in(self->pool, WORKER_OPENING) >
           0;
}

static bool is_overdue(const run_work *self) {
    return clock_seconds() >= self->deadline;
}

/* Handing out jobs */

typedef struct company {
    bool exists, is_busy, wants_solitude;
} company;

/* The other workers in that one's process. */
static company company_of(const run_work *self, size_t index) {
    company others = {0};
    for (size_t i = 0; i < worker_pool_count(self->pool); i++) {
        const worker_state *other = &self->pool->states[i];
        if (i != index && worker_pool_share_a_process(self->pool, i, index)) {
            others.exists = true;
            others.is_busy |= other->state == WORKER_WORKING || other->state == WORKER_OPENING;
            others.wants_solitude |= other->current.count > 0 && other->alone;
        }
    }
    return others;
}

/* A search may add settings that do not suit threads. */
static bool needs_solitude(const run_work *self, const job *shared) {
    bool needs = false;
    for (size_t i = 0; i < shared->count && !needs; i++) {
        needs = strings_contain(&self->solitary, work_identity(self, shared->trials[i])) ||
                !setting_suits_threads(work_setting(self, shared->trials[i]),
                                       self->pool->context.plugins);
    }
    return needs;
}

static ablate_status feed(run_work *self, size_t index, ablate_error *error) {
    worker_state *idle = &self->pool->states[index];
    const company others = company_of(self, index);
    ablate_status status = ABLATE_OK;
    if (is_overdue(self)) {
        queue_return(self->trials, &idle->current, self->locks);
    } else if (idle->current.count == 0 && !others.wants_solitude) {
        status = queue_take(self->trials, &idle->current, self->locks, error);
        idle->alone = others.exists && needs_solitude(self, &idle->current);
        idle->is_retry = false;
    }
    if (idle->current.count > 0 && !(idle->alone && others.is_busy)) {
        work_send(self, index);
    }
    return status;
}

static ablate_status feed_idle_workers(run_work *self, ablate_error *error) {
    for (size_t i = 0; i < worker_pool_count(self->pool); i++) {
        if (self->pool->states[i].state == WORKER_IDLE && !worker_pool_signal(self->pool)) {
            TRY(feed(self, i, error));
        }
    }
    return ABLATE_OK;
}

/* The ends of jobs */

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

static void tell_of_checkpoint(const run_work *self, size_t index) {
    const worker_state *stopped = &self->pool->states[index];
    const ordered_trial *trial = queue_trial(self->trials, stopped->current.trials[0]);
    const char *name =
        plan_setting_label(&self->pool->context.experiment->settings[trial->setting]);
    AUTO_FREE char *path = work_checkpoint(self, &stopped->current, 0);
    if (path && job_kept_log(self, stopped)) {
        AUTO_FREE char *log = path_join(self->pool->context.run_folder, stopped->log);
        progress_say(self->pool->context.display, "%s, seed %llu: stopped %s%s (log: %s)", name,
                     (unsigned long long)trial->seed,
                     file_is_regular(path) ? "with the checkpoint " : "without a checkpoint",
                     file_is_regular(path) ? path : "", log);
    }
}

static bool was_interrupted(run_work *self, const worker_event *event) {
    bool stopped = event->kind == EVENT_DEATH ? process_was_stopped(event->wait_status)
                                              : member_is_true(event->reply, "stopped");
    return workers_signal(self->pool->workers, stopped ? signal_lag_s : 0) != 0;
}

static void keep_apart(run_work *self, size_t trial, const char *reason) {
    if (!strings_contain(&self->solitary, work_identity(self, trial))) {
        strings_add(&self->solitary, work_identity(self, trial));
        progress_say(self->pool->context.display, "%s %s, so its trials now run one at a time.",
                     plan_setting_label(work_setting(self, trial)), reason);
    }
}

/* Whether the loss of a job can be the doing of others in its process. Even when they are idle,
 * they hold memory, for want of which a job is refused. */
static bool is_in_doubt(run_work *self, const worker_event *event) {
    const worker_state *done = &self->pool->states[event->worker];
    if (!company_of(self, event->worker).exists) {
        return false;
    }
    const bool refused = member_number(event->reply, "status") == ABLATE_BAD_INPUT;
    const bool in_doubt = !done->alone || (refused && !done->is_retry);
    if (!in_doubt && done->current.count == 1) {
        keep_apart(self, done->current.trials[0], "has failed by itself");
    } else if (in_doubt && (refused || event->kind == EVENT_TIMEOUT)) {
        keep_apart(self, done->current.trials[0],
                   refused ? "was refused beside other trials" : "timed out beside other trials");
    }
    return in_doubt;
}

static ablate_status on_job_end(run_work *self, const worker_event *event, ablate_error *error) {
    worker_state *done = &self->pool->states[event->worker];
    const double wall_s = wall_seconds(done, event->reply);
    (void)job_kept_log(self, done);
    if (member_is_true(event->reply, "checkpoint_refused")) {
        self->refused_checkpoint = true;
        done->state = WORKER_IDLE;
        return event_status(event, "", error);
    }
    json_t *loss = describe_loss(event);
    const json_t *outcomes = loss ? loss : json_object_get(event->reply, "outcomes");
    int log_errno = (int)member_int(event->reply, "log_errno");
    /* A crash is not held against a trial if the cause may lie elsewhere: in a signal, in a full
     * disk, or in another setting of the same job. The trial then stays to be run. */
    bool crashed = outcome_status(json_array_get(outcomes, 0)) == TRIAL_CRASHED;
    const bool interrupted = crashed && !log_errno && was_interrupted(self, event);
    if (loss && !interrupted && !log_errno && is_in_doubt(self, event)) {
        progress_say(self->pool->context.display,
                     "Trials that shared a process run again, one at a time, after this: %s",
                     outcome_cause(json_array_get(loss, 0)));
        json_decref(loss);
        return worker_pool_restart(self->pool, event->worker, error);
    }
    const bool excused =
        interrupted || (crashed && log_errno) || json_array_size(outcomes) != done->current.count;
    if (loss && !excused && !log_errno && json_object_get(done->opened, "backend")) {
        done->suspect = loss;
        done->suspect_wall_s = wall_s;
        return worker_pool_restart(self->pool, event->worker, error);
    }

    ablate_status status =
        excused ? ABLATE_OK : job_record(self, event->worker, outcomes, wall_s, error);
    if (excused && crashed && !log_errno) {
        tell_of_checkpoint(self, event->worker);
    }
    queue_return(self->trials, &done->current, self->locks);
    done->state = WORKER_IDLE;
    if (status == ABLATE_OK && log_errno) {
        status = ablate_fail(error, ABLATE_FAILED, "%s/%s: cannot save the log: %s",
                             self->pool->context.run_folder, done->log, strerror(log_errno));
    }
    if (status == ABLATE_OK && loss) {
        status = worker_pool_restart(self->pool, event->worker, error);
    }
    json_decref(loss);
    return status;
}

/* A failure is the trial's own only if its device opens again. Else another device gets the trial,
 * or the next run does. */
static ablate_status judge_suspects(run_work *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < worker_pool_count(self->pool) && status == ABLATE_OK; i++) {
        worker_state *each = &self->pool->states[i];
        const bool is_guilty = each->suspect && each->state == WORKER_IDLE;
        if (is_guilty) {
            status = job_record(self, i, each->suspect, each->suspect_wall_s, error);
        }
        if (is_guilty || each->state == WORKER_LOST) {
            queue_return(self->trials, &each->current, self->locks);
            json_decref(each->suspect);
            each->suspect = NULL;
        }
    }
    return status;
}

/* Ending an interrupted run: long trials save their checkpoints, and short ones are dropped. */

/* The others end with their workers. */
static void interrupt_long_trials(run_work *self) {
    const double every_s = self->checkpoint_every_s;
    for (size_t i = 0; i < worker_pool_count(self->pool); i++) {
        worker_state *each = &self->pool->states[i];
        if (each->state != WORKER_WORKING) {
            continue;
        }
        AUTO_FREE char *path = work_checkpoint(self, &each->current, 0);
        if (path && every_s > 0 &&
            clock_seconds() - each->sent_at >= checkpoints_young_s(every_s)) {
            workers_interrupt(self->pool->workers, i);
        } else {
            each->state = WORKER_IDLE;
        }
    }
}

static bool is_writing(const run_work *self) {
    bool found = false;
    for (size_t i = 0; i < self->pool->context.slots->count && !found; i++) {
        if (self->pool->states[i].state == WORKER_WORKING) {
            AUTO_FREE char *path = work_checkpoint(self, &self->pool->states[i].current, 0);
            found = checkpoint_has_draft(path);
        }
    }
    return found;
}

/* A trial that was past its last step finishes instead. */
static void on_end(run_work *self, const worker_event *event) {
    worker_state *ended = &self->pool->states[event->worker];
    ablate_error error;
    const json_t *outcomes = json_object_get(event->reply, "outcomes");
    if (json_array_size(outcomes) != ended->current.count) {
        tell_of_checkpoint(self, event->worker);
    } else if (job_record(self, event->worker, outcomes, wall_seconds(ended, event->reply),
                          &error) != ABLATE_OK) {
        progress_say(self->pool->context.display, "ablate: warning: %s", error.message);
    }
    ended->state = WORKER_IDLE;
}

static void wind_down(run_work *self) {
    interrupt_long_trials(self);
    workers_linger(self->pool->workers);
    const double start = clock_seconds();
    bool told = false;
    while (worker_pool_count_in(self->pool, WORKER_WORKING) > 0) {
        const double waited_s = clock_seconds() - start;
        if (waited_s > (is_writing(self) ? writing_limit_s : step_limit_s)) {
            return;
        }
        if (!told && waited_s > silence_s) {
            progress_say(self->pool->context.display,
                         "Waiting for trials to save checkpoints; Ctrl-C stops without them.");
            told = true;
        }
        const worker_event event = workers_wait(self->pool->workers);
        if (event.kind == EVENT_SIGNAL) {
            return;
        }
        if (event.kind != EVENT_QUIET && self->pool->states[event.worker].state == WORKER_WORKING) {
            on_end(self, &event);
        }
        json_decref(event.reply);
    }
}

ablate_status scheduler_drain(run_work *self, ablate_error *error) {
    progress *display = self->pool->context.display;
    progress_begin(display, queue_remaining(self->trials));
    bool told_of_waiting = false;
    ablate_status status = feed_idle_workers(self, error);
    while (status == ABLATE_OK && queue_remaining(self->trials) > 0 &&
           (is_busy(self) || !is_overdue(self))) {
        if (!told_of_waiting && !is_busy(self) && !worker_pool_signal(self->pool)) {
            progress_say(display, "Waiting for trials that another run on this folder has taken.");
            told_of_waiting = true;
        }
        display->done = display->total - queue_remaining(self->trials);
        worker_event event = {0};
        run_log_tick(self->pool->context.journal);
        status = trial_writer_sync(self->writer, error);
        if (status == ABLATE_OK) {
            status = worker_pool_next_event(self->pool, &event, error);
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
    if (status != ABLATE_OK && (self->refused_checkpoint || worker_pool_signal(self->pool))) {
        wind_down(self);
    }
    progress_begin(display, 0);
    return status;
}
