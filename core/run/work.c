#include "run/work.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "run/program.h"
#include "store/checkpoints.h"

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
