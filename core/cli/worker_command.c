#include "cli/commands.h"
#include "run/worker.h"

static int serve(const void *options, cli_words operands) {
    (void)operands;
    ablate_error error;
    return cli_finish(worker_serve(options, &error), &error);
}

static const cli_flag flags[] = {
    {CLI_FLAG("device", worker_options, device, TEXT), .value = "NAME", .help = "the device"},
    {CLI_FLAG("kernels", worker_options, kernels, TEXT), .value = "NAME", .help = "its kernels"},
    {CLI_FLAG("threads", worker_options, threads, INT), .value = "N", .help = "0 for all"},
    {CLI_FLAG("run-folder", worker_options, run_folder, TEXT), .value = "DIR", .preset = ".",
     .help = "where logs go"},
    {CLI_FLAG("program-folder", worker_options, program_folder, TEXT), .value = "DIR",
     .preset = ".", .help = "where outside programs start"},
    {0},
};

/* Hidden: `ablate run` starts it. */
const cli_command worker_command = {
    .name = "worker",
    .flags = flags,
    .options_size = sizeof(worker_options),
    .run = serve,
};
