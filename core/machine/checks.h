/* The checks of `ablate probe`, and the figures that they yield. Their names are stored. */
#ifndef ABLATE_MACHINE_CHECKS_H
#define ABLATE_MACHINE_CHECKS_H

#include <ablate/plugin.h>

typedef enum probe_check {
    CHECK_PCIE,
    CHECK_TRANSFER,
    CHECK_MEMORY,
    CHECK_MATMUL,
    CHECK_TRAINING,
    CHECK_STRAGGLERS,
    CHECK_BURN,
    CHECK_PEERS,
    CHECK_ALL_REDUCE,
    CHECK_ERRORS,
    CHECK_COUNT,
} probe_check;

extern const char *const probe_check_names[CHECK_COUNT];

typedef enum probe_figure {
    FIGURE_PCIE_GENERATION,
    FIGURE_PCIE_WIDTH,
    FIGURE_HOST_TO_DEVICE,
    FIGURE_DEVICE_TO_HOST,
    FIGURE_MEMORY,
    FIGURE_MATMUL,
    FIGURE_TRAINING,
    FIGURE_NOISE,
    FIGURE_STRAGGLER,
    FIGURE_BURN,
    FIGURE_CLOCK,
    FIGURE_TEMPERATURE,
    FIGURE_POWER,
    FIGURE_POWER_CAPPED,
    FIGURE_HEAT_THROTTLED,
    FIGURE_HARDWARE_THROTTLED,
    FIGURE_PEER,
    FIGURE_ALL_REDUCE,
    FIGURE_CORRECTED_ERRORS,
    FIGURE_UNCORRECTED_ERRORS,
    FIGURE_PCIE_REPLAYS,
    FIGURE_COUNT,
} probe_figure;

typedef struct figure_info {
    const char *name; /* in records, flags and experiment files */
    probe_check check;
    /* More is better, so a machine's figure is its lowest device's, and can have a minimum. For
     * the others it is the highest. */
    bool is_merit;
} figure_info;

extern const figure_info probe_figures[FIGURE_COUNT];

/* Among the merits. The message offers the nearest name. */
ablate_status figure_find_merit(probe_figure *found, const char *name, ablate_error *error);

#endif
