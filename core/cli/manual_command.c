/* Prints the references that the build and the docs keep. They are made from the tables of commands
 * and of options, and so cannot go stale. Hidden commands are left out. */
#include "base/memory.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "loader/option.h"
#include "loader/registry.h"
#include "plan/schema.h"

/* The man page */

static const char *const man_opening =
    ".SH NAME\n"
    "ablate \\- tell what each training trick is worth\n"
    ".SH SYNOPSIS\n"
    ".B ablate\n"
    ".IR COMMAND \" [\" ARGUMENT ...]\n"
    ".SH DESCRIPTION\n"
    "An experiment is an INI file that names a recipe, the changes to try and the seeds.\n"
    ".B ablate\n"
    "trains every setting with every seed, and prints each change's effect with its interval.\n"
    "Tricks, optimizers, schedules, data sets and models are plugins.\n"
    "Results go to standard output, progress and messages to standard error.\n"
    ".PP\n"
    "Every command takes \\fB\\-\\-help\\fR, and \\fBablate \\-\\-version\\fR prints the version.\n"
    ".SH COMMANDS\n";

static const char *const man_closing =
    ".SH ENVIRONMENT\n"
    ".TP\n.B ABLATE_DATA\nThe data folder. The default is \\fIablate\\fR in the XDG cache.\n"
    ".TP\n.B ABLATE_DATA_MIRROR\nWhere to look for a data set before its publisher.\n"
    ".TP\n.B ABLATE_OFFLINE\nWith 1, nothing is downloaded.\n"
    ".TP\n.B ABLATE_PLUGIN_PATH\nMore folders of plugins, separated by colons.\n"
    ".TP\n.B ABLATE_PRICES\nThe file of prices; see ablate paths prices.\n"
    ".TP\n.B ABLATE_PROCESSES\nWith 1, jobs on one GPU are processes, not threads.\n"
    ".TP\n.B ABLATE_PYTHON\nThe interpreter for optimizers in Python, in place of python3.\n"
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nDone. A diverged trial is a result.\n"
    ".TP\n.B 1\nA trial crashed or timed out, or results could not be saved.\n"
    ".TP\n.B 2\nBad input; nothing was run.\n"
    ".TP\n.B 3\nStopped at the budget.\n"
    ".TP\n.B 128 + N\nInterrupted by signal N.\n"
    ".SH SEE ALSO\n"
    "The manual, from \\fItutorial.md\\fR on, in \\fIshare/doc/ablate/docs\\fR under the prefix.\n";

/* Text that roff prints as it is, even at the start of a line. */
static void print_literal(FILE *out, const char *words) {
    static const char *const escapes[] = {
        ['-'] = "\\-", ['\\'] = "\\e", ['\''] = "\\(aq", ['"'] = "\\(dq", ['\n'] = "\n\\&"};
    (void)fputs("\\&", out);
    for (const unsigned char *at = (const unsigned char *)words; *at; at++) {
        (void)(*at < COUNT_OF(escapes) && escapes[*at] ? fputs(escapes[*at], out)
                                                       : fputc(*at, out));
    }
}

static void print_flag(FILE *out, const ablate_option *flag) {
    AUTO_FREE char *usage = cli_flag_usage(flag);
    AUTO_FREE char *help = cli_flag_help(flag);
    (void)fputs(".TP\n\\fB", out);
    print_literal(out, usage);
    (void)fputs("\\fR\n", out);
    print_literal(out, help);
    (void)fputc('\n', out);
}

static void print_man_command(FILE *out, const cli_command *command) {
    (void)fprintf(out, ".SS ablate %s ", command->name);
    print_literal(out, command->operands ? command->operands : "");
    (void)fputc('\n', out);
    print_literal(out, command->summary);
    (void)fputs(".\n", out);
    for (const ablate_option *flag = command->flags; flag && flag->name; flag++) {
        print_flag(out, flag);
    }
    if (command->example) {
        (void)fputs(".PP\n.RS 4\n.EX\n", out);
        print_literal(out, command->example);
        (void)fputs("\n.EE\n.RE\n", out);
    }
}

