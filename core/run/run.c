#include "run/run.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "run/changes.h"
#include "run/project.h"
#include "run/rebuild.h"
#include "run/scheduler.h"
#include "run/stages.h"
#include "store/checkpoints.h"

#include <signal.h>
#include <unistd.h>

enum { MOST_REASONS_SHOWN = 12 };

typedef struct runner {
    const run_request *request;
    run_result *result;
    progress display;
    fingerprints *files;
    identities known;
    scheduler *workers;
    scheduler_work work;
    run_log *journal;
    json_t *rebuilds;  /* as in a plan */
    size_t parted;     /* settings that only the build parts from earlier results */
    queue_tally tally; /* over the finished stages */
} runner;

static json_t *plan_with_identities(const plan *experiment, const identities *known) {
    json_t *stored = plan_to_json(experiment);
    const json_t *settings = json_object_get(stored, "settings");
    for (size_t i = 0; i < experiment->setting_count; i++) {
        json_object_set_new(json_array_get(settings, i), "identity",
                            json_string(known->digests[i].hex));
    }
    json_object_set(stored, "sources", known->sources);
    return stored;
}

static void finish_identities(runner *self, identities *found, const plan *settings) {
    const run_request *request = self->request;
    const rebuild_context context = {settings, request->plugins, self->files,
                                     scheduler_device_fact(self->workers, "backend"),
                                     request->kernels};
    identities_finish(found, settings, request->plugins, self->files, context.backend,
                      context.kernels);
    self->parted += rebuild_carry_on(found, self->rebuilds, &context, self->result->store,
                                     request->folder, request->accept_rebuild);
}

static ablate_status set_deadline(runner *self, ablate_error *error) {
    strings devices = scheduler_device_types(self->workers);
    double seconds = 0;
    const ablate_status status = budget_seconds(&seconds, &self->request->limit, &devices, error);
    self->work.deadline = self->request->started_at + seconds;
    strings_free(&devices);
    return status;
}

/* The workers start first: files are hashed and records read while the devices open. */
static ablate_status start(runner *self, ablate_error *error) {
    const run_request *request = self->request;
    if (access(request->folder, F_OK) == 0 && !file_is_folder(request->folder)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: the run folder is a file; name another with --out",
                           request->folder);
    }
    scheduler_context context = {request->experiment, request->slots, request->kernels,
                                 request->folder,     self->files,    &self->display,
                                 self->journal};
    ablate_status status = scheduler_start(&self->workers, &context, error);
    if (status == ABLATE_OK) {
        status = identities_begin(&self->known, request->experiment, request->plugins, self->files,
                                  error);
    }
    if (status == ABLATE_OK) {
        status = records_read_folder(self->result->store, request->folder, error);
    }
    if (status == ABLATE_OK) {
        status = scheduler_await_devices(self->workers, error);
    }
    if (status == ABLATE_OK) {
        status = set_deadline(self, error);
    }
    if (status != ABLATE_OK) {
        return status;
    }
    finish_identities(self, &self->known, request->experiment);
    self->result->stored = plan_with_identities(request->experiment, &self->known);
    if (json_object_size(self->rebuilds) > 0) {
        json_object_set(self->result->stored, "rebuilds", self->rebuilds);
    }
    self->work.started_at = request->started_at;
    self->work.save = request->save;
    self->work.checkpoint_every_s = request->checkpoint_every_s;
    self->work.sources = self->known.sources;
    self->work.identities = self->known.digests;
    self->work.trials =
        queue_new(&(queue_context){request->experiment, self->known.digests, self->result->store,
                                   request->folder, request->retry_failed, request->save});
    return scheduler_preflight(self->workers, error);
}

static void tell_changes(runner *self) {
    const json_t *before = records_newest_plan(self->result->store, self->request->folder);
    plan_changes changes = changes_between(before, self->result->stored);
    if (changes.settings) {
        progress_say(&self->display,
                     "%zu setting%s changed since the last run. Earlier results stay in the "
                     "folder, but do not count for the new version:",
                     changes.settings, plural(changes.settings));
    }
    for (size_t i = 0; i < changes.reasons.count && i < MOST_REASONS_SHOWN; i++) {
        progress_say(&self->display, "  %s", changes.reasons.items[i]);
    }
    if (changes.reasons.count > MOST_REASONS_SHOWN) {
        progress_say(&self->display, "  and %zu more", changes.reasons.count - MOST_REASONS_SHOWN);
    }
    strings_free(&changes.reasons);
    if (self->parted && self->request->accept_rebuild) {
        progress_say(&self->display,
                     "Carrying on with an earlier build's results for %zu setting%s.", self->parted,
                     plural(self->parted));
    } else if (self->parted) {
        progress_say(&self->display,
                     "For %zu setting%s only ablate's build differs; --accept-rebuild carries on "
                     "with the earlier results.",
                     self->parted, plural(self->parted));
    }
}

