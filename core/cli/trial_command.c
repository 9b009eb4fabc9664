#include "base/grid.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "data/supply.h"
#include "run/foreground.h"
#include "run/outcome.h"
#include "run/python.h"
#include "store/checkpoints.h"

typedef struct trial_options {
    const char *setting, *seed, *device, *kernels;
    const char *save, *out, *checkpoint, *checkpoint_every;
    double curve_epochs;
    cli_words set_flags;
    bool accept_rebuild, offline;
    int format;
} trial_options;

static const ablate_option flags[] = {
    {CLI_FLAG("setting NAME", trial_options, setting, TEXT),
     .help = "One of those that 'ablate check' lists (default: the first)"},
    {CLI_FLAG("seed N", trial_options, seed, TEXT),
     .help = "Any seed (default: the setting's first)"},
    SET_FLAG(trial_options),
    {CLI_FLAG("device NAME", trial_options, device, TEXT), .preset = "auto",
     .help = "auto, cpu, cuda or cuda:N"},
    KERNELS_FLAG(trial_options),
    SAVE_FLAG(trial_options),
    CURVE_EPOCHS_FLAG(trial_options),
    {CLI_FLAG("out DIR", trial_options, out, TEXT), .preset = ".", .help = "Where saved files go"},
    {CLI_FLAG("checkpoint FILE", trial_options, checkpoint, TEXT),
     .help = "Save the training there when interrupted, and resume from it if it exists"},
    {CLI_FLAG("checkpoint-every TIME", trial_options, checkpoint_every, TEXT),
     .help = "Also save it so often (default: 10min), or never"},
    ACCEPT_REBUILD_FLAG(trial_options),
    OFFLINE_FLAG(trial_options),
    FORMAT_FLAG(trial_options),
    {0},
};

static ablate_status choose_seed(foreground_request *request, const trial_options *options,
                                 ablate_error *error) {

    const seed_list *seeds = &request->setting->seeds;
    int64_t seed = seeds->count ? (int64_t)seeds->items[0] : 0;
    if (options->seed && (!number_parse_int(options->seed, &seed) || seed < 0)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--seed takes a whole number from 0, not '%s'",
                           options->seed);
    }
    request->seed = (uint64_t)seed;
    return ABLATE_OK;
}

static ablate_status choose_checkpoint(foreground_request *request, const trial_options *options,
                                       ablate_error *error) {
    request->checkpoint = options->checkpoint;
    request->accept_rebuild = options->accept_rebuild;
    if (options->checkpoint_every && !options->checkpoint) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--checkpoint-every needs --checkpoint FILE");
    }
    if (options->checkpoint && request->setting->command) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--checkpoint needs the built-in trainer; a [command] keeps its own");
    }
    return checkpoints_parse_interval(&request->checkpoint_every_s, options->checkpoint_every,
                                      error);
}

static void print_outcome(const foreground_request *request, json_t *outcome, grid_format format) {
    grid *table = grid_new(NULL);
    json_t *metrics = json_object_get(outcome, "metrics");

    grid_columns(table, "setting,>seed,status");
    FOR_EACH_MEMBER (name, value, metrics) {
        grid_column(table, name, GRID_RIGHT);
    }
    grid_name(table, request->setting->name);
    grid_number(table, (double)request->seed, "%llu", (unsigned long long)request->seed);
    grid_text(table, "%s", trial_status_name(outcome_status(outcome)));
    FOR_EACH_MEMBER (name, value, metrics) {
        grid_number(table, json_number_value(value), "%.6g", json_number_value(value));
    }
    grid_show(stdout, table, format);
}

static ablate_status run(cli_call *call, ablate_error *error) {
    const trial_options *options = call->options;
    AUTO(cli_experiment) loaded = {0};
    TRY(cli_experiment_load(&loaded, call->operands.items[0], NULL, options->set_flags, error));
    foreground_request request = {.experiment = loaded.experiment,
                                  .plugins = loaded.plugins,
                                  .kernels = options->kernels,
                                  .folder = options->out};
    TRY(cli_experiment_setting(&request.setting, &loaded, options->setting, error));
    TRY(choose_seed(&request, options, error));
    AUTO(strings) objects = python_objects(request.setting, 1, loaded.plugins);
    TRY(python_enter(&objects, error));
    TRY(cli_save_request(&request.save, options->save, options->curve_epochs, loaded.plugins,
                         request.setting, 1, error));
    TRY(choose_checkpoint(&request, options, error));
    AUTO(device_slot_list) slots = {0};
    TRY(device_slots_deal(&slots, options->device, 1, loaded.plugins, error));
    request.place = slots.items;
    TRY(data_supply(loaded.plugins, request.setting, 1, options->offline, error));

    json_auto_t *outcome = NULL;
    TRY(foreground_run(&outcome, &request, error));
    print_outcome(&request, outcome, (grid_format)options->format);
    if (outcome_status(outcome) == TRIAL_CRASHED) {
        return ablate_fail(error, ABLATE_FAILED, "the trial crashed: %s", outcome_cause(outcome));
    }
    if (outcome_cause(outcome)) {
        fprintf(stderr, "The trial diverged: %s\n", outcome_cause(outcome));
    }
    return ABLATE_OK;
}

const cli_command trial_command = {
    .name = "trial",
    .summary = "Run one trial in this process, with live loss; nothing is recorded",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(trial_options),
    .example = "ablate trial experiments/demo.ini --seed 3\n"
               "gdb --args ablate trial experiments/airbench-ablation.ini --setting no-tta",
    .run = run,
};
