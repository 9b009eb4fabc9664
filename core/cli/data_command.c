#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "data/inspect.h"
#include "data/prepare.h"
#include "data/supply.h"
#include "loader/option.h"

#include <string.h>

typedef struct data_options {
    cli_words set_flags;
    int format;
    const char *out;
    cli_words test_files;
} data_options;

static const ablate_option flags[] = {
    {CLI_FLAG("set KEY=VALUE", data_options, set_flags, WORDS),
     .help = "Override a key by its full name, such as dataset.size; may be repeated"},
    FORMAT_FLAG(data_options),
    {CLI_FLAG("out DIR", data_options, out, TEXT), .help = "For prepare: the folder to make"},
    {CLI_FLAG("test FILE", data_options, test_files, WORDS),
     .help = "For prepare: a file to test on, in place of a share of the others; may be repeated"},
    {0},
};

typedef struct request {
    const data_options *options;
    cli_words operands; /* those after the action */
    registry *plugins;
    data_sets sets;
    int *exit_status;
    ablate_error *error;
} request;

static ablate_status set_option(json_t *config, const ablate_option *option, const char *written,
                                ablate_error *error) {
    json_t *value = NULL;
    ablate_error cause;
    if (option_parse(&value, option, written, ".", &cause) != ABLATE_OK) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "dataset.%s: %s", option->name, cause.message);
    }
    AUTO_FREE char *key = string_printf("dataset.%s", option->name);
    json_object_set_new(config, key, value);
    return ABLATE_OK;
}

static ablate_status override(json_t *config, const plugin *source, const char *word,
                              ablate_error *error) {
    const char *key = string_after(word, "dataset.");
    const char *equals = strchr(word, '=');
    if (!key || !equals) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--set takes dataset.KEY=VALUE, not '%s'",
                           word);
    }
    AUTO_FREE char *name = string_trim(string_slice(key, (size_t)(equals - key)));
    const ablate_option *option = option_find(source->entry.options, name);
    if (option) {
        return set_option(config, option, equals + 1, error);
    }
    AUTO(strings) names = option_names(source->entry.options);
    AUTO_FREE char *complaint =
        string_printf("--set: dataset %s has no option", source->entry.name);
    return suggest_refuse(complaint, name, &names, error);
}

/* Opens the data set with the options in `config`, to which those of --set are added. */
static ablate_status open_plugin(data_set **set, request *self, const plugin *source,
                                 json_t *config) {
    const cli_words *set_flags = &self->options->set_flags;
    for (size_t i = 0; i < set_flags->count; i++) {
        TRY(override(config, source, set_flags->items[i], self->error));
    }
    return data_sets_open(set, &self->sets, source, config, self->error);
}

static ablate_status open_experiment(request *self, const char *path) {
    const cli_words *set_flags = &self->options->set_flags;
    AUTO_FREE char *file = cli_experiment_find(path);
    const plan_request wanted = {file, NULL, set_flags->items, set_flags->count};
    AUTO_POINTER(plan) *experiment = NULL;
    TRY(plan_load(&experiment, &wanted, self->plugins, self->error));
    return data_sets_open_settings(&self->sets, self->plugins, experiment->settings,
                                   experiment->setting_count, self->error);
}

/* Each operand is a data set or an experiment file. */
static ablate_status open_operands(request *self) {
    for (size_t i = 0; i < self->operands.count; i++) {
        const char *word = self->operands.items[i];
        const plugin *source = NULL;
        json_auto_t *config = json_object();
        if (registry_require(&source, self->plugins, ABLATE_KIND_DATASET, word, self->error) ==
            ABLATE_OK) {
            TRY(open_plugin(&(data_set *){NULL}, self, source, config));
        } else {
            TRY(string_ends_with(word, ".ini") || file_is_regular(word)
                    ? open_experiment(self, word)
                    : ABLATE_BAD_INPUT);
        }
    }
    return ABLATE_OK;
}

