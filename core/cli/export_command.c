#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/sources.h"
#include "render/export.h"
#include "render/print.h"

typedef struct export_options {
    source_options source;
} export_options;

static const ablate_option flags[] = {
    SOURCE_FLAGS(export_options),
    {0},
};

static int run(const void *parsed, cli_words operands) {
    const export_options *options = parsed;
    const sources_request request = cli_sources_request(&options->source, operands);
    ablate_error error;
    sources read;
    ablate_status status = cli_read_sources(&read, &request, &error);
    status = status ? status : print_check_request(read.results, &(print_request){0}, &error);
    if (!status) {
        const char *name = NULL;
        json_t *fault = NULL;
        json_object_foreach(read.imported.faults, name, fault) {
            terminal_say("ablate: left out the column %s: %s", name, json_string_value(fault));
        }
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
