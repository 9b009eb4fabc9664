#include "base/grid.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "cost/expenses.h"
#include "inspect/subject.h"
#include "loader/option.h"
#include "plan/describe.h"
#include "render/cells.h"
#include "run/python.h"

typedef struct check_options {
    const char *seeds;
    cli_words set_flags;
    const char *setting, *out;
    int format;
    bool full, network, gradients;
} check_options;

static const ablate_option check_flags[] = {
    SEEDS_FLAG(check_options),
    SET_FLAG(check_options),
    {CLI_FLAG("setting NAME", check_options, setting, TEXT),
     .help = "Print that setting's whole configuration, defaults included"},
    {CLI_FLAG("out DIR", check_options, out, TEXT),
     .help = "The run folder to estimate time and cost from (default: runs/NAME)"},
    FORMAT_FLAG(check_options),
    {CLI_FLAG("full", check_options, full, SWITCH),
     .help = "List every point of a random search, under its full name"},
    {CLI_FLAG("network", check_options, network, SWITCH),
     .help = "Print the model's layers, shapes, parameters and FLOPs, for --setting or the first"},
    {CLI_FLAG("gradients", check_options, gradients, SWITCH),
     .help = "Test the gradients of the model and its tricks by finite differences, likewise"},
    {0},
};

static void add_setting(grid *table, const plan *checked, const plan_setting *setting,
                        size_t most_changes, bool full) {
    const plan_setting *versus = setting->versus == NO_SETTING
                                     ? &(plan_setting){.name = ""}
                                     : &checked->settings[setting->versus];
    grid_name(table, full ? setting->name : plan_setting_label(setting));
    grid_number(table, (double)setting->seeds.count, "%zu", setting->seeds.count);
    grid_name(table, full ? versus->name : plan_setting_label(versus));
    cell_taken(table, describe_changes(setting, most_changes));
}

static void add_settings(grid *table, const plan *checked, size_t most_changes, bool full) {
    AUTO_FREE size_t *points = memory_new(checked->group_count, sizeof *points);
    AUTO_FREE size_t *ranks = memory_new(checked->setting_count, sizeof *ranks);
    size_t most = 0;
    for (size_t i = 0; i < checked->setting_count; i++) {
        const plan_setting *setting = &checked->settings[i];
        ranks[i] = setting->point && !setting->untuned ? ++points[setting->group] : 0;
        most = ranks[i] > most ? ranks[i] : most;
    }
    const size_t listed = plan_listed_points(checked);
    const bool cut = !full && listed > 0 && listed < most;
    for (size_t i = 0; i < checked->setting_count; i++) {
        if (!cut || ranks[i] <= listed) {
            add_setting(table, checked, &checked->settings[i], most_changes, full);
        }
    }
    if (cut) {
        grid_note(table, "These are the first %zu of %zu points; --full lists all.", listed, most);
    }
    if (!full && checked->settings[0].label) {
        grid_note(table,
                  "point-N stands for the values of %zu axes; --setting '%s' shows that one's.",
                  checked->axis_count, checked->settings[0].label);
    }
}

static grid *plan_table(const plan *checked, size_t most_changes, bool full) {
    grid *table = grid_headed(checked->name, "setting,>seeds,compared with,changes");
    add_settings(table, checked, most_changes, full);
    grid_add_notes(table, describe_plan(checked));
    return table;
}

static grid *config_table(const plan_setting *setting) {
    grid *table = grid_headed(plan_setting_label(setting), "key,value");
    FOR_EACH_MEMBER (key, value, setting->config) {
        grid_name(table, key);
        cell_taken(table, option_value_text(value));
    }
    return table;
}

static ablate_status print_plan(const plan *checked, json_t *estimates,
                                const check_options *options, ablate_error *error) {
    const plan_setting *setting = NULL;
    TRY(options->setting ? plan_find_setting(&setting, checked, options->setting, error)
                         : ABLATE_OK);
    if (options->format == GRID_JSON) {
        json_auto_t *whole = setting ? json_incref(setting->config) : plan_to_json(checked);
        if (json_array_size(estimates) > 0) {
            (void)json_object_set(whole, "estimates", estimates);
        }
        describe_json(stdout, whole);
        return ABLATE_OK;
    }
    const size_t most_changes = options->format == GRID_CSV ? SIZE_MAX : 3;
    const bool full = options->full || options->format == GRID_CSV;
    grid *table = setting ? config_table(setting) : plan_table(checked, most_changes, full);
    FOR_EACH_ELEMENT (estimate, estimates) {
        AUTO_FREE char *note = estimate_describe(estimate);
        grid_note(table, "%s", note);
    }
    grid_show(stdout, table, (grid_format)options->format);
    return ABLATE_OK;
}

static ablate_status inspect(const cli_experiment *loaded, const check_options *options,
                             ablate_error *error) {
    const plan_setting *setting = NULL;
    AUTO(subject) model = {0};
    TRY(cli_experiment_setting(&setting, loaded, options->setting, error));
    TRY(subject_open(&model, loaded->plugins, setting->config, error));
    grid *layers = NULL;
    TRY(options->network ? subject_list_layers(&layers, &model, error) : ABLATE_OK);
    grid_show(stdout, layers, (grid_format)options->format);
    grid *verdicts = NULL;
    const ablate_status status =
        options->gradients ? subject_check_gradients(&verdicts, &model, error) : ABLATE_OK;
    grid_show(stdout, verdicts, (grid_format)options->format);
    return status;
}

static ablate_status check(cli_call *call, ablate_error *error) {
    const check_options *options = call->options;
    AUTO(cli_experiment) loaded = {0};
    TRY(cli_experiment_load(&loaded, call->operands.items[0], options->seeds, options->set_flags,
                            error));
    AUTO(strings) objects = python_objects(loaded.experiment->settings,
                                           loaded.experiment->setting_count, loaded.plugins);
    TRY(python_inspect(&(const json_t *){NULL}, &objects, error));
    if (options->network || options->gradients) {
        return inspect(&loaded, options, error);
    }
    TRY(networks_check(loaded.experiment, loaded.plugins, error));
    AUTO_FREE char *folder = cli_run_folder(&loaded, options->out);
    json_auto_t *estimates = NULL;
    TRY(options->setting ? ABLATE_OK : estimate_plan(&estimates, loaded.experiment, folder, error));
    return print_plan(loaded.experiment, estimates, options, error);
}

const cli_command check_command = {
    .name = "check",
    .summary = "Validate an experiment file and print its plan; needs no GPU and no data",
    .operands = "FILE",
    .min_operands = 1,
    .max_operands = 1,
    .flags = check_flags,
    .options_size = sizeof(check_options),
    .example = "ablate check experiments/airbench-ablation.ini --seeds 10 --set train.epochs=4\n"
               "ablate check experiments/lookahead.ini --setting baseline\n"
               "ablate check experiments/recipes/resnet20-short.ini --network",
    .run = check,
};
