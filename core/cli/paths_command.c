#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "data/reader.h"
#include "run/prices.h"

#define NAMES "data|experiments|include|plugins|prices"

static char *folder_of(const char *name) {
    if (string_equal(name, "prices")) {
        return prices_path();
    }
    return string_equal(name, "data") ? data_folder() : path_shipped(name);
}

static ablate_status print_paths(cli_call *call, ablate_error *error) {
    const cli_words operands = call->operands;
    const int wanted = operands.count ? suggest_find(operands.items[0], string_split(NAMES, "|"),
                                                     "there is no folder", error)
                                      : 0;
    AUTO(strings) names = string_split(NAMES, "|");
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *folder = folder_of(names.items[i]);
        if (!operands.count) {
            printf("%-12s %s\n", names.items[i], folder);
        } else if ((int)i == wanted) {
            puts(folder);
        }
    }
    return wanted < 0 ? ABLATE_BAD_INPUT : ABLATE_OK;
}

const cli_command paths_command = {
    .name = "paths",
    .summary = "Print where the data, the shipped experiments, headers, plugins and prices are",
    .operands = "[" NAMES "]",
    .max_operands = 1,
    .example = "ablate paths\nls \"$(ablate paths experiments)\"",
    .run = print_paths,
};
