#include "cli/commands.h"
#include "run/worker.h"

static ablate_status serve(cli_call *call, ablate_error *error) {
    return worker_serve(call->options, error);
}

static const ablate_option flags[] = {
    {CLI_FLAG("device NAME", worker_options, device, TEXT), .help = "the device"},
    {CLI_FLAG("kernels NAME", worker_options, kernels, TEXT), .help = "its kernels"},
    {CLI_FLAG("threads N", worker_options, threads, INT), .help = "0 for all"},
    {CLI_FLAG("run-folder DIR", worker_options, run_folder, TEXT), .preset = ".",
     .help = "where logs go"},
    {CLI_FLAG("program-folder DIR", worker_options, program_folder, TEXT), .preset = ".",
     .help = "where outside programs start"},
    {0},
};

/* Hidden: `ablate run` starts it. */
const cli_command worker_command = {
    .name = "worker",
    .flags = flags,
    .options_size = sizeof(worker_options),
    .run = serve,
};
