#include "run/run.h"

#include "analysis/rounds.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "run/auto_jobs.h"
#include "run/project.h"
#include "run/rebuild.h"
#include "run/work.h"
#include "store/checkpoints.h"
#include "store/run_folder.h"
#include "store/stored_plan.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { MOST_REASONS_SHOWN = 12 };

static const double idle_power_share = 0.6;

typedef struct runner {
    const run_request *request;
    run_result *result;
    progress display;
    fingerprints *files;
    identities known;
    run_work work;
    auto_jobs tuning;
    run_log *journal;
    size_t parted;     /* settings that only the build parts from earlier results */
    size_t identified; /* the settings that `known` covers */
    rounds schedule;
    queue_tally tally;    /* over the finished rounds */
    bool stored;          /* some version of the plan is in the folder */
    double leader_due_at; /* the best so far is not worked out again before then */
} runner;

static void finish_identities(runner *self, identities *found, const plan *settings) {
    const run_request *request = self->request;
    const rebuild_context context = {settings, request->plugins, self->files,
                                     worker_pool_device_fact(self->work.pool, "backend"),
                                     request->kernels};
    identities_finish(found, settings, request->plugins, self->files, context.backend,
                      context.kernels);
    self->parted += rebuild_carry_on(found, request->experiment->rebuilds, &context,
                                     self->result->store, request->folder, request->accept_rebuild);
}

static void note_identities(runner *self) {
    plan *experiment = self->request->experiment;
    for (; self->identified < experiment->setting_count; self->identified++) {
        experiment->settings[self->identified].identity =
            string_copy(self->known.digests[self->identified].hex);
    }
    json_decref(experiment->sources);
    experiment->sources = json_incref(self->known.sources);
    self->work.identities = self->known.digests;
}

/* For the points that a search has added. */
static ablate_status identify_new_settings(runner *self, ablate_error *error) {
    const run_request *request = self->request;
    plan added = *request->experiment;
    added.settings += self->identified;
    added.setting_count -= self->identified;
    if (added.setting_count == 0) {
        return ABLATE_OK;
    }
    AUTO(identities) found = {0};
    TRY(identities_begin(&found, &added, request->plugins, self->files, error));
    finish_identities(self, &found, &added);
    self->known.digests =
        memory_resize(self->known.digests, request->experiment->setting_count, sizeof(hash));
    memcpy(self->known.digests + self->identified, found.digests,
           added.setting_count * sizeof(hash));
    (void)json_object_update(self->known.sources, found.sources);
    note_identities(self);
    queue_extend(self->work.trials, self->known.digests);
    return ABLATE_OK;
}

static ablate_status set_deadline(runner *self, ablate_error *error) {
    AUTO(strings) devices = worker_pool_device_types(self->work.pool);
    double seconds = 0;
    const ablate_status status = budget_seconds(&seconds, &self->request->limit, &devices, error);
    self->work.deadline = self->request->started_at + seconds;
    return status;
}

static ablate_status open_folder(runner *self, ablate_error *error) {
    if (self->request->experiment->settings[0].command &&
        device_slots_leave_gpus_idle(self->request->slots)) {
        progress_say(&self->display, "ablate: warning: every job sees every GPU, so all may train "
                                     "on the first; --device cuda gives each job one of its own.");
    }
    TRY(trial_writer_open(&self->work.writer, self->request->folder, error));
    run_log_name(self->journal, trial_writer_name(self->work.writer), self->known.sources);
    self->work.locks = claims_open(self->request->folder);
    return ABLATE_OK;
}

/* The workers start first: files are hashed and records read while the devices open. */
static ablate_status start(runner *self, ablate_error *error) {
    const run_request *request = self->request;
    if (access(request->folder, F_OK) == 0 && !file_is_folder(request->folder)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s: the run folder is a file; name another with --out",
                           request->folder);
    }
    worker_pool_context context = {request->experiment, request->slots,  request->kernels,
                                   request->folder,     self->files,     &self->display,
                                   self->journal,       request->plugins};
    TRY(worker_pool_start(&self->work.pool, &context, error));
    TRY(identities_begin(&self->known, request->experiment, request->plugins, self->files, error));
    TRY(records_read_folder(self->result->store, request->folder, error));
    TRY(worker_pool_await_devices(self->work.pool, error));
    TRY(set_deadline(self, error));
    request->experiment->rebuilds = json_object();
    finish_identities(self, &self->known, request->experiment);
    note_identities(self);
    self->work.started_at = request->started_at;
    self->work.save = request->save;
    self->work.checkpoint_every_s = request->checkpoint_every_s;
    self->work.pool->sources = self->known.sources;
    self->work.trials =
        queue_new(&(queue_context){request->experiment, self->known.digests, self->result->store,
                                   request->folder, request->retry_failed, request->save});
    TRY(worker_pool_preflight(self->work.pool, error));
    return open_folder(self, error);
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
        AUTO_FREE char *sentence =
            project_describe(self->known.sources, self->request->experiment->folder);
        progress_say(&self->display, "%s", sentence);
    }
}

