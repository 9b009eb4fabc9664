#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "render/print.h"

typedef struct export_options {
    source_options source;
} export_options;

static const ablate_option flags[] = {
    SOURCE_FLAGS(export_options),
    {0},
};

static ablate_status run(cli_call *call, ablate_error *error) {
    const export_options *options = call->options;
    const sources_request request = cli_sources_request(&options->source, call->operands);
    AUTO(sources) read = {0};
    TRY(cli_read_sources(&read, &request, error));
    TRY(print_check_request(read.results, &(print_request){0}, error));
    FOR_EACH_MEMBER (name, fault, read.imported.faults) {
        terminal_say("ablate: left out the column %s: %s", name, json_string_value(fault));
    }
    export_trials(stdout, read.results);
    return ABLATE_OK;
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
