#include "cli/experiment.h"

#include "plan/describe.h"

ablate_status cli_experiment_load(cli_experiment *self, const char *path, const char *seeds,
                                  cli_words overrides, ablate_error *error) {
    *self = (cli_experiment){0};
    plan_request request = {path, seeds, overrides.items, overrides.count};
    ablate_status status = registry_open(&self->plugins, error);
    if (status == ABLATE_OK) {
        status = plan_load(&self->experiment, &request, self->plugins, error);
    }
    if (status == ABLATE_OK) {
        describe_warnings(stderr, self->experiment);
    }
    return status;
}

void cli_experiment_free(cli_experiment *self) {
    plan_free(self->experiment);
    registry_close(self->plugins);
    *self = (cli_experiment){0};
}
