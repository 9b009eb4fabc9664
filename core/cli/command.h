/* A command of the program, declared once: parsing, checking and help all come from its table. */
#ifndef ABLATE_CLI_COMMAND_H
#define ABLATE_CLI_COMMAND_H

#include <ablate/plugin.h>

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

/* A flag's type, and the C type of the field that receives it. An absent flag without a preset
 * leaves its field zero. Only a CLI_FLAG_WORDS flag may be given twice. */
typedef enum cli_flag_type {
    CLI_FLAG_SWITCH = 1, /* bool; takes no value */
    CLI_FLAG_TEXT,       /* const char * */
    CLI_FLAG_WORDS,      /* cli_words: one for each time that the flag is given */
    CLI_FLAG_INT,        /* int64_t */
    CLI_FLAG_REAL,       /* double, finite */
    CLI_FLAG_CHOICE,     /* int: the index into `choices` */
} cli_flag_type;

/* One row of a flag table, which ends with `{0}`. Written `--name VALUE` or `--name=VALUE`. */
typedef struct cli_flag {
    const char *name; /* without the dashes */
    cli_flag_type type;
    size_t offset;              /* of the field in the command's options */
    const char *value;          /* what the help calls the value: "DIR"; a choice needs none */
    const char *preset;         /* the default, as a user would write it, or NULL */
    double min, max;            /* inclusive, for numbers; both 0: no limits */
    const char *const *choices; /* ends with NULL */
    const char *help;
} cli_flag;

/* Opens a row: `{CLI_FLAG("out", run_options, out, TEXT), .value = "DIR", .help = "..."}`. */
#define CLI_FLAG(flag_name, options, field, kind)                                                  \
    .name = (flag_name), .type = CLI_FLAG_##kind, .offset = offsetof(options, field)

typedef struct cli_command {
    const char *name;
    const char *summary;  /* one line; NULL hides the command from the help */
    const char *operands; /* as the help shows them: "FILE", "SOURCE...", "list|fetch [NAME]" */
    size_t min_operands, max_operands;
    const cli_flag *flags; /* may be NULL */
    size_t options_size;   /* of the struct that the flags fill in */
    const char *example;   /* one or more whole command lines, separated by newlines */
    /* Returns the exit status. `main` checks that standard output could be written. */
    int (*run)(const void *options, cli_words operands);
} cli_command;

/* Prints the error to standard error, unless `status` is ABLATE_OK, and returns the exit status
 * that goes with it: `return cli_finish(status, &error)`. */
int cli_finish(ablate_status status, const ablate_error *error);

#endif
