#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "inspect/subject.h"
#include "run/python.h"

typedef struct bench_options {
    int64_t batch, side, threads, repeats;
    const char *setting, *widths, *device, *kernels;
    cli_words set_flags;
    int format;
    bool fp8;
} bench_options;

#define USUAL_RECIPE "experiments/recipes/airbench94.ini"

enum { MAX_WIDTH = 4096, MAX_GROUPS = 8, CPU_BATCH = 64 };

static const ablate_option flags[] = {
    {CLI_FLAG("setting NAME", bench_options, setting, TEXT),
     .help = "The setting to time (default: the first)"},
    SET_FLAG(bench_options),
    {CLI_FLAG("batch N", bench_options, batch, INT), .min = 1, .max = 65536,
     .help = "Examples in a batch (default: the file's; without one, 64 on the CPU)"},
    {CLI_FLAG("side N", bench_options, side, INT), .min = 3, .max = 512,
     .help = "Height and width of the images (default: the data set's)"},
    {CLI_FLAG("widths LIST", bench_options, widths, TEXT), .help = "As --set model.widths=LIST"},
    {CLI_FLAG("fp8", bench_options, fp8, SWITCH), .help = "As --set model.fp8=true"},
    {CLI_FLAG("device NAME", bench_options, device, TEXT), .preset = "auto",
     .help = "auto, cpu, cuda or cuda:N"},
    {CLI_FLAG("kernels NAME", bench_options, kernels, TEXT),
     .help = "Force a kernel path: hopper, ampere or general (default: the fastest)"},
    {CLI_FLAG("threads N", bench_options, threads, INT), .min = 1, .max = 1024,
     .help = "CPU threads (default: all)"},
    {CLI_FLAG("repeats N", bench_options, repeats, INT), .min = 1, .max = 10000,
     .help = "Timings of each op (default: 15; on the CPU 3)"},
    FORMAT_FLAG(bench_options),
    {0},
};

static ablate_status add_widths(strings *sets, const bench_options *options, ablate_error *error) {
    AUTO(strings) words = string_split(options->widths, " ,");
    const int groups = (int)words.count;
    bool valid = groups >= 1 && groups <= MAX_GROUPS;
    for (size_t i = 0; valid && i < words.count; i++) {
        int64_t width = 0;
        valid = number_parse_int(words.items[i], &width) && width >= 1 && width <= MAX_WIDTH;
    }
    AUTO_FREE char *list = strings_join(&words, " ");
    strings_printf(sets, "model.widths=%s", list);
    return valid ? ABLATE_OK
                 : ablate_fail(error, ABLATE_BAD_INPUT,
                               "--widths takes 1 to %d whole numbers from 1 to %d, such as "
                               "64,256,256, not '%s'",
                               MAX_GROUPS, MAX_WIDTH, options->widths);
}

static ablate_status load(cli_experiment *loaded, const bench_options *options, cli_words operands,
                          ablate_error *error) {
    AUTO(strings) sets = strings_of(options->set_flags.items, options->set_flags.count);
    if (options->batch) {
        strings_printf(&sets, "train.batch_size=%d", (int)options->batch);
    }
    if (options->fp8) {
        strings_add(&sets, "model.fp8=true");
    }
    TRY(options->widths ? add_widths(&sets, options, error) : ABLATE_OK);
    AUTO_FREE char *file =
        operands.count ? string_copy(operands.items[0]) : path_shipped(USUAL_RECIPE);
    TRY(cli_experiment_load(loaded, file, NULL, (cli_words){(const char **)sets.items, sets.count},
                            error));
    AUTO(strings) objects = python_objects(loaded->experiment->settings,
                                           loaded->experiment->setting_count, loaded->plugins);
    return python_enter(&objects, error);
}

static ablate_status print_timings(subject *model, const bench_options *options, bool has_file,
                                   ablate_error *error) {
    const device_spec spec = {options->device, options->kernels, (int32_t)options->threads};
    AUTO_POINTER(engine) *trainer = NULL;
    TRY(engine_open(&trainer, model->plugins, &spec, NULL, error));
    if (engine_device(trainer)->warning.message[0]) {
        terminal_say("%s", engine_device(trainer)->warning.message);
    }
    const bool on_cpu = string_equal(engine_device(trainer)->backend_name, "cpu");
    const int usual_repeats = on_cpu ? 3 : 15;
    if (on_cpu && !has_file && !options->batch) {
        model->batch_size = CPU_BATCH;
    }
    if (options->side && model->data.kind == ABLATE_DATA_IMAGES) {
        model->data.height = model->data.width = (int32_t)options->side;
    }
    grid *table = NULL;
    const ablate_status status = subject_bench(
        &table, model, trainer, options->repeats ? (int)options->repeats : usual_repeats, error);
    grid_show(stdout, table, (grid_format)options->format);

    return status;
}

static ablate_status run(cli_call *call, ablate_error *error) {
    const bench_options *options = call->options;
    AUTO(cli_experiment) loaded = {0};
    const plan_setting *setting = NULL;
    AUTO(subject) model = {0};
    TRY(load(&loaded, options, call->operands, error));
    TRY(cli_experiment_setting(&setting, &loaded, options->setting, error));
    TRY(subject_open(&model, loaded.plugins, setting->config, error));
    return print_timings(&model, options, call->operands.count > 0, error);
}

const cli_command bench_command = {
    .name = "bench",
    .summary = "Time each op of a model's training step and of its inference, on random examples",
    .operands = "[FILE]",
    .max_operands = 1,
    .flags = flags,
    .options_size = sizeof(bench_options),
    .example = "ablate bench\n"
               "ablate bench experiments/recipes/resnet18-short.ini --kernels ampere",
    .run = run,
};