/* Once for each version of the files, unless the user has thought of `depends` already. */
static void tell_what_counts(runner *self) {
    const plan_command *command = self->request->experiment->settings[0].command;
    const json_t *before = records_newest_plan(self->result->store, self->request->folder);
    if (command && command->depends.count == 0 &&
        !json_equal(json_object_get(before, "sources"), self->known.sources)) {
        char *sentence = project_describe(self->known.sources);
        progress_say(&self->display, "%s", sentence);
        free(sentence);
    }
}

static void tell_of_foreign_checkpoints(runner *self) {
    const run_request *request = self->request;
    const size_t count = checkpoints_count_foreign(request->folder, self->known.digests,
                                                   request->experiment->setting_count);
    if (count > 0) {
        progress_say(&self->display,
                     "Refusing %zu checkpoint%s of another configuration, build or data; left in "
                     "%s/checkpoints.",
                     count, plural(count), request->folder);
    }
}

static ablate_status open_folder(runner *self, ablate_error *error) {
    tell_changes(self);
    tell_what_counts(self);
    if (self->request->experiment->settings[0].command &&
        device_slots_leave_gpus_idle(self->request->slots)) {
        progress_say(&self->display, "ablate: warning: every job sees every GPU, so all may train "
                                     "on the first; --device cuda gives each job one of its own.");
    }
    tell_of_foreign_checkpoints(self);
    ablate_status status = trial_writer_open(&self->work.writer, self->request->folder, error);
    if (status == ABLATE_OK) {
        status = trial_writer_store_plan(self->work.writer, self->result->stored, error);
    }
    if (status == ABLATE_OK) {
        run_log_name(self->journal, trial_writer_name(self->work.writer), self->known.sources);
        self->work.locks = claims_open(self->request->folder);
    }
    return status;
}

static void tell_stage(runner *self, const stage *current) {
    size_t trials = queue_remaining(self->work.trials);
    text line = {0};
    text_printf(&line, "Running %zu trial%s", trials, plural(trials));
    const char *device_name = scheduler_device_fact(self->workers, "device");
    if (current->kind == STAGE_EXTRA_SEEDS) {
        text_printf(&line, " on more seeds, to reach a standard error of %s",
                    number_print(self->request->experiment->target_se).string);
    } else if (current->kind == STAGE_FRESH_SEEDS) {
        text_printf(&line, " of %zu chosen setting%s on fresh seeds", current->settings,
                    plural(current->settings));
    } else if (device_name) {
        text_printf(&line, " on %s (kernels: %s)", device_name,
                    scheduler_device_fact(self->workers, "kernels"));
    }
    if (self->request->slots->count > 1) {
        text_printf(&line, ", %zu at a time", self->request->slots->count);
    }
    if (trials) {
        progress_say(&self->display, "%s.", line.data);
    }
    text_free(&line);
}

/* Only the first stage is divided among shards. The others depend on all of its results, so they
 * fall to whichever run finds it complete. */
static ablate_status run_stage(runner *self, const stage *current, ablate_error *error) {
    shard whole = {0, 1};
    queue_fill(self->work.trials, current->seeds,
               current->kind == STAGE_SEEDS ? self->request->part : whole);
    tell_stage(self, current);
    ablate_status status = scheduler_drain(self->workers, &self->work, error);
    if (status == ABLATE_OK) {
        status = records_read_folder(self->result->store, self->request->folder, error);
    }
    self->result->over_budget = status == ABLATE_OK && queue_remaining(self->work.trials) > 0;
    queue_tally tally = queue_count(self->work.trials);
    self->tally.broken += tally.broken;
    self->tally.given_up += tally.given_up;
    self->tally.missing = tally.missing;
    return status;
}

static ablate_status run_stages(runner *self, ablate_error *error) {
    const plan *experiment = self->request->experiment;
    stage current = stage_first(experiment);
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK && current.kind != STAGE_END) {
        status = run_stage(self, &current, error);
        if (status != ABLATE_OK || self->tally.missing > 0 || self->result->over_budget) {
            break;
        }
        stage_advance(&current, experiment, self->result->stored, self->result->store);
    }
    if (status == ABLATE_OK && self->tally.missing > 0 && !self->result->over_budget &&
        (experiment->target_se > 0 || experiment->fresh_seeds.count > 0)) {
        progress_say(&self->display,
                     "The next stage needs %zu trial%s of other shards. The last shard to finish "
                     "in this folder runs it; or merge the folders and run again.",
                     self->tally.missing, plural(self->tally.missing));
    }
    if (current.capped) {
        progress_say(&self->display,
                     "The seeds ran out before every standard error was down to %s.",
                     number_print(experiment->target_se).string);
    }
    stage_free(&current);
    return status;
}

