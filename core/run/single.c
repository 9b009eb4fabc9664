#include "run/single.h"

#include "base/file.h"
#include "base/terminal.h"
#include "run/outcome.h"
#include "run/program.h"

#include <stdlib.h>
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

static ablate_status train(json_t **outcome, const single_request *request, ablate_error *error) {
    const json_t *config = request->setting->config;
    device_spec spec = {request->place->device, request->kernels, request->place->threads};
    engine *trainer = NULL;
    ablate_status status = engine_open(&trainer, request->plugins, &spec, config, error);
    if (status == ABLATE_OK) {
        status = engine_preflight(trainer, config, error);
    }
    if (status == ABLATE_OK) {
        const device *opened = engine_device(trainer);
        const ablate_device_info *info = opened->backend->info(opened->handle);
        fprintf(stderr, "Training on %s (kernels: %s).\n", info->name, info->kernels);
        bool on_terminal = isatty(STDERR_FILENO);
        char *name = trial_file_name(request->setting->name, NULL, request->seed);
        char *stem = path_join(request->folder, name);
        engine_job job = {&config, 1, request->seed, show_loss, &on_terminal, request->save, &stem};
        engine_result result;
        status = engine_train(trainer, &job, &result, error);
        *outcome = status == ABLATE_OK ? outcome_of_training(&result) : NULL;
        if (status == ABLATE_OK && result.status == TRIAL_OK && request->save.kinds) {
            terminal_say("Saved %s.*", stem);
        }
        free(stem);
        free(name);
    }
    engine_close(trainer);
    return status;
}

static ablate_status run_program(json_t **outcome, const single_request *request,
                                 ablate_error *error) {
    const plan *experiment = request->experiment;
    strings words = plan_command_words(request->setting->command, request->seed);
    char *path = NULL;
    ablate_status status = program_locate(&path, words.items[0], experiment, error);
    if (status == ABLATE_OK) {
        program_prepare_process();
        program_request program = {
            .words = &words,
            .folder = experiment->folder,
            .environment = &request->place->environment,
            .headline = json_string_value(json_object_get(experiment->rules, "metric")),
            .log = STDERR_FILENO,
            .lifeline = -1};
        *outcome = program_run(&program).outcome;
    }
    free(path);
    strings_free(&words);
    return status;
}

ablate_status single_run(json_t **outcome, const single_request *request, ablate_error *error) {
    *outcome = NULL;
    return request->setting->command ? run_program(outcome, request, error)
                                     : train(outcome, request, error);
}
