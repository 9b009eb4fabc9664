/* Prints the references that the build and the docs keep, from the program's own tables. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/manual/manual.h"

static int print_manual(const void *options, cli_words operands) {
    (void)options;
    const char *part = operands.items[0];
    ablate_error error;
    ablate_status status = ABLATE_OK;
    if (string_equal(part, "man")) {
        manual_print_man_page(stdout, cli_commands, ABLATE_VERSION);
    } else if (string_equal(part, "bash")) {
        manual_print_completion(stdout, cli_commands);
    } else if (string_equal(part, "options")) {
        status = manual_print_options(stdout, &error);
    } else {
        status = ablate_fail(&error, ABLATE_BAD_INPUT, "manual takes %s, not '%.80s'",
                             manual_command.operands, part);
    }
    return cli_finish(status, &error);
}

const cli_command manual_command = {
    .name = "manual",
    .operands = "man|bash|options",
    .min_operands = 1,
    .max_operands = 1,
    .example = "ablate manual man | man -l -\nsource <(ablate manual bash)",
    .run = print_manual,
};