/* Opens the published data sets of which any file is there. */
static void open_present(request *self) {
    for (size_t i = 0; i < registry_count(self->plugins); i++) {
        const plugin *source = registry_at(self->plugins, i);
        AUTO(data_sets) probe = {0};
        data_set *set = NULL;
        if (source->entry.kind == ABLATE_KIND_DATASET && source->hooks.dataset.source &&
            data_sets_open(&set, &probe, source, NULL, self->error) == ABLATE_OK &&
            data_set_count_missing(set) < set->paths.count) {
            (void)data_sets_open(&set, &self->sets, source, NULL, self->error);
        }
    }
}

static ablate_status list(request *self) {
    grid_show(stdout, inspect_list(self->plugins), (grid_format)self->options->format);
    return ABLATE_OK;
}

static ablate_status fetch(request *self) {
    TRY(open_operands(self));
    if (self->sets.count == 0) {
        terminal_say("There is nothing to fetch: the experiment uses no data set.");
    }
    for (size_t i = 0; i < self->sets.count; i++) {
        data_set *set = self->sets.items[i];
        if (set->source) {
            TRY(data_fetch(set, self->error));
        } else {
            terminal_say("%s has nothing to fetch: it reads your own files.", set->name);
        }
    }
    return ABLATE_OK;
}

static ablate_status verify(request *self) {
    if (self->operands.count == 0) {
        open_present(self);
    }
    TRY(open_operands(self));
    AUTO_POINTER(grid) *table = NULL;
    bool sound = true;
    TRY(inspect_verify(&table, &sound, &self->sets, self->error));
    if (self->sets.count == 0) {
        grid_note(table, "There is no data to verify.");
    }
    grid_print(stdout, table, (grid_format)self->options->format);
    *self->exit_status = sound ? CLI_EXIT_DONE : CLI_EXIT_FAILED;
    return ABLATE_OK;
}

/* The paths go to the plugin's path options, in the order of its table. */
static ablate_status assign_paths(json_t *config, const plugin *source, const strings *paths,
                                  ablate_error *error) {
    size_t used = 0;
    for (const ablate_option *option = source->entry.options; option->name; option++) {
        if (option->type == ABLATE_OPTION_PATH && used < paths->count) {
            TRY(set_option(config, option, paths->items[used++], error));
        }
    }
    if (used < paths->count) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "dataset %s takes %zu path%s, not %zu",
                           source->entry.name, used, plural(used), paths->count);
    }
    return ABLATE_OK;
}

static void print_safely(const char *start, const char *line) {
    AUTO_FREE char *safe = terminal_safe(line);
    printf("%s%s\n", start, safe);
}

static void print_section(const data_set *set, const strings *remarks, json_t *config) {
    for (size_t i = 0; i < remarks->count; i++) {
        print_safely("; ", remarks->items[i]);
    }
    printf("[dataset]\nname = %s\n", set->name);
    FOR_EACH_MEMBER (key, value, config) {
        AUTO_FREE char *written = option_value_text(value);
        printf("%s", string_after(key, "dataset."));
        print_safely(" = ", written);
    }
}

/* The user's own files stay where they are. This reads them, and prints the section to use. */
static ablate_status describe_own(data_set *set, json_t *config, ablate_error *error) {
    AUTO(strings) lines = {0};
    TRY(inspect_content(&lines, set, error));
    terminal_say("The files are read where they lie. Put this into an experiment file:");
    print_section(set, &lines, config);
    return ABLATE_OK;
}

static ablate_status import_files(request *self) {
    const plugin *source = NULL;
    TRY(registry_require(&source, self->plugins, ABLATE_KIND_DATASET, self->operands.items[0],
                         self->error));
    const strings paths = {(char **)self->operands.items + 1, self->operands.count - 1};
    json_auto_t *config = json_object();
    data_set *set = NULL;
    TRY(source->hooks.dataset.source ? ABLATE_OK
                                     : assign_paths(config, source, &paths, self->error));
    TRY(open_plugin(&set, self, source, config));
    return set->source ? data_import(set, &paths, self->error)
                       : describe_own(set, config, self->error);
}