static void manual_print_man_page(FILE *out, const cli_command *const *commands,
                                  const char *version) {
    (void)fprintf(out, ".TH ABLATE 1 \"\" \"ablate %s\" \"User Commands\"\n.ad l\n.nh\n%s", version,
                  man_opening);
    for (; *commands; commands++) {
        if ((*commands)->summary) {
            print_man_command(out, *commands);
        }
    }
    (void)fputs(man_closing, out);
}

/* A function for bash's `complete`. Where it offers no words, bash offers file names. */

static const char *const bash_opening =
    "# bash completion for ablate\n"
    "_ablate() {\n"
    "    local word=$2 previous=$3 flags=--help words=\n"
    "    # bash splits --flag=value into three words.\n"
    "    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "    case $COMP_CWORD:${COMP_WORDS[1]} in\n";

static const char *const bash_closing =
    "    esac\n"
    "    [[ $word == -* ]] && words=$flags\n"
    "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
    "}\n"
    "complete -o default -F _ablate ablate\n";

static void print_choices(FILE *out, const ablate_option *flag) {
    (void)fprintf(out, "        [[ $previous == --%.*s ]] && words='", cli_flag_length(flag),
                  flag->name);
    for (size_t i = 0; flag->choices[i]; i++) {
        (void)fprintf(out, "%s%s", i ? " " : "", flag->choices[i]);
    }
    (void)fputs("'\n", out);
}

/* The words in lower case of "list | fetch NAME" are the choices for the first operand. */
static void print_verbs(FILE *out, const char *operands) {
    AUTO(strings) words = string_split(operands, " |[]");
    size_t count = 0;
    for (size_t i = 0; i < words.count; i++) {
        if (words.items[i][0] >= 'a' && words.items[i][0] <= 'z') {
            (void)fprintf(out, "%s%s", count++ ? " " : "        ((COMP_CWORD == 2)) && words='",
                          words.items[i]);
        }
    }
    (void)fputs(count ? "'\n" : "", out);
}

static void print_bash_command(FILE *out, const cli_command *command) {
    (void)fprintf(out, "    *:%s)\n        flags='", command->name);
    for (const ablate_option *flag = command->flags; flag && flag->name; flag++) {
        (void)fprintf(out, "--%.*s ", cli_flag_length(flag), flag->name);
    }
    (void)fputs("--help'\n", out);
    print_verbs(out, command->operands ? command->operands : "");
    for (const ablate_option *flag = command->flags; flag && flag->name; flag++) {
        if (flag->type == CLI_FLAG_CHOICE) {
            print_choices(out, flag);
        }
    }
    (void)fputs("        ;;\n", out);
}

static void manual_print_completion(FILE *out, const cli_command *const *commands) {
    (void)fprintf(out, "%s    1:* | 2:help)\n        flags='--help --version'\n        words='help",
                  bash_opening);
    for (const cli_command *const *command = commands; *command; command++) {
        if ((*command)->summary) {
            (void)fprintf(out, " %s", (*command)->name);
        }
    }
    (void)fputs("'\n        ;;\n", out);
    for (const cli_command *const *command = commands; *command; command++) {
        if ((*command)->summary) {
            print_bash_command(out, *command);
        }
    }
    (void)fputs(bash_closing, out);
}

/* The options: a Markdown page */

static const char *const options_opening =
    "# Plugins and their options\n\n"
    "`make docs` writes this page from the plugins' own tables. `ablate plugins NAME` shows the "
    "same\n"
    "for one plugin, also for your own. [Experiment files](experiments.md) has the syntax.\n";

static const struct {
    const char *title, *usage;
} sections[] = {
    [ABLATE_KIND_TRICK] = {"Tricks", "A section `[trick.NAME]` turns one on."},
    [ABLATE_KIND_OPTIMIZER] = {"Optimizers", "Chosen by `name` in `[optimizer.GROUP]`."},
    [ABLATE_KIND_SCHEDULE] = {"Schedules", "Chosen by `schedule` in `[optimizer.GROUP]`."},
    [ABLATE_KIND_DATASET] = {"Data sets", "Chosen by `name` in `[dataset]`."},
    [ABLATE_KIND_MODEL] = {"Models", "Chosen by `name` in `[model]`."},
};

