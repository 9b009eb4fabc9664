#include "base/number.h"
#include "base/terminal.h"
#include "bench/bench.h"
#include "cli/commands.h"
#include "loader/registry.h"

typedef struct bench_options {
    int64_t batch, side, threads, repeats;
    const char *widths, *device, *kernels;
    int format;
    bool fp8;
} bench_options;

enum { MAX_WIDTH = 4096 };

static const ablate_option flags[] = {
    {CLI_FLAG("batch N", bench_options, batch, INT), .min = 1, .max = 65536,
     .help = "Images in a batch (default: 2000; on the CPU 64)"},
    {CLI_FLAG("side N", bench_options, side, INT), .preset = "32", .min = 3, .max = 512,
     .help = "Height and width of the images"},
    {CLI_FLAG("widths LIST", bench_options, widths, TEXT), .preset = "64 256 256",
     .help = "Channels of each group of two layers"},
    {CLI_FLAG("fp8", bench_options, fp8, SWITCH),
     .help = "Train on 8-bit operands, as model.fp8 does"},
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

static ablate_status read_widths(network_shape *shape, const char *list, ablate_error *error) {
    strings words = string_split(list, " ,");
    bool valid = words.count >= 1 && words.count <= MAX_GROUPS;
    for (size_t i = 0; valid && i < words.count; i++) {
        int64_t width = 0;
        valid = number_parse_int(words.items[i], &width) && width >= 1 && width <= MAX_WIDTH;
        shape->widths[shape->groups++] = (int32_t)width;
    }
    strings_free(&words);
    if (!valid) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--widths takes 1 to %d whole numbers from 1 to %d, such as "
                           "64,256,256, not '%s'",
                           MAX_GROUPS, MAX_WIDTH, list);
    }
    const int least_side = (1 << shape->groups) + 1;
    if (shape->side < least_side) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%d groups halve the image %d times, so --side must be at least %d",
                           shape->groups, shape->groups, least_side);
    }
    return ABLATE_OK;
}

static ablate_status print_timings(const device *opened, network_shape shape,
                                   const bench_options *options, ablate_error *error) {
    const bool on_cpu = string_equal(opened->backend_name, "cpu");
    const int usual_batch = on_cpu ? 64 : 2000;
    const int usual_repeats = on_cpu ? 3 : 15;
    shape.batch = options->batch ? (int32_t)options->batch : usual_batch;
    const int repeats = options->repeats ? (int)options->repeats : usual_repeats;

    op_device ops;
    grid *table = NULL;
    ablate_status status = op_device_bind(&ops, opened, error);
    if (status == ABLATE_OK) {
        status = bench_measure(&table, &ops, &shape, repeats, error);
    }
    if (status == ABLATE_OK) {
        grid_print(stdout, table, (grid_format)options->format);
        grid_free(table);
    }
    return status;
}

static int run(const void *argument, cli_words operands) {
    (void)operands;
    const bench_options *options = argument;
    const device_spec spec = {options->device, options->kernels, (int32_t)options->threads};
    network_shape shape = {.side = (int32_t)options->side, .fp8 = options->fp8};
    registry *plugins = NULL;
    device opened = {0};
    ablate_error error;
    ablate_status status = read_widths(&shape, options->widths, &error);
    if (status == ABLATE_OK) {
        status = cli_open_plugins(&plugins, &error);
    }
    if (status == ABLATE_OK) {
        status = device_open(&opened, plugins, &spec, &error);
    }
    if (status == ABLATE_OK && opened.warning.message[0]) {
        terminal_say("%s", opened.warning.message);
    }
    if (status == ABLATE_OK) {
        status = print_timings(&opened, shape, options, &error);
    }
    device_close(&opened);
    registry_close(plugins);
    return cli_finish(status, &error);
}

const cli_command bench_command = {
    .name = "bench",
    .summary = "Time each op of a training step and of inference",
    .flags = flags,
    .options_size = sizeof(bench_options),
    .example = "ablate bench\nablate bench --batch 1024 --widths 128,384,512 --kernels ampere",
    .run = run,
};
