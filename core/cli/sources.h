/* What `table`, `export` and `report` share: reading their operands. */
#ifndef ABLATE_CLI_SOURCES_H
#define ABLATE_CLI_SOURCES_H

#include "analysis/sources.h"
#include "cli/commands.h"

typedef struct source_options {
    bool older;
    cli_words by;
    int decimal;
} source_options;

extern const char *const decimal_names[];

// clang-format off
#define SOURCE_FLAGS(options) \
    {CLI_FLAG("older", options, source.older, SWITCH), \
     .help = "Also take earlier versions of the experiment, as NAME@IDENTITY"}, \
    {CLI_FLAG("by COLUMN[,COLUMN]", options, source.by, WORDS), \
     .help = "Group the rows of a CSV or of JSON lines into settings by these columns"}, \
    {CLI_FLAG("decimal", options, source.decimal, CHOICE), .choices = decimal_names, \
     .preset = "auto", .help = "A CSV's decimal mark, where 1,234 could be either"}
// clang-format on

sources_request cli_sources_request(const source_options *options, cli_words operands);
/* Also tells the user of any doubts. `read` must be freed whatever the outcome. */
ablate_status cli_read_sources(sources *read, const sources_request *request, ablate_error *error);

#endif
