#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "cli/commands.h"
#include "cli/experiment.h"
#include "data/supply.h"
#include "probe/minimum.h"
#include "render/print.h"
#include "run/run.h"
#include "store/checkpoints.h"

typedef struct run_options {
    const char *out, *seeds, *device, *kernels, *shard, *limit;
    const char *save, *checkpoint_every;
    double curve_epochs;
    cli_words set_flags;
    int64_t jobs;
    double sample_every_s;
    bool retry_failed, accept_rebuild, offline;
    int format;
} run_options;

static const ablate_option flags[] = {
    {CLI_FLAG("out DIR", run_options, out, TEXT),
     .help = "The run folder (default: runs/NAME, after the file)"},
    SEEDS_FLAG(run_options),
    SET_FLAG(run_options),
    {CLI_FLAG("device LIST", run_options, device, TEXT), .preset = "auto",
     .help = "auto, cpu, cuda for all GPUs, or some such as cuda:0,cuda:1"},
    {CLI_FLAG("jobs N", run_options, jobs, INT), .min = 1, .max = DEVICE_SLOTS_MOST,
     .help = "Trials at a time, over all devices (default: one on each)"},
    {CLI_FLAG("shard I/N", run_options, shard, TEXT),
     .help = "Run only part I of N of the trials, with I from 0"},
    {CLI_FLAG("budget AMOUNT", run_options, limit, TEXT),
     .help = "Start no trial once a time (10min) or a sum (0.5USD) is spent"},
    RETRY_FAILED_FLAG(run_options),
    ACCEPT_REBUILD_FLAG(run_options),
    KERNELS_FLAG(run_options),
    SAVE_FLAG(run_options),
    CURVE_EPOCHS_FLAG(run_options),
    {CLI_FLAG("checkpoint-every TIME", run_options, checkpoint_every, TEXT),
     .help = "How often long trials save, besides when interrupted (default: 10min), or never"},
    {CLI_FLAG("sample-every SECONDS", run_options, sample_every_s, REAL), .preset = "1",
     .max = 3600, .help = "How often to note the GPUs' use and power; 0: never"},
    OFFLINE_FLAG(run_options),
    FORMAT_FLAG(run_options),
    {0},
};

static ablate_status parse_shard(shard *part, const char *written, ablate_error *error) {
    *part = (shard){0, 1};
    if (!written) {
        return ABLATE_OK;
    }
    strings numbers = string_split(written, "/");
    int64_t index = 0;
    int64_t count = 0;
    bool valid = numbers.count == 2 && number_parse_int(numbers.items[0], &index) &&
                 number_parse_int(numbers.items[1], &count) && index >= 0 && index < count;
    strings_free(&numbers);
    if (!valid) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--shard takes I/N with I from 0 to N - 1, such as 0/4, not '%s'",
                           written);
    }
    *part = (shard){(size_t)index, (size_t)count};
    return ABLATE_OK;
}

static int run_and_print(const run_request *request, grid_format format) {
    run_result result;
    ablate_error error;
    ablate_status status = run_plan(&result, request, &error);
    if (status == ABLATE_OK && !result.signal &&
        print_plan(stdout, request->folder, result.store, result.stored, format, &error) !=
            ABLATE_OK) {
        status = ABLATE_FAILED;
    }
    int exit_status = cli_finish(status, &error);
    if (result.signal) {
        exit_status = CLI_EXIT_SIGNAL + result.signal;
    } else if (status == ABLATE_OK && result.over_budget) {
        exit_status = CLI_EXIT_BUDGET;
    } else if (status == ABLATE_OK && result.broken) {
        exit_status = CLI_EXIT_FAILED;
    }
    run_result_free(&result);
    return exit_status;
}

static int run(const void *given, cli_words operands) {
    const run_options *options = given;
    device_slot_list slots = {0};
    run_request request = {.slots = &slots,
                           .kernels = options->kernels,
                           .retry_failed = options->retry_failed,
                           .accept_rebuild = options->accept_rebuild,
                           .sample_every_s = options->sample_every_s,
                           .started_at = clock_seconds()};
    cli_experiment loaded = {0};
    ablate_error error;
    ablate_status status = parse_shard(&request.part, options->shard, &error);
    if (status == ABLATE_OK) {
        status = budget_parse(&request.limit, options->limit, &error);
    }
    if (status == ABLATE_OK) {
        status = checkpoints_parse_interval(&request.checkpoint_every_s, options->checkpoint_every,
                                            &error);
    }
    if (status == ABLATE_OK) {
        status = cli_experiment_load(&loaded, operands.items[0], options->seeds, options->set_flags,
                                     &error);
    }
    if (status == ABLATE_OK) {
        status =
            cli_save_request(&request.save, options->save, options->curve_epochs, loaded.plugins,
                             loaded.experiment->settings, loaded.experiment->setting_count, &error);
    }
    if (status == ABLATE_OK) {
        status = device_slots_deal(&slots, options->device, (size_t)options->jobs, loaded.plugins,
                                   &error);
    }
    if (status == ABLATE_OK) {
        status = minimum_demand(loaded.experiment->minimum, options->device, &error);
    }
    if (status == ABLATE_OK) {
        status = data_supply(loaded.plugins, loaded.experiment->settings,
                             loaded.experiment->setting_count, options->offline, &error);
    }
    int exit_status = cli_finish(status, &error);
    if (status == ABLATE_OK) {
        char *usual_folder = path_join("runs", loaded.experiment->name);
        request.experiment = loaded.experiment;
        request.plugins = loaded.plugins;
        request.folder = options->out ? options->out : usual_folder;
        exit_status = run_and_print(&request, (grid_format)options->format);
        free(usual_folder);
    }
    budget_free(&request.limit);
    device_slots_free(&slots);
    cli_experiment_free(&loaded);
    return exit_status;
}

const cli_command run_command = {
    .name = "run",
    .summary = "Run an experiment's missing trials, then print its tables",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(run_options),
    .example = "ablate run experiments/demo.ini\n"
               "ablate run experiments/lookahead.ini --seeds 100 --device cuda:0,cuda:1",
    .run = run,
};
