#include "base/grid.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "cli/manual/manual.h"
#include "loader/registry.h"
#include "plan/schema.h"

typedef struct plugins_options {
    int format;
} plugins_options;

static const ablate_option plugins_flags[] = {
    FORMAT_FLAG(plugins_options),
    {0},
};

/* A back end loads here. NULL if it does not, as the CUDA one without its libraries. */
static const plugin *fetch(registry *plugins, ablate_kind kind, const char *name,
                           ablate_error *error) {
    const plugin *found = NULL;
    const ablate_status status = kind == ABLATE_KIND_BACKEND
                                     ? registry_load_backend(&found, plugins, name, error)
                                     : registry_require(&found, plugins, kind, name, error);
    return status == ABLATE_OK ? found : NULL;
}

static grid *list_plugins(registry *plugins) {
    grid *table = grid_new(NULL);
    grid_column(table, "kind", GRID_LEFT);
    grid_column(table, "name", GRID_LEFT);
    grid_column(table, "summary", GRID_LEFT);
    for (ablate_kind kind = ABLATE_KIND_TRICK; kind <= ABLATE_KIND_BACKEND; kind++) {
        strings names = registry_names(plugins, kind);
        for (size_t i = 0; i < names.count; i++) {
            ablate_error error;
            const plugin *found = fetch(plugins, kind, names.items[i], &error);
            grid_text(table, "%s", plugin_kind_name(kind));
            grid_name(table, names.items[i]);
            grid_text(table, "%s", found ? found->entry.summary : error.message);
        }
        strings_free(&names);
    }
    const strings *unusable = registry_unusable(plugins);
    for (size_t i = 0; i < unusable->count; i++) {
        grid_note(table, "%s", unusable->items[i]);
    }
    grid_note(table, "'ablate plugins NAME' lists a plugin's options.");
    return table;
}

static void add_usage(grid *table, const plugin *source) {
    const ablate_plugin *entry = &source->entry;
    if (entry->kind == ABLATE_KIND_TRICK) {
        grid_note(table, "Use: [trick.%s]%s", entry->name,
                  source->hooks.trick.prediction_only ? "; it acts at prediction only" : "");
    } else if (entry->kind == ABLATE_KIND_BACKEND) {
        grid_note(table, "Use: --device %s", entry->name);
    } else if (entry->kind == ABLATE_KIND_DATASET || entry->kind == ABLATE_KIND_MODEL) {
        grid_note(table, "Use: name = %s under [%s]", entry->name, plugin_kind_name(entry->kind));
    } else {
        grid_note(table, "Use: %s = %s under [optimizer.GROUP]",
                  entry->kind == ABLATE_KIND_SCHEDULE ? "schedule" : "name", entry->name);
    }
    if (entry->kind == ABLATE_KIND_MODEL) {
        text groups = {0};
        for (const char *const *name = source->hooks.model.groups; *name; name++) {
            text_printf(&groups, " [optimizer.%s]", *name);
        }
        grid_note(table, "Parameter groups:%s", text_string(&groups));
        text_free(&groups);
    }
    grid_note(table, "File: %s", source->path);
}

static grid *list_options(const plugin *source) {
    const ablate_plugin *entry = &source->entry;
    char *title =
        string_printf("%s %s: %s", plugin_kind_name(entry->kind), entry->name, entry->summary);
    grid *table = manual_option_table(title);
    free(title);
    manual_add_options(table, entry->kind, entry->options);
    manual_add_options(table, entry->kind, host_keys_of(entry->kind));
    add_usage(table, source);
    return table;
}

/* `name` may be KIND.NAME, for plugins of two kinds that share one. */
static const plugin *find_any_kind(registry *plugins, const char *name, ablate_error *error) {
    strings known = {0};
    strings matches = {0};
    const plugin *found = NULL;
    for (ablate_kind kind = ABLATE_KIND_TRICK; kind <= ABLATE_KIND_BACKEND; kind++) {
        strings names = registry_names(plugins, kind);
        for (size_t i = 0; i < names.count; i++) {
            char *full = string_printf("%s.%s", plugin_kind_name(kind), names.items[i]);
            if (string_equal_fold(name, names.items[i]) || string_equal_fold(name, full)) {
                found = fetch(plugins, kind, names.items[i], error);
                strings_add(&matches, full);
            }
            strings_add(&known, names.items[i]);
            free(full);
        }
        strings_free(&names);
    }
    if (matches.count != 1) {
        char *hint = matches.count ? strings_join(&matches, " or ") : suggest_hint(name, &known);
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "%s '%.80s'%s%s",
                          matches.count ? "several plugins are named" : "unknown plugin", name,
                          matches.count ? ": ask for " : "", hint);
        free(hint);
        found = NULL;
    }
    strings_free(&matches);
    strings_free(&known);
    return found;
}

static int show_plugins(const void *untyped, cli_words operands) {
    const plugins_options *options = untyped;
    ablate_error error = {0};
    registry *plugins = NULL;
    grid *table = NULL;
    if (cli_open_plugins(&plugins, &error) == ABLATE_OK) {
        const plugin *one =
            operands.count ? find_any_kind(plugins, operands.items[0], &error) : NULL;
        if (one || !operands.count) {
            table = one ? list_options(one) : list_plugins(plugins);
        }
    }
    const ablate_status status = table ? ABLATE_OK : ABLATE_BAD_INPUT;
    if (table) {
        grid_print(stdout, table, (grid_format)options->format);
        grid_free(table);
    }
    registry_close(plugins);
    return cli_finish(status, &error);
}

const cli_command plugins_command = {
    .name = "plugins",
    .summary = "List the plugins, or one's options",
    .operands = "[NAME]",
    .max_operands = 1,
    .flags = plugins_flags,
    .options_size = sizeof(plugins_options),
    .example = "ablate plugins\nablate plugins muon",
    .run = show_plugins,
};