/* For the caller to free. It ends with NULL. */
static const char **list_of(const char *const *words, size_t count) {
    const char **list = (const char **)memory_new(count + 1, sizeof *list);
    for (size_t i = 0; i < count; i++) {
        list[i] = words[i];
    }
    return list;
}

static ablate_status make_folder(request *self, const data_set *set) {
    const data_options *options = self->options;
    AUTO_FREE const char **train = list_of(self->operands.items + 1, self->operands.count - 1);
    AUTO_FREE const char **test = list_of(options->test_files.items, options->test_files.count);
    AUTO(strings) lines = {0};
    json_auto_t *section = json_object();
    TRY(data_prepare(&lines, set, options->out, train, test, self->error));
    TRY(assign_paths(section, set->instance.plugin, &(strings){(char **)&options->out, 1},
                     self->error));
    terminal_say("%s is ready. Put this into an experiment file:", options->out);
    print_section(set, &lines, section);
    return ABLATE_OK;
}

static ablate_status prepare(request *self) {
    const char *name = self->operands.items[0];
    const plugin *source = NULL;
    TRY(registry_require(&source, self->plugins, ABLATE_KIND_DATASET, name, self->error));
    if (!data_preparer_of(source)) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT,
                           "%s needs no preparing; see 'ablate data %s'", name,
                           source->hooks.dataset.source ? "fetch" : "import");
    }
    if (!self->options->out || !self->options->out[0]) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT, "--out must name the folder to make");
    }
    json_auto_t *config = json_object();
    data_set *set = NULL;
    TRY(open_plugin(&set, self, source, config));
    return make_folder(self, set);
}

static const struct action {
    const char *name, *operands;
    size_t min_operands, max_operands;
    ablate_status (*run)(request *self);
} actions[] = {
    {"list", "", 0, 0, list},
    {"fetch", " NAME|FILE...", 1, SIZE_MAX, fetch},
    {"import", " NAME PATH...", 2, SIZE_MAX, import_files},
    {"prepare", " NAME [PATH...] --out DIR", 1, SIZE_MAX, prepare},
    {"verify", " [NAME|FILE...]", 0, SIZE_MAX, verify},
};

static ablate_status run(cli_call *call, ablate_error *error) {
    const size_t given = call->operands.count;
    const char *name = given ? call->operands.items[0] : "list";
    request self = {call->options,
                    {given ? call->operands.items + 1 : NULL, given ? given - 1 : 0},
                    .exit_status = &call->exit_status,
                    .error = error};
    AUTO(strings) names = {0};
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        strings_add(&names, actions[i].name);
    }
    if (!strings_contain(&names, name)) {
        return suggest_refuse("'ablate data' has no action", name, &names, error);
    }
    const struct action *action = &actions[strings_index(&names, name)];
    if (self.operands.count < action->min_operands || self.operands.count > action->max_operands) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "write it as: ablate data %s%s", name,
                           action->operands);
    }
    if (action->run != prepare && (self.options->out || self.options->test_files.count)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--out and --test belong to 'ablate data prepare'");
    }
    TRY(cli_open_plugins(&self.plugins, error));
    const ablate_status status = action->run(&self);
    data_sets_free(&self.sets);
    registry_close(self.plugins);
    return status;
}

const cli_command data_command = {
    .name = "data",
    .summary = "List, fetch, import, prepare or verify data sets",
    .operands = "list|fetch|import|prepare|verify [NAME|FILE...] [PATH...]",
    .max_operands = SIZE_MAX,
    .flags = flags,
    .options_size = sizeof(data_options),
    .example = "ablate data list\n"
               "ablate data fetch cifar10\n"
               "ablate data fetch experiments/demo.ini\n"
               "ablate data import cifar10 cifar-10-binary.tar.gz\n"
               "ablate data import image_folder photos --set dataset.size=32\n"
               "ablate data prepare tokens a.txt b.txt --out corpus\n"
               "ablate data verify",
    .run = run,
};
