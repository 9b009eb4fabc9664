#include "cli/sources.h"

#include "base/terminal.h"

const char *const decimal_names[] = {"auto", "point", "comma", NULL};

sources_request cli_sources_request(const source_options *options, cli_words operands) {
    static const char marks[] = {0, '.', ','};
    return (sources_request){operands.items,          operands.count,    options->older,
                             marks[options->decimal], options->by.items, options->by.count};
}

ablate_status cli_read_sources(sources *read, const sources_request *request, ablate_error *error) {
    const ablate_status status = sources_read(read, request, error);
    for (size_t i = 0; i < read->doubts.count; i++) {
        terminal_say("ablate: %s", read->doubts.items[i]);
    }
    return status;
}