static void tell_of_foreign_checkpoints(runner *self) {
    const run_request *request = self->request;
    const size_t count = checkpoints_count_foreign(request->folder, self->known.digests,
                                                   request->experiment->setting_count);
    if (count > 0) {
        AUTO_FREE char *folder = run_folder_path(request->folder, RUN_CHECKPOINTS, "%s", "");
        progress_say(&self->display,
                     "Refusing %zu checkpoint%s of another configuration, build or data; left in "
                     "%s",
                     count, plural(count), folder);
    }
}

/* A resumed run first goes through the rounds that are on record, and only then gets here. */
static ablate_status store_plan(runner *self, ablate_error *error) {
    json_t *current = plan_to_json(self->request->experiment);
    const bool changed = !json_equal(current, self->result->stored);
    json_decref(self->result->stored);
    self->result->stored = current;
    if (!self->stored) {
        tell_changes(self);
        tell_what_counts(self);
        tell_of_foreign_checkpoints(self);
        self->stored = true;
    }
    return changed ? trial_writer_store_plan(self->work.writer, current, error) : ABLATE_OK;
}

/* The analysis is of all trials, so it gets a twentieth of the time at most. */
static void show_best_so_far(void *context, size_t setting) {
    runner *self = context;
    const double now = clock_seconds();
    ablate_error ignored;
    if (now < self->leader_due_at ||
        records_read_folder(self->result->store, self->request->folder, &ignored) != ABLATE_OK) {
        return;
    }
    AUTO_FREE char *leader = rounds_describe_leader(&self->schedule, setting);
    if (leader) {
        snprintf(self->display.leader, sizeof self->display.leader, "best so far: %s", leader);
    }
    self->leader_due_at = now + (20 * (clock_seconds() - now));
}

static void tell_round(runner *self) {
    const rounds *current = &self->schedule;
    const plan *experiment = self->request->experiment;
    const bool searching = current->kind <= ROUND_SEARCH && experiment->search != SEARCH_GRID;
    const bool continued = searching && self->display.after > 0;
    const size_t per_point = experiment->race ? current->seed_count : experiment->seeds.count;
    self->display.before = continued ? self->display.before : 0;
    self->display.after = searching ? experiment->points_left * per_point /
                                          (current->by_group ? current->shard_count : 1)
                                    : 0;
    self->work.on_trial = searching && self->display.has_bar ? show_best_so_far : NULL;
    self->work.context = self;
    if (continued) {
        return;
    }
    self->display.leader[0] = '\0';
    const size_t trials = queue_remaining(self->work.trials) + self->display.after;
    AUTO(text) line = {0};
    text_printf(&line, "Running %zu trial%s", trials, plural(trials));
    const char *device_name = worker_pool_device_fact(self->work.pool, "device");
    if (current->kind == ROUND_EXTRA) {
        text_printf(&line, " on more seeds, to reach a standard error of %s",
                    number_print(experiment->target_se).string);
    } else if (current->kind == ROUND_RACE) {
        text_printf(&line, " of the %zu setting%s still in the race", current->settings,
                    plural(current->settings));
    } else if (current->kind == ROUND_FRESH) {
        text_printf(&line, " of %zu chosen setting%s on fresh seeds", current->settings,
                    plural(current->settings));
    } else if (device_name) {
        text_printf(&line, " on %s (kernels: %s)", device_name,
                    worker_pool_device_fact(self->work.pool, "kernels"));
    }
    if (self->request->slots->count > 1) {
        text_printf(&line, ", %zu at a time", self->request->slots->count);
    }
    progress_say(&self->display, "%s.", line.data);
}

