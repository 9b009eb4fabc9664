/* What a machine must reach: a JSON object from the names of figures to their least values. */
#ifndef ABLATE_PROBE_MINIMUM_H
#define ABLATE_PROBE_MINIMUM_H

#include "probe/probe.h"

/* Adds "matmul_tflops=600". */
ablate_status minimum_add(json_t *minimum, const char *written, ablate_error *error);

/* Leaves out the checks that it does not depend on. */
void minimum_choose_checks(bool left_out[CHECK_COUNT], const json_t *minimum);

/* ABLATE_BAD_INPUT, naming every shortfall. A figure that was not measured is one. */
ablate_status minimum_judge(const json_t *minimum, const json_t *record, ablate_error *error);

/* Has `ablate probe` judge the devices, so that this process need not touch them. A NULL or empty
 * minimum is met at once. */
ablate_status minimum_demand(const json_t *minimum, const char *devices, ablate_error *error);

#endif
