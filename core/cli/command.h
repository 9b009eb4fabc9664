/* A command of the program, declared once: parsing, checking and help all come from its table. */
#ifndef ABLATE_CLI_COMMAND_H
#define ABLATE_CLI_COMMAND_H

#include "loader/registry.h"

/* The program's exit statuses. */
enum {
    CLI_EXIT_DONE = 0,      /* a diverged trial is a result */
    CLI_EXIT_FAILED = 1,    /* a trial crashed or timed out, or results could not be saved */
    CLI_EXIT_BAD_INPUT = 2, /* and nothing was run */
    CLI_EXIT_BUDGET = 3,    /* stopped at the budget, with trials left to run */
    CLI_EXIT_SIGNAL = 128,  /* plus the number of the signal that interrupted the program */
};

/* Words of the command line, in their order. They live as long as the program. */
typedef struct cli_words {
    const char **items;
    size_t count;
} cli_words;

/* Flags are rows of an option table, written `--name VALUE` or `--name=VALUE`. A row's name is its
 * usage, without the dashes: `{CLI_FLAG("out DIR", run_options, out, TEXT), .help = "..."}`. An
 * absent flag without a preset leaves its field zero. */
#define CLI_FLAG(usage, options, field, kind)                                                      \
    .name = (usage), .type = CLI_FLAG_##kind, .offset = offsetof(options, field)
#define CLI_FLAG_SWITCH ABLATE_OPTION_BOOL /* takes no value */
#define CLI_FLAG_TEXT ABLATE_OPTION_TEXT
#define CLI_FLAG_WORDS ((ablate_option_type)0) /* cli_words: the only flag that may be repeated */
#define CLI_FLAG_INT ABLATE_OPTION_INT
#define CLI_FLAG_REAL ABLATE_OPTION_REAL
#define CLI_FLAG_CHOICE ABLATE_OPTION_CHOICE

/* One use of a command. */
typedef struct cli_call {
    const void *options; /* what the flags have filled in */
    cli_words operands;
    int exit_status; /* a command sets it only where its status does not tell */
} cli_call;

typedef struct cli_command {
    const char *name;
    const char *summary;  /* one line; NULL hides the command from the help */
    const char *operands; /* as the help shows them: "FILE", "SOURCE...", "list|fetch [NAME]" */
    size_t min_operands, max_operands;
    const ablate_option *flags; /* may be NULL */
    size_t options_size;        /* of the struct that the flags fill in */
    const char *example;        /* one or more whole command lines, separated by newlines */
    /* `main` prints the error, and checks that standard output could be written. */
    ablate_status (*run)(cli_call *call, ablate_error *error);
} cli_command;

/* Prints the error to standard error, unless `status` is ABLATE_OK, and returns the exit status
 * that goes with it. */
int cli_finish(ablate_status status, const ablate_error *error);

/* `registry_open`, which also prints the registry's notices. */
ablate_status cli_open_plugins(registry **opened, ablate_error *error);

#endif
