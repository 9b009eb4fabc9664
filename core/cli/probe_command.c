#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "probe/minimum.h"
#include "probe/record.h"

typedef struct probe_options {
    const char *device, *out;
    double seconds, burn;
    cli_words minimum;
    bool all;
    int format;
} probe_options;

static const ablate_option flags[] = {
    {CLI_FLAG("device LIST", probe_options, device, TEXT), .preset = "auto",
     .help = "auto, cpu, cuda for all visible GPUs, or some such as cuda:0,cuda:1"},
    {CLI_FLAG("out FILE", probe_options, out, TEXT),
     .help = "Also append the record to this file, for `ablate table`"},
    {CLI_FLAG("seconds S", probe_options, seconds, REAL), .preset = "2", .min = 0.01, .max = 3600,
     .help = "How long the matmul is timed; the training takes half as long"},
    {CLI_FLAG("burn S", probe_options, burn, REAL), .preset = "5", .max = 86400,
     .help = "How long the burn lasts; 0 skips it"},
    {CLI_FLAG("minimum FIGURE=N", probe_options, minimum, WORDS),
     .help = "Run only the check for this figure, and fail below N; may be repeated"},
    {CLI_FLAG("all", probe_options, all, SWITCH), .help = "Run every check, even with --minimum"},
    FORMAT_FLAG(probe_options),
    {0},
};

static ablate_status run(cli_call *call, ablate_error *error) {
    const probe_options *options = call->options;
    probe_request request = {
        .devices = options->device, .matmul_s = options->seconds, .burn_s = options->burn};
    json_auto_t *minimum = json_object();
    for (size_t i = 0; i < options->minimum.count; i++) {
        TRY(minimum_add(minimum, options->minimum.items[i], error));
    }
    if (options->minimum.count > 0 && !options->all) {
        minimum_choose_checks(request.left_out, minimum);
    }
    TRY(options->out ? record_append(options->out, NULL, error) : ABLATE_OK);
    AUTO_POINTER(registry) *plugins = NULL;
    TRY(cli_open_plugins(&plugins, error));
    terminal_say("Probing the machine.");
    json_auto_t *record = NULL;
    TRY(probe_measure(&record, plugins, &request, error));
    record_print(stdout, record, (grid_format)options->format);
    (void)fflush(stdout);
    TRY(options->out ? record_append(options->out, record, error) : ABLATE_OK);
    if (!record_is_valid(record)) {
        return ablate_fail(error, ABLATE_FAILED, "a check is invalid: do not trust this machine");
    }
    return minimum_judge(minimum, record, error);
}

const cli_command probe_command = {
    .name = "probe",
    .summary = "Measure this machine: its links, memory, arithmetic, cooling and errors",
    .flags = flags,
    .options_size = sizeof(probe_options),
    .example = "ablate probe\nablate probe --burn 300 --out probes.jsonl\n"
               "ablate probe --minimum matmul_tflops=600",
    .run = run,
};