/* Only the first round is divided among shards. The others depend on all of its results, so they
 * fall to whichever run finds it complete. */
static ablate_status run_round(runner *self, ablate_error *error) {
    const bool divided = self->schedule.kind == ROUND_FIRST && !self->schedule.by_group;
    queue_fill(self->work.trials, self->schedule.seeds,
               divided ? self->request->part : (shard){0, 1});
    const size_t trials = queue_remaining(self->work.trials);
    ablate_status status = trials ? store_plan(self, error) : ABLATE_OK;
    if (status == ABLATE_OK && self->request->slots->automatic) {
        status = auto_jobs_tune(&self->tuning, self->work.pool, trials, error);
    }
    if (status == ABLATE_OK && trials) {
        tell_round(self);
        status = scheduler_drain(&self->work, error);
        self->display.before += trials;
    }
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

static void tell_what_is_left(runner *self) {
    const plan *experiment = self->request->experiment;
    const bool has_more = experiment->target_se > 0 || experiment->fresh_seeds.count > 0 ||
                          experiment->race || experiment->points_left > 0;
    const size_t count = self->tally.missing ? self->tally.missing : self->schedule.awaited;
    if (count > 0 && has_more && !self->result->over_budget) {
        progress_say(&self->display,
                     "The next stage needs %zu %s%s of other shards. The last shard to finish "
                     "in this folder runs it; or merge the folders and run again.",
                     count, self->tally.missing ? "trial" : "search",
                     self->tally.missing || count == 1 ? plural(count) : "es");
    }
    if (self->schedule.capped) {
        progress_say(&self->display,
                     "The seeds ran out before every standard error was down to %s.",
                     number_print(experiment->target_se).string);
    }
}

static ablate_status run_rounds(runner *self, ablate_error *error) {
    const run_request *request = self->request;
    self->schedule = (rounds){request->experiment, request->plugins, self->result->store,
                              request->part.index, request->part.count};
    rounds_begin(&self->schedule);
    while (self->schedule.kind != ROUND_END) {
        TRY(run_round(self, error));
        if (self->tally.missing > 0 || self->result->over_budget) {
            break;
        }
        rounds_advance(&self->schedule);
        TRY(identify_new_settings(self, error));
    }
    const ablate_status status = store_plan(self, error);
    tell_what_is_left(self);
    return status;
}

/* A file that a command writes, and that counts, would make the next run start afresh. */
static void warn_of_new_files(runner *self) {
    const run_request *request = self->request;
    AUTO(identities) later = {0};
    ablate_error ignored;
    (void)identities_begin(&later, request->experiment, request->plugins, self->files, &ignored);
    AUTO(strings) names = fingerprints_appeared(self->files);
    FOR_EACH_MEMBER (label, unused, later.sources) {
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
}

/* Power tells how full a GPU is; its "use" only tells whether any kernel runs. */
static void tell_of_idle_gpus(runner *self) {
    const device_slot_list *slots = self->request->slots;
    if (!worker_pool_uses_threads(self->work.pool) || slots->automatic || slots->items[0].shared ||
        self->work.trials_run <= slots->count) {
        return;
    }
    const double share = run_log_power_share(self->journal);
    if (share < idle_power_share) {
        progress_say(&self->display,
                     "These trials leave much of the GPU idle: it drew %.0f%% of its power limit. "
                     "--jobs auto runs several at a time.",
                     100 * share);
    }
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
    runner self = {request, result, progress_on(stderr), fingerprints_new()};
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */
    self.journal = run_log_new(&(run_log_context){request->experiment, request->slots,
                                                  request->folder, &self.display,
                                                  request->started_at, request->sample_every_s});
    ablate_status status = start(&self, error);
    if (status == ABLATE_OK) {
        status = run_rounds(&self, error);
        rounds_free(&self.schedule);
    }
    if (status == ABLATE_OK) {
        tell_of_idle_gpus(&self);
    }

    size_t ran = self.work.trials_run;
    result->signal = worker_pool_signal(self.work.pool);
    result->broken = self.tally.broken;
    worker_pool_free(self.work.pool);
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
    strings_free(&self.work.solitary);
    identities_free(&self.known);
    fingerprints_free(self.files);
    return status;
}

void run_result_free(run_result *result) {
    records_store_free(result->store);
    json_decref(result->stored);
    *result = (run_result){0};
}
