#include "base/file.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "cli/flags.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

const cli_command *const cli_commands[] = {
    &run_command,     &trial_command,  &worker_command,
    &check_command,   &submit_command, &table_command,
    &report_command,  &export_command, &data_command,
    &plugins_command, &new_command,    &paths_command,
    &manual_command,  &probe_command,  &bench_command,
    &time_command,    &energy_command, NULL,
};

static void print_overview(FILE *out) {
    (void)fputs("ablate tells what each training trick is worth.\n\n"
                "Usage: ablate COMMAND [ARGUMENT...]\n\nCommands:\n",
                out);
    for (size_t i = 0; cli_commands[i]; i++) {
        if (cli_commands[i]->summary) {
            (void)fprintf(out, "  %-9s %s\n", cli_commands[i]->name, cli_commands[i]->summary);
        }
    }
    (void)fputs("\n'ablate COMMAND --help' lists a command's flags; 'ablate --version' prints the "
                "version.\n\nExample:\n  ablate run experiments/demo.ini\n",
                out);
}

static const cli_command *find_command(const char *name, ablate_error *error) {
    AUTO(strings) names = {0};
    for (const cli_command *const *command = cli_commands; *command; command++) {
        if (string_equal_fold((*command)->name, name)) {
            return *command;
        }
        if ((*command)->summary) {
            strings_add(&names, (*command)->name);
        }
    }
    (void)suggest_refuse("there is no command", name, &names, error);
    return NULL;
}

static int execute(const char *name, cli_words words, bool help_only) {
    ablate_error error = {0};
    const cli_command *command = find_command(name, &error);
    if (!command) {
        return cli_finish(ABLATE_BAD_INPUT, &error);
    }
    cli_parsed parsed = {.wants_help = true};
    ablate_status status = help_only ? ABLATE_OK : cli_parse(&parsed, command, words, &error);
    cli_call call = {parsed.options, parsed.operands};
    if (parsed.wants_help) {
        cli_print_help(stdout, command);
    } else if (status == ABLATE_OK) {
        status = command->run(&call, &error);
    }
    cli_parsed_free(&parsed, command);
    const int usual = cli_finish(status, &error);
    return call.exit_status ? call.exit_status : usual;
}

static int dispatch(size_t count, const char **words) {
    if (count == 0) {
        print_overview(stderr);
        return CLI_EXIT_BAD_INPUT;
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("ablate %s (plugin ABI %d.%d)\n", ABLATE_VERSION, ABLATE_ABI_MAJOR,
               ABLATE_ABI_MINOR);
        return CLI_EXIT_DONE;
    }
    bool help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
                strcmp(words[0], "help") == 0;
    if (help && count == 1) {
        print_overview(stdout);
        return CLI_EXIT_DONE;
    }
    return execute(words[help ? 1 : 0], (cli_words){words + 1, count - 1}, help);
}

/* Were one closed, the next file to be opened would receive what was meant for it. */
static void reserve_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (fcntl(stream, F_GETFD) < 0) {
            (void)open("/dev/null", O_RDONLY);
        }
    }
}

static int run(int argc, char **argv) {
    reserve_standard_streams();
    int exit_status = dispatch(argc > 0 ? (size_t)argc - 1 : 0, (const char **)argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        (void)fprintf(stderr, "ablate: cannot write the output: %s\n", strerror(errno));
        if (exit_status == CLI_EXIT_DONE) {
            exit_status = CLI_EXIT_FAILED;
        }
    }
    return exit_status;
}

int main(int argc, char **argv) {
    return run(argc, argv);
}

/* The entry of modules/program.so; see run/python.h. The first word is the program's own file. */
ABLATE_EXPORT int ablate_main(int argc, char **argv);

int ablate_main(int argc, char **argv) {
    path_set_program(argv[0]);
    return run(argc, argv);
}
