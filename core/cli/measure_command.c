/* `energy` and `time`, which differ only in their protocols. */
#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "data/supply.h"
#include "measure/protocols.h"
#include "render/journals.h"

#include <string.h>

typedef struct measure_options {
    const char *out, *device, *kernels;
    cli_words settings, set_flags;
    bool offline;
    int format;
    const char *baseline;
    energy_protocol energy;
    timing_protocol timing;
} measure_options;

enum { LONGEST_S = 86400, MOST_REPEATS = 100000 };

/* clang-format off */
#define SHARED_FLAGS                                                                               \
    {CLI_FLAG("setting NAME", measure_options, settings, WORDS),                       \
     .help = "Measure only this setting; may be repeated"},                                        \
    {CLI_FLAG("out DIR", measure_options, out, TEXT),                                  \
     .help = "The run folder (default: runs/NAME, after the file)"},                               \
    SET_FLAG(measure_options), \
    {CLI_FLAG("device NAME", measure_options, device, TEXT), .preset = "auto",         \
     .help = "auto, cpu, cuda or cuda:N"},                                                         \
    KERNELS_FLAG(measure_options), \
    OFFLINE_FLAG(measure_options), \
    FORMAT_FLAG(measure_options)
/* clang-format on */

#define SECONDS_FLAG(name, field)                                                                  \
    CLI_FLAG(name " SECONDS", measure_options, field, REAL), .max = LONGEST_S
#define COUNT_FLAG(name, field)                                                                    \
    CLI_FLAG(name " N", measure_options, field, INT), .max = MOST_REPEATS

static const ablate_option energy_flags[] = {
    SHARED_FLAGS,
    {SECONDS_FLAG("window", energy.window.seconds), .preset = "20",
     .help = "The least time for each setting's trials"},
    {COUNT_FLAG("trials", energy.window.trials), .preset = "3", .min = 1,
     .help = "The least number of them"},
    {SECONDS_FLAG("settle", energy.settle_s), .preset = "3",
     .help = "The wait before each idle window"},
    {SECONDS_FLAG("idle", energy.idle_s), .preset = "5", .help = "The length of an idle window"},
    {SECONDS_FLAG("reference", energy.reference_s), .preset = "5",
     .help = "The time for the reference load; 0 leaves that check out"},
    {SECONDS_FLAG("control", energy.control_s), .preset = "5", .help = "The time for empty calls"},
    {0},
};

static const ablate_option time_flags[] = {
    SHARED_FLAGS,
    {CLI_FLAG("baseline NAME", measure_options, baseline, TEXT),
     .help = "The setting to compare with (default: as in the experiment's table)"},
    {COUNT_FLAG("rounds", timing.rounds), .preset = "5", .min = 2,
     .help = "How often to run the windows A B B A"},
    {SECONDS_FLAG("window", timing.window.seconds), .preset = "1",
     .help = "The least time for a window's trials"},
    {COUNT_FLAG("trials", timing.window.trials), .preset = "3", .min = 1,
     .help = "The least number of them"},
    {SECONDS_FLAG("warm-up", timing.warm_up_s), .preset = "2",
     .help = "The untimed run of each setting, of one trial or more"},
    {0},
};

typedef struct measurement {
    const measure_options *options;
    cli_experiment loaded;
    device_slot_list slots;
    const plan_setting **settings;
    size_t setting_count;
    timing_pair *pairs; /* none in an energy pass */
    size_t pair_count;
} measurement;

static void include_setting(measurement *self, const plan_setting *setting) {
    for (size_t i = 0; i < self->setting_count; i++) {
        if (self->settings[i] == setting) {
            return;
        }
    }
    *ARRAY_PUSH(self->settings, self->setting_count) = setting;
}

static ablate_status choose_settings(measurement *self, ablate_error *error) {
    const plan *experiment = self->loaded.experiment;
    const cli_words named = self->options->settings;
    for (size_t i = 0; i < (named.count ? named.count : experiment->setting_count); i++) {
        const plan_setting *setting = named.count ? NULL : &experiment->settings[i];
        TRY(setting ? ABLATE_OK : plan_find_setting(&setting, experiment, named.items[i], error));
        include_setting(self, setting);
    }
    return ABLATE_OK;
}

/* A sweep alone has no baseline, so its points are compared with the first that was chosen. */
static const char *versus_of(const measurement *self, const plan_setting *setting) {
    if (self->options->baseline) {
        return self->options->baseline;
    }
    const plan *experiment = self->loaded.experiment;
    if (experiment->reference) {
        return setting->versus == NO_SETTING ? setting->name
                                             : experiment->settings[setting->versus].name;
    }
    return self->settings[0]->name;
}

