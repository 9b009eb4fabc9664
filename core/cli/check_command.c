#include "base/file.h"
#include "base/grid.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/experiment.h"
#include "cost/estimate.h"
#include "inspect/subject.h"
#include "loader/option.h"
#include "plan/describe.h"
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

/* Takes `cell`. */
static void add_cell(grid *table, char *cell) {
    grid_text(table, "%s", cell);
    free(cell);
}

static void add_setting(grid *table, const plan *checked, const plan_setting *setting,
                        size_t most_changes, bool full) {
    const plan_setting *versus = setting->versus == NO_SETTING
                                     ? &(plan_setting){.name = ""}
                                     : &checked->settings[setting->versus];
    grid_name(table, full ? setting->name : plan_setting_label(setting));
    grid_number(table, (double)setting->seeds.count, "%zu", setting->seeds.count);
    grid_name(table, full ? versus->name : plan_setting_label(versus));
    add_cell(table, describe_changes(setting, most_changes));
}

static void add_settings(grid *table, const plan *checked, size_t most_changes, bool full) {
    size_t *points = memory_new(checked->group_count, sizeof *points);
    size_t *ranks = memory_new(checked->setting_count, sizeof *ranks);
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
    free(ranks);
    free(points);
}

static grid *plan_table(const plan *checked, size_t most_changes, bool full) {
    grid *table = grid_new(checked->name);
    grid_column(table, "setting", GRID_LEFT);
    grid_column(table, "seeds", GRID_RIGHT);
    grid_column(table, "compared with", GRID_LEFT);
    grid_column(table, "changes", GRID_LEFT);
    add_settings(table, checked, most_changes, full);
    strings notes = describe_plan(checked);
    for (size_t i = 0; i < notes.count; i++) {
        grid_note(table, "%s", notes.items[i]);
    }
    strings_free(&notes);
    return table;
}

static grid *config_table(const plan_setting *setting) {
    grid *table = grid_new(plan_setting_label(setting));
    grid_column(table, "key", GRID_LEFT);
    grid_column(table, "value", GRID_LEFT);
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(setting->config, key, value) {
        grid_name(table, key);
        add_cell(table, option_value_text(value));
    }
    return table;
}

static ablate_status estimate(json_t **estimates, const plan *checked, const char *out,
                              ablate_error *error) {
    char *usual_folder = path_join("runs", checked->name);
    const ablate_status status = estimate_plan(estimates, checked, out ? out : usual_folder, error);
    free(usual_folder);
    return status;
}

static ablate_status print_plan(const plan *checked, json_t *estimates,
                                const check_options *options, ablate_error *error) {
    const plan_setting *setting = NULL;
    if (options->setting && plan_find_setting(&setting, checked, options->setting, error)) {
        return ABLATE_BAD_INPUT;
    }
    if (options->format == GRID_JSON) {
        json_t *whole = setting ? json_incref(setting->config) : plan_to_json(checked);
        if (json_array_size(estimates) > 0) {
            (void)json_object_set(whole, "estimates", estimates);
        }
        describe_json(stdout, whole);
        json_decref(whole);
        return ABLATE_OK;
    }
    const size_t most_changes = options->format == GRID_CSV ? SIZE_MAX : 3;
    const bool full = options->full || options->format == GRID_CSV;
    grid *table = setting ? config_table(setting) : plan_table(checked, most_changes, full);
    for (size_t i = 0; i < json_array_size(estimates); i++) {
        char *note = estimate_describe(json_array_get(estimates, i));
        grid_note(table, "%s", note);
        free(note);
    }
    grid_print(stdout, table, (grid_format)options->format);
    grid_free(table);
    return ABLATE_OK;
}

static void print_table(grid *table, int format) {
    if (table) {
        grid_print(stdout, table, (grid_format)format);
        grid_free(table);
    }
}

static ablate_status inspect(const cli_experiment *loaded, const check_options *options,
                             ablate_error *error) {
    const plan_setting *setting = NULL;
    subject model = {0};
    ablate_status status = cli_experiment_setting(&setting, loaded, options->setting, error);
    status = status ? status : subject_open(&model, loaded->plugins, setting->config, error);
    if (status == ABLATE_OK && options->network) {
        grid *table = NULL;
        status = subject_list_layers(&table, &model, error);
        print_table(table, options->format);
    }
    if (status == ABLATE_OK && options->gradients) {
        grid *table = NULL;
        status = subject_check_gradients(&table, &model, error);
        print_table(table, options->format);
    }
    subject_free(&model);
    return status;
}

static int check(const void *untyped, cli_words operands) {
    const check_options *options = untyped;
    ablate_error error = {0};
    cli_experiment loaded;
    ablate_status status =
        cli_experiment_load(&loaded, operands.items[0], options->seeds, options->set_flags, &error);
    if (status == ABLATE_OK) {
        strings objects = python_objects(loaded.experiment->settings,
                                         loaded.experiment->setting_count, loaded.plugins);
        status = python_inspect(&(const json_t *){NULL}, &objects, &error);
        strings_free(&objects);
    }
    json_t *estimates = NULL;
    const bool inspects = options->network || options->gradients;
    if (status == ABLATE_OK && !inspects) {
        status = networks_check(loaded.experiment, loaded.plugins, &error);
    }
    if (status == ABLATE_OK && !options->setting && !inspects) {
        status = estimate(&estimates, loaded.experiment, options->out, &error);
    }
    if (status == ABLATE_OK) {
        status = inspects ? inspect(&loaded, options, &error)
                          : print_plan(loaded.experiment, estimates, options, &error);
    }
    json_decref(estimates);
    cli_experiment_free(&loaded);
    return cli_finish(status, &error);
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
