#include "cli/command.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "base/text.h"

int cli_finish(ablate_status status, const ablate_error *error) {
    if (status == ABLATE_OK) {
        return CLI_EXIT_DONE;
    }
    /* A message may quote the user's text, and may have several lines. */
    (void)fputs("ablate: ", stderr);
    AUTO(strings) lines = string_split(error->message, "\n");
    for (size_t i = 0; i < lines.count; i++) {
        terminal_say("%s%s", i ? "  " : "", lines.items[i]);
    }
    return status == ABLATE_BAD_INPUT ? CLI_EXIT_BAD_INPUT : CLI_EXIT_FAILED;
}

ablate_status cli_open_plugins(registry **opened, ablate_error *error) {
    const ablate_status status = registry_open(opened, error);
    for (size_t i = 0; *opened && i < registry_notices(*opened)->count; i++) {
        terminal_say("%s", registry_notices(*opened)->items[i]);
    }
    return status;
}
