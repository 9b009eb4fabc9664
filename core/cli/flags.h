/* The one parser of command lines, and the help that comes from the same tables. */
#ifndef ABLATE_CLI_FLAGS_H
#define ABLATE_CLI_FLAGS_H

#include "cli/command.h"

typedef struct cli_parsed {
    void *options; /* `command->options_size` bytes, filled in by the flags */
    cli_words operands;
    bool wants_help; /* `--help` was among the words, and the rest was not read */
} cli_parsed;

/* Parses the words after the command's name. Flags and operands may be mixed; `--` ends the flags.
 * `parsed` must be freed whatever the outcome. */
ablate_status cli_parse(cli_parsed *parsed, const cli_command *command, cli_words words,
                        ablate_error *error);
void cli_parsed_free(cli_parsed *parsed, const cli_command *command);

void cli_print_help(FILE *out, const cli_command *command);

/* Of the name alone, without what the row calls the value. */
int cli_flag_length(const ablate_option *flag);
/* "--out DIR" or "--format text|csv", and the help with the default. The caller frees both. */
char *cli_flag_usage(const ablate_option *flag);
char *cli_flag_help(const ablate_option *flag);

#endif
