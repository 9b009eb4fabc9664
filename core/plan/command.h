/* [command]: any program as the trainer. */
#ifndef ABLATE_PLAN_COMMAND_H
#define ABLATE_PLAN_COMMAND_H

#include "plan/overrides.h"
#include "plan/plan.h"

/* Fills in the setting's `config`, `definition` and `command`, from a draft with `command.run`.
 * `unused` gains the keys that the command line leaves out. */
ablate_status command_resolve(plan_setting *setting, strings *unused, const overrides *draft,
                              ablate_error *error);
/* Accepts NULL. */
void command_free(plan_command *command);

/* The text that stands for a command's key on the command line, for the caller to free. */
char *command_value_text(const assignment *item);

#endif
