#include "machine/checks.h"

#include "base/suggest.h"

const char *const probe_check_names[CHECK_COUNT] = {
    "pcie",       "transfer", "memory", "matmul",     "training",
    "stragglers", "burn",     "peers",  "all_reduce", "errors",
};

const figure_info probe_figures[FIGURE_COUNT] = {
    [FIGURE_PCIE_GENERATION] = {"pcie_generation", CHECK_PCIE, true},
    [FIGURE_PCIE_WIDTH] = {"pcie_width", CHECK_PCIE, true},
    [FIGURE_HOST_TO_DEVICE] = {"host_to_device_gb_s", CHECK_TRANSFER, true},
    [FIGURE_DEVICE_TO_HOST] = {"device_to_host_gb_s", CHECK_TRANSFER, true},
    [FIGURE_MEMORY] = {"memory_gb_s", CHECK_MEMORY, true},
    [FIGURE_MATMUL] = {"matmul_tflops", CHECK_MATMUL, true},
    [FIGURE_TRAINING] = {"train_tflops", CHECK_TRAINING, true},
    [FIGURE_NOISE] = {"noise_percent", CHECK_TRAINING},
    [FIGURE_STRAGGLER] = {"straggler_percent", CHECK_STRAGGLERS},
    [FIGURE_BURN] = {"burn_tflops", CHECK_BURN, true},
    [FIGURE_CLOCK] = {"burn_clock_mhz", CHECK_BURN, true},
    [FIGURE_TEMPERATURE] = {"burn_temperature_c", CHECK_BURN},
    [FIGURE_POWER] = {"burn_power_w", CHECK_BURN},
    [FIGURE_POWER_CAPPED] = {"power_capped_samples", CHECK_BURN},
    [FIGURE_HEAT_THROTTLED] = {"heat_throttled_samples", CHECK_BURN},
    [FIGURE_HARDWARE_THROTTLED] = {"hardware_throttled_samples", CHECK_BURN},
    [FIGURE_PEER] = {"peer_gb_s", CHECK_PEERS, true},
    [FIGURE_ALL_REDUCE] = {"all_reduce_gb_s", CHECK_ALL_REDUCE, true},
    [FIGURE_CORRECTED_ERRORS] = {"corrected_errors", CHECK_ERRORS},
    [FIGURE_UNCORRECTED_ERRORS] = {"uncorrected_errors", CHECK_ERRORS},
    [FIGURE_PCIE_REPLAYS] = {"pcie_replays", CHECK_ERRORS},
};

ablate_status figure_find_merit(probe_figure *found, const char *name, ablate_error *error) {
    strings names = {0};
    probe_figure merits[FIGURE_COUNT];
    for (probe_figure figure = 0; figure < FIGURE_COUNT; figure++) {
        if (probe_figures[figure].is_merit) {
            merits[names.count] = figure;
            strings_add(&names, probe_figures[figure].name);
        }
    }
    const int index = suggest_find(name, names, "unknown probe figure", error);
    *found = index < 0 ? FIGURE_COUNT : merits[index];
    return index < 0 ? ABLATE_BAD_INPUT : ABLATE_OK;
}
