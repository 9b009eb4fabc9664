/* The first step of every command that takes an experiment file. */
#ifndef ABLATE_CLI_EXPERIMENT_H
#define ABLATE_CLI_EXPERIMENT_H

#include "cli/command.h"
#include "plan/plan.h"
#include "store/saved.h"

typedef struct cli_experiment {
    registry *plugins;
    plan *experiment;
} cli_experiment;

/* The file that the user means, for the caller to free. Where `path` does not exist,
 * "experiments/demo.ini", "demo.ini" and "demo" mean the shipped one, and a message says so. */
char *cli_experiment_find(const char *path);

/* Loads the plugins and the plan, and prints the plan's warnings. `seeds` and `set_flags` come from
 * --seeds and --set. `self` must be freed whatever the outcome. */
ablate_status cli_experiment_load(cli_experiment *self, const char *path, const char *seeds,
                                  cli_words set_flags, ablate_error *error);
/* The setting of that name, or with NULL the first. */
ablate_status cli_experiment_setting(const plan_setting **found, const cli_experiment *self,
                                     const char *name, ablate_error *error);
/* `out`, or with NULL the usual one; for the caller to free. */
char *cli_run_folder(const cli_experiment *self, const char *out);
void cli_experiment_free(cli_experiment *self);

/* Reads --save and --curve-epochs, and refuses what one of the settings cannot save. */
ablate_status cli_save_request(save_request *request, const char *list, double curve_epochs,
                               const registry *plugins, const plan_setting *settings, size_t count,
                               ablate_error *error);

#endif
