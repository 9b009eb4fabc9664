#include "run/foreground.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "run/interrupt.h"
#include "run/outcome.h"
#include "run/program.h"
#include "run/rebuild.h"
#include "store/checkpoint_file.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { LINES_OF_LOSS = 20 };

/* A terminal sees every step in place, and keeps the lines that a file gets. */
static void show_loss(void *on_terminal, int64_t step, int64_t steps, double loss) {
    bool in_place = *(const bool *)on_terminal;
    bool lasting = step == 1 || step * LINES_OF_LOSS / steps > (step - 1) * LINES_OF_LOSS / steps;
    if (lasting || in_place) {
        fprintf(stderr, "step %lld/%lld  loss %-10.4f%c", (long long)step, (long long)steps, loss,
                lasting ? '\n' : '\r');
    }
}

/* The same as a run gives the setting, so that either can finish what the other began. `earlier` is
 * the checkpoint's identity if only the build differs. */
static ablate_status identify(identities *known, hash *earlier, const foreground_request *request,
                              const engine *trainer, ablate_error *error) {
    plan alone = *request->experiment;
    alone.settings = (plan_setting *)request->setting;
    alone.setting_count = 1;
    fingerprints *files = fingerprints_new();
    const ablate_status status = identities_begin(known, &alone, request->plugins, files, error);
    if (status == ABLATE_OK) {
        const rebuild_context context = {&alone, request->plugins, files,
                                         engine_device(trainer)->backend_name, request->kernels};
        identities_finish(known, &alone, request->plugins, files, context.backend,
                          request->kernels);
        *earlier = rebuild_match_checkpoint(known, &context, request->checkpoint);
    }
    fingerprints_free(files);
    return status;
}

/* Better now than when there is something to save. */
static ablate_status check_writable(const char *path, ablate_error *error) {
    if (!path_name(path)[0] || file_is_folder(path)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--checkpoint takes a file's name, not '%s'",
                           path);
    }
    AUTO_FREE char *folder = path_folder(path);
    return folder_create(folder) && access(folder, W_OK) == 0
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "%s: cannot save a checkpoint there: %s",
                             path, strerror(errno));
}

static ablate_status train_with_checkpoint(engine *trainer, engine_job job, engine_result *result,
                                           const foreground_request *request, ablate_error *error) {
    AUTO(identities) known = {0};
    hash earlier = {""};
    TRY(check_writable(request->checkpoint, error));
    TRY(identify(&known, &earlier, request, trainer, error));
    if (earlier.hex[0] && !request->accept_rebuild) {
        return ablate_fail(
            error, ABLATE_BAD_INPUT,
            "%s: cannot resume from this checkpoint: it is of another build of ablate\n"
            "--accept-rebuild carries on with it; or move it away to start the trial afresh",
            request->checkpoint);
    }
    if (earlier.hex[0]) {
        terminal_say("Carrying on from an earlier build of ablate.");
    }
    const double every_s = request->checkpoint_every_s;
    checkpointing keeping = {.path = request->checkpoint,
                             .identity = known.digests[0].hex,
                             .sources = known.sources,
                             .accepted_identity = earlier.hex[0] ? earlier.hex : NULL,
                             .every_s = every_s > 0 ? every_s : INFINITY,
                             .must_stop = interrupt_is_pending};
    job.checkpoint = &keeping;
    (void)signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then like a full disk */
    interrupt_defer(0);
    const ablate_status status = engine_train(trainer, &job, result, error);
    if (keeping.stopped) {
        interrupt_deliver();
    }
    if (status == ABLATE_OK) {
        checkpoint_remove(request->checkpoint);
    }
    return status;
}

static ablate_status train(json_t **outcome, const foreground_request *request,
                           ablate_error *error) {
    const json_t *config = request->setting->config;
    device_spec spec = {request->place->device, request->kernels, request->place->threads};
    AUTO_POINTER(engine) *trainer = NULL;
    TRY(engine_open(&trainer, request->plugins, &spec, config, error));
    const ablate_status readiness = engine_preflight(trainer, config, error);
    AUTO(strings) notes = engine_take_notes(trainer);
    for (size_t i = 0; i < notes.count; i++) {
        terminal_say("%s", notes.items[i]);
    }
    TRY(readiness);
    const device *opened = engine_device(trainer);
    const ablate_device_info *info = opened->backend->info(opened->handle);
    fprintf(stderr, "Training on %s (kernels: %s).\n", info->name, info->kernels);
    bool on_terminal = isatty(STDERR_FILENO);
    AUTO_FREE char *name = trial_file_name(request->setting->name, NULL, request->seed);
    AUTO_FREE char *stem = path_join(request->folder, name);
    engine_job job = {&config, 1, request->seed, show_loss, &on_terminal, request->save, &stem};
    engine_result result = {0};
    TRY(request->checkpoint ? train_with_checkpoint(trainer, job, &result, request, error)
                            : engine_train(trainer, &job, &result, error));
    *outcome = outcome_of_training(&result);
    if (result.status == TRIAL_OK && request->save.kinds) {
        terminal_say("Saved %s.*", stem);
    }
    return ABLATE_OK;
}

static ablate_status run_program(json_t **outcome, const foreground_request *request,
                                 ablate_error *error) {
    AUTO_FREE char *stem = trial_file_name(request->setting->name, NULL, request->seed);
    json_auto_t *trial = program_request(request->experiment, request->setting, request->seed,
                                         &request->place->environment, stem,
                                         save_wanted(request->save, SAVED_CURVES));
    AUTO_FREE char *path = NULL;
    TRY(program_locate(&path, json_string_value(json_array_get(json_object_get(trial, "words"), 0)),
                       request->experiment, error));
    program_prepare_process();
    program_host host = {request->experiment->folder, request->folder, .lifeline = -1};
    json_auto_t *reply = program_run(&host, trial, STDERR_FILENO);
    program_host_close(&host);
    *outcome = json_incref(json_array_get(json_object_get(reply, "outcomes"), 0));
    return ABLATE_OK;
}

ablate_status foreground_run(json_t **outcome, const foreground_request *request,
                             ablate_error *error) {
    *outcome = NULL;
    return request->setting->command ? run_program(outcome, request, error)
                                     : train(outcome, request, error);
}
