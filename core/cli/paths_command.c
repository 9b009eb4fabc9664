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

static int print_paths(const void *options, cli_words operands) {
    (void)options;
    ablate_error error;
    const int wanted = operands.count ? suggest_find(operands.items[0], string_split(NAMES, "|"),
                                                     "there is no folder", &error)
                                      : 0;
    strings names = string_split(NAMES, "|");
    for (size_t i = 0; i < names.count; i++) {
        char *folder = folder_of(names.items[i]);
        if (!operands.count) {
            printf("%-12s %s\n", names.items[i], folder);
        } else if ((int)i == wanted) {
            puts(folder);
        }
        free(folder);
    }
    strings_free(&names);
    return cli_finish(wanted < 0 ? ABLATE_BAD_INPUT : ABLATE_OK, &error);
}

const cli_command paths_command = {
    .name = "paths",
    .summary = "Print where the data, the shipped experiments, headers, plugins and prices are",
    .operands = "[" NAMES "]",
    .max_operands = 1,
    .example = "ablate paths\nls \"$(ablate paths experiments)\"",
    .run = print_paths,
};
