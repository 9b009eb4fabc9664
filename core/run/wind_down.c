/* The end of an interrupted run: long trials save their checkpoints, and short ones are dropped. */
#include "run/scheduler_internal.h"

#include "base/clock.h"
#include "base/file.h"
#include "store/checkpoint_file.h"
#include "store/checkpoints.h"

#include <stdlib.h>

/* For the step under way to end; and once a trial has begun to write, for the disk. */
static const double step_limit_s = 20;
static const double writing_limit_s = 600;
static const double silence_s = 0.5;

void scheduler_tell_of_checkpoint(const scheduler *self, const scheduler_work *work, size_t index) {
    const worker_state *stopped = &self->worker_states[index];
    const ordered_trial *trial = queue_trial(work->trials, stopped->current.trials[0]);
    const char *name = plan_setting_label(&self->context.experiment->settings[trial->setting]);
    char *path = scheduler_checkpoint_of(self, work, &stopped->current, 0);
    if (path && trial_writer_keep_log(work->writer, stopped->log)) {
        char *log = path_join(self->context.run_folder, stopped->log);
        progress_say(self->context.display, "%s, seed %llu: stopped %s%s (log: %s)", name,
                     (unsigned long long)trial->seed,
                     file_is_regular(path) ? "with the checkpoint " : "without a checkpoint",
                     file_is_regular(path) ? path : "", log);
        free(log);
    }
    free(path);
}

/* The others end with the scheduler. */
static void interrupt_long_trials(scheduler *self, const scheduler_work *work) {
    const double every_s = work->checkpoint_every_s;
    for (size_t i = 0; i < self->context.slots->count; i++) {
        worker_state *each = &self->worker_states[i];
        if (each->state != WORKER_WORKING) {
            continue;
        }
        char *path = scheduler_checkpoint_of(self, work, &each->current, 0);
        if (path && every_s > 0 &&
            clock_seconds() - each->sent_at >= checkpoints_young_s(every_s)) {
            workers_interrupt(self->workers, i);
        } else {
            each->state = WORKER_IDLE;
        }
        free(path);
    }
}

static bool is_writing(const scheduler *self, const scheduler_work *work) {
    bool found = false;
    for (size_t i = 0; i < self->context.slots->count && !found; i++) {
        if (self->worker_states[i].state == WORKER_WORKING) {
            char *path = scheduler_checkpoint_of(self, work, &self->worker_states[i].current, 0);
            found = checkpoint_has_draft(path);
            free(path);
        }
    }
    return found;
}

/* A trial that was past its last step finishes instead. */
static void on_end(scheduler *self, const scheduler_work *work, const worker_event *event) {
    worker_state *ended = &self->worker_states[event->worker];
    ablate_error error;
    if (json_array_size(json_object_get(event->reply, "outcomes")) != ended->current.count) {
        scheduler_tell_of_checkpoint(self, work, event->worker);
    } else if (scheduler_record_reply(self, work, event->worker, event->reply, &error) !=
               ABLATE_OK) {
        progress_say(self->context.display, "ablate: warning: %s", error.message);
    }
    ended->state = WORKER_IDLE;
}

void scheduler_wind_down(scheduler *self, const scheduler_work *work) {
    interrupt_long_trials(self, work);
    workers_linger(self->workers);
    const double start = clock_seconds();
    bool told = false;
    while (scheduler_count(self, WORKER_WORKING) > 0) {
        const double waited_s = clock_seconds() - start;
        if (waited_s > (is_writing(self, work) ? writing_limit_s : step_limit_s)) {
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
        if (event.kind != EVENT_QUIET &&
            self->worker_states[event.worker].state == WORKER_WORKING) {
            on_end(self, work, &event);
        }
        json_decref(event.reply);
    }
}
