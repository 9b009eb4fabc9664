/* The program's commands. Each is defined in its own NAME_command.c, and listed in main.c. */
#ifndef ABLATE_CLI_COMMANDS_H
#define ABLATE_CLI_COMMANDS_H

#include "cli/command.h"

extern const cli_command bench_command;
extern const cli_command check_command;
extern const cli_command data_command;
extern const cli_command energy_command;
extern const cli_command export_command;
extern const cli_command manual_command;
extern const cli_command new_command;
extern const cli_command paths_command;
extern const cli_command plugins_command;
extern const cli_command probe_command;
extern const cli_command report_command;
extern const cli_command run_command;
extern const cli_command submit_command;
extern const cli_command table_command;
extern const cli_command time_command;
extern const cli_command trial_command;
extern const cli_command worker_command;

/* All of them, in the order of the help, ending with NULL. */
extern const cli_command *const cli_commands[];

#endif