static ablate_status choose_pairs(measurement *self, ablate_error *error) {
    const size_t chosen = self->setting_count;
    for (size_t i = 0; i < chosen; i++) {
        timing_pair pair = {.setting = self->settings[i]};
        TRY(plan_find_setting(&pair.versus, self->loaded.experiment, versus_of(self, pair.setting),
                              error));
        if (pair.versus != pair.setting) {
            *ARRAY_PUSH(self->pairs, self->pair_count) = pair;
            include_setting(self, pair.versus);
        }
    }
    return self->pair_count ? ABLATE_OK
                            : ablate_fail(error, ABLATE_BAD_INPUT,
                                          "there is nothing to compare with '%s'; timing needs a "
                                          "second setting",
                                          self->settings[0]->name);
}

static ablate_status check_flags(const measure_options *options, ablate_error *error) {
    if (options->out && (!*options->out || file_is_regular(options->out))) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--out: '%s' is not a folder", options->out);
    }
    if (strchr(options->device, ',')) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--device: a measurement takes one device");
    }
    return ABLATE_OK;
}

static ablate_status prepare(measurement *self, const char *path, bool in_pairs,
                             ablate_error *error) {
    const measure_options *options = self->options;
    TRY(check_flags(options, error));
    TRY(cli_experiment_load(&self->loaded, path, NULL, options->set_flags, error));
    TRY(choose_settings(self, error));
    if (in_pairs) {
        TRY(choose_pairs(self, error));
    }
    TRY(device_slots_deal(&self->slots, options->device, 1, self->loaded.plugins, error));
    for (size_t i = 0; i < self->setting_count; i++) {
        TRY(data_supply(self->loaded.plugins, self->settings[i], 1, options->offline, error));
    }
    return ABLATE_OK;
}

static void print_result(const measurement *self, json_t *journal, const char *folder) {
    if (json_array_size(json_object_get(journal, "settings")) == 0) {
        return;
    }
    json_auto_t *journals = json_pack("[O]", journal);

    terminal_say("The results are in %s.", folder);
    grid_show(stdout, journals_view(self->pairs ? PART_TIMING : PART_ENERGY, journals),
              (grid_format)self->options->format);
}

static ablate_status run_pass(const measurement *self, cli_call *call, ablate_error *error) {
    const measure_options *options = self->options;
    AUTO_FREE char *folder = cli_run_folder(&self->loaded, options->out);
    pass *run = pass_open(&(pass_request){.kind = self->pairs ? "time" : "energy",
                                          .experiment = self->loaded.experiment,
                                          .settings = self->settings,
                                          .setting_count = self->setting_count,
                                          .plugins = self->loaded.plugins,
                                          .folder = folder,
                                          .place = self->slots.items,
                                          .kernels = options->kernels,
                                          .needs_device = !self->pairs});
    if (self->pairs) {
        timing_measure(run, self->pairs, self->pair_count, &options->timing);
    } else {
        energy_measure(run, self->settings, self->setting_count, &options->energy);
    }
    pass_result result;
    const ablate_status status = pass_close(run, &result, error);
    print_result(self, result.journal, folder);
    json_decref(result.journal);
    if (result.signal || (status == ABLATE_OK && result.has_failures)) {
        call->exit_status = result.signal ? CLI_EXIT_SIGNAL + result.signal : CLI_EXIT_FAILED;
    }
    return status;
}

static ablate_status measure(cli_call *call, bool in_pairs, ablate_error *error) {
    measurement self = {call->options};
    ablate_status status = prepare(&self, call->operands.items[0], in_pairs, error);
    status = status ? status : run_pass(&self, call, error);
    free(self.pairs);
    free((void *)self.settings);
    device_slot_list_free(&self.slots);
    cli_experiment_free(&self.loaded);
    return status;
}

static ablate_status run_energy(cli_call *call, ablate_error *error) {
    return measure(call, false, error);
}

static ablate_status run_time(cli_call *call, ablate_error *error) {
    return measure(call, true, error);
}

const cli_command energy_command = {
    .name = "energy",
    .summary = "Measure the GPU's joules above idle for a trial of each setting",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = energy_flags,
    .options_size = sizeof(measure_options),
    .example = "ablate energy experiments/airbench-ablation.ini\n"
               "ablate energy experiments/lookahead.ini --setting baseline --window 60",
    .run = run_energy,
};

const cli_command time_command = {
    .name = "time",
    .summary = "Compare the settings' times: ratios with intervals, against a noise floor",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = time_flags,
    .options_size = sizeof(measure_options),
    .example = "ablate time experiments/airbench-ablation.ini --setting no-tta --rounds 10",
    .run = run_time,
};