/* A file that a command writes, and that counts, would make the next run start afresh. */
static void warn_of_new_files(runner *self) {
    const run_request *request = self->request;
    identities later;
    ablate_error ignored;
    (void)identities_begin(&later, request->experiment, request->plugins, self->files, &ignored);
    strings names = fingerprints_appeared(self->files);
    const char *label = NULL;
    json_t *unused = NULL;
    json_object_foreach(later.sources, label, unused) {
        if (string_after(label, "file ") && !json_object_get(self->known.sources, label)) {
            strings_add(&names, string_after(label, "file "));
        }
    }
    for (size_t i = 0; i < names.count && i < MOST_REASONS_SHOWN; i++) {
        progress_say(&self->display,
                     "ablate: warning: %s appeared during the run, and the next run may count that "
                     "as a change. If it is an output, add !%s to command.depends.",
                     names.items[i], names.items[i]);
    }
    strings_free(&names);
    identities_free(&later);
}

static void tell_summary(runner *self, size_t ran) {
    const run_request *request = self->request;
    const plan *experiment = request->experiment;
    for (size_t i = 0; i < experiment->setting_count && self->tally.given_up; i++) {
        if (queue_has_given_up(self->work.trials, i)) {
            progress_say(&self->display, "Stopped %s early: it crashed at once, %d times in a row.",
                         plan_setting_label(&experiment->settings[i]), QUEUE_CRASHES_TO_GIVE_UP);
        }
    }
    if (self->tally.broken) {
        progress_say(&self->display,
                     "%zu trial%s crashed or timed out; --retry-failed runs failures again.",
                     self->tally.broken, plural(self->tally.broken));
    }
    if (self->result->over_budget) {
        size_t left = queue_remaining(self->work.trials);
        progress_say(&self->display,
                     "Stopped at the budget with %zu trial%s left; run again to continue.", left,
                     plural(left));
    } else if (ran == 0) {
        progress_say(&self->display, "Nothing to run; the results are in %s.", request->folder);
        return;
    }
    progress_say(&self->display, "Ran %zu trial%s in %.1f s; the results are in %s.", ran,
                 plural(ran), clock_seconds() - request->started_at, request->folder);
    warn_of_new_files(self);
}

ablate_status run_plan(run_result *result, const run_request *request, ablate_error *error) {
    *result = (run_result){.store = records_store_new()};
    runner self = {request, result, progress_on(stderr), fingerprints_new(),
                   .rebuilds = json_object()};
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
    self.journal = run_log_new(&(run_log_context){request->experiment, request->slots,
                                                  request->folder, &self.display,
                                                  request->started_at, request->sample_every_s});
    ablate_status status = start(&self, error);
    if (status == ABLATE_OK) {
        status = open_folder(&self, error);
    }
    if (status == ABLATE_OK) {
        status = run_stages(&self, error);
    }

    size_t ran = scheduler_trials_run(self.workers);
    result->signal = scheduler_signal(self.workers);
    result->broken = self.tally.broken;
    scheduler_free(self.workers);
    claims_close(self.work.locks);
    if (result->signal) {
        status = ABLATE_OK;
    } else if (status == ABLATE_BAD_INPUT && ran > 0) {
        status = ABLATE_FAILED;
    }
    ablate_error second;
    ablate_status closed =
        trial_writer_close(self.work.writer, status == ABLATE_OK ? error : &second);
    status = status == ABLATE_OK ? closed : status;

    if (result->signal) {
        progress_say(&self.display, "Interrupted after %zu trial%s; run again to continue.", ran,
                     plural(ran));
    } else if (status == ABLATE_OK) {
        tell_summary(&self, ran);
    }
    const char *ending = result->over_budget ? "stopped at the budget" : "done";
    ending = result->signal ? "interrupted" : ending;
    run_log_close(self.journal, status == ABLATE_OK ? ending : error->message);
    queue_free(self.work.trials);
    identities_free(&self.known);
    json_decref(self.rebuilds);
    fingerprints_free(self.files);
    return status;
}

void run_result_free(run_result *result) {
    records_store_free(result->store);
    json_decref(result->stored);
    *result = (run_result){0};
}
