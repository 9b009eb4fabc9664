#include "analysis/sources.h"
#include "cli/commands.h"
#include "render/export.h"

typedef struct export_options {
    bool older;
} export_options;

static const ablate_option flags[] = {
    {CLI_FLAG("older", export_options, older, SWITCH),
     .help = "Also export earlier versions of the experiment, as NAME@IDENTITY"},
    {0},
};

static int run(const void *parsed, cli_words operands) {
    const export_options *options = parsed;
    const sources_request request = {
        .paths = operands.items, .path_count = operands.count, .older = options->older};
    ablate_error error;
    sources read;
    const ablate_status status = sources_read(&read, &request, &error);
    if (!status) {
        sources_report_doubts(stderr, &read);
        export_trials(stdout, read.results);
    }
    sources_free(&read);
    return cli_finish(status, &error);
}

const cli_command export_command = {
    .name = "export",
    .summary = "Print a run folder as CSV, with a row for each trial",
    .operands = "DIR...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .options_size = sizeof(export_options),
    .example = "ablate export runs/demo > trials.csv",
    .run = run,
};