grid *manual_option_table(const char *title) {
    grid *table = grid_headed(title, "option,takes,default,meaning");
    return table;
}

/* The host's `name` key chooses the plugin, and is no option of it. */
static bool is_shown(const ablate_option *option) {
    return option->preset || !string_equal(option->name, "name");
}

void manual_add_options(grid *table, ablate_kind kind, const ablate_option *options) {
    for (const ablate_option *option = options; option && option->name; option++) {
        if (is_shown(option)) {
            AUTO_FREE char *takes = option_describe(option);
            grid_text(table, "%s%s", kind == ABLATE_KIND_SCHEDULE ? "schedule." : "", option->name);
            grid_text(table, "%s", takes);
            grid_text(table, "%s", option->preset ? option->preset : "(required)");
            grid_text(table, "%s", option->help ? option->help : "");
        }
    }
}

static void print_table(FILE *out, const char *lead_in, ablate_kind kind,
                        const ablate_option *options) {
    bool any = false;
    for (const ablate_option *option = options; option->name; option++) {
        any = any || is_shown(option);
    }
    (void)fprintf(out, "%s\n", any ? lead_in : "");
    if (any) {
        grid *table = manual_option_table(NULL);
        manual_add_options(table, kind, options);
        (void)fputc('\n', out);
        grid_show(out, table, GRID_MARKDOWN);
    }
}

static void print_plugin(FILE *out, const plugin *source) {
    const ablate_plugin *entry = &source->entry;
    (void)fprintf(out, "\n### `%s`\n\n%s.", entry->name, entry->summary);
    if (entry->kind == ABLATE_KIND_TRICK && source->hooks.trick.prediction_only) {
        (void)fputs(" It acts at prediction only.", out);
    }
    for (size_t i = 0; entry->kind == ABLATE_KIND_MODEL && source->hooks.model.groups[i]; i++) {
        const char *const *groups = source->hooks.model.groups;
        (void)fprintf(out, "%s `%s`%s", i ? "" : " Its parameter groups:", groups[i],
                      groups[i + 1] ? "," : ".");
    }
    print_table(out, "", entry->kind, entry->options);
}

/* A Markdown page with every plugin's options. Back ends, which vary by build, are left out. */
static ablate_status manual_print_options(FILE *out, ablate_error *error) {
    AUTO_POINTER(registry) *plugins = NULL;
    TRY(registry_open(&plugins, error));
    (void)fputs(options_opening, out);
    for (ablate_kind kind = ABLATE_KIND_TRICK; kind < ABLATE_KIND_BACKEND; kind++) {
        (void)fprintf(out, "\n## %s\n\n%s", sections[kind].title, sections[kind].usage);
        print_table(out, " All of them take:", kind, host_keys_of(kind));
        for (size_t i = 0; i < registry_count(plugins); i++) {
            if (registry_at(plugins, i)->entry.kind == kind) {
                print_plugin(out, registry_at(plugins, i));
            }
        }
    }

    return ABLATE_OK;
}

static ablate_status print_manual(cli_call *call, ablate_error *error) {
    const char *part = call->operands.items[0];
    if (string_equal(part, "options")) {
        return manual_print_options(stdout, error);
    }
    if (string_equal(part, "man")) {
        manual_print_man_page(stdout, cli_commands, ABLATE_VERSION);
    } else if (string_equal(part, "bash")) {
        manual_print_completion(stdout, cli_commands);
    } else {
        return ablate_fail(error, ABLATE_BAD_INPUT, "manual takes %s, not '%.80s'",
                           manual_command.operands, part);
    }
    return ABLATE_OK;
}

const cli_command manual_command = {
    .name = "manual",
    .operands = "man|bash|options",
    .min_operands = 1,
    .max_operands = 1,
    .example = "ablate manual man | man -l -\nsource <(ablate manual bash)",
    .run = print_manual,
};
