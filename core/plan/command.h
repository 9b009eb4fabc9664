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

/* Call it once the setting has its name, which counts in its definition if the program gets it. */
void command_take_name(plan_setting *setting);
/* Adds to the plan's warnings what its commands may not do as the user meant. */
void command_warn(plan *self);

/* The text that stands for a command's value in a setting's name, for the caller to free. */
char *command_value_text(const assignment *item);
/* True or false, spelled as the truth value `written` is, for the caller to free. */
char *command_switch_text(const char *written, bool on);

#endif
