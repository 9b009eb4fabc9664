#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "data/reader.h"
#include "run/prices.h"

static const char *const names[] = {"data", "experiments", "include", "plugins", "prices"};

static char *folder_of(const char *name) {
    if (string_equal(name, "prices")) {
        return prices_path();
    }
    return string_equal(name, "data") ? data_folder() : path_shipped(name);
}

static int print_paths(const void *options, cli_words operands) {
    (void)options;
    const char *wanted = operands.count ? operands.items[0] : NULL;
    strings others = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char *folder = folder_of(names[i]);
        if (!wanted) {
            printf("%-12s %s\n", names[i], folder);
        } else if (string_equal_fold(wanted, names[i])) {
            puts(folder);
        } else {
            strings_add(&others, names[i]);
        }
        free(folder);
    }
    ablate_error error;
    ablate_status status = ABLATE_OK;
    if (others.count == COUNT_OF(names)) {
        char *hint = suggest_hint(wanted, &others);
        status =
            ablate_fail(&error, ABLATE_BAD_INPUT, "there is no folder '%.80s'%s", wanted, hint);
        free(hint);
    }
    strings_free(&others);
    return cli_finish(status, &error);
}

const cli_command paths_command = {
    .name = "paths",
    .summary = "Print where the data, the shipped experiments, headers, plugins and prices are",
    .operands = "[data|experiments|include|plugins|prices]",
    .max_operands = 1,
    .example = "ablate paths\nls \"$(ablate paths experiments)\"",
    .run = print_paths,
};
