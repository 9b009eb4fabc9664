#include "data/inspect.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "data/fingerprint.h"
#include "data/prepare.h"
#include "data/reader.h"
#include "data/source.h"
#include "data/supply.h"

#include <sys/stat.h>

static const char *state_of(const data_set *set) {
    const size_t missing = data_set_count_missing(set);
    if (missing) {
        return missing == set->paths.count ? "missing" : "incomplete";
    }
    for (size_t i = 0; i < set->paths.count; i++) {
        const char *path = set->paths.items[i];
        const ablate_data_file *file = source_find_file(set->source, path_name(path));
        struct stat facts;
        if (file && string_equal(file->name, path_name(path)) && stat(path, &facts) == 0 &&
            facts.st_size != file->bytes) {
            return "wrong size";
        }
        if (data_approval_of(path) == DATA_CHANGED_SINCE) {
            return "changed";
        }
    }
    return "ready";
}

static void list_one(grid *table, const plugin *source) {
    AUTO(data_sets) sets = {0};
    data_set *set = NULL;
    ablate_error ignored;
    grid_name(table, source->entry.name);
    if (source->hooks.dataset.source &&
        data_sets_open(&set, &sets, source, NULL, &ignored) == ABLATE_OK && set->source) {
        const int64_t bytes = source_download_bytes(set->source);
        grid_text(table, "%s", state_of(set));
        grid_number(table, (double)bytes, "%s", size_print(bytes).string);
        if (set->paths.count && !string_after(set->paths.items[0], set->home)) {
            AUTO_FREE char *folder = path_folder(set->paths.items[0]);
            grid_note(table, "%s is read from %s.", set->name, folder);
        }
    } else {
        grid_text(table, "%s", source->hooks.dataset.source ? "needs options" : "your files");
        grid_blank(table);
    }
    grid_text(table, "%s", source->entry.summary);
}

grid *inspect_list(const registry *plugins) {
    grid *table = grid_headed(NULL, "name,status,>download,summary");
    AUTO_FREE char *root = data_folder();
    grid_note(table, "The data folder is %s; ABLATE_DATA names another.", root);
    for (size_t i = 0; i < registry_count(plugins); i++) {
        if (registry_at(plugins, i)->entry.kind == ABLATE_KIND_DATASET) {
            list_one(table, registry_at(plugins, i));
        }
    }
    grid_add_notes(table, strings_copy(registry_unusable(plugins)));
    return table;
}

static void add_channels(text *line, const char *label, const float *values, int32_t count) {
    text_add(line, label);
    for (int32_t i = 0; i < count; i++) {
        text_printf(line, " %.4f", (double)values[i]);
    }
}

static char *describe(const dataset *data) {
    const ablate_data_shape *shape = &data->shape;
    text line = {0};
    text_printf(&line, "%lld training and %lld test ", (long long)data->train.count,
                (long long)data->test.count);
    if (shape->kind == ABLATE_DATA_TOKENS) {
        text_printf(&line, "sequences of %d targets, from a vocabulary of %d", shape->context,
                    shape->classes);
    } else if (shape->kind == ABLATE_DATA_VECTORS) {
        text_printf(&line, "vectors of %d features, in %d classes", shape->features,
                    shape->classes);
    } else {
        text_printf(&line, "images of %d x %d x %d, in %d classes", shape->height, shape->width,
                    shape->channels, shape->classes);
        add_channels(&line, "; mean", shape->mean, shape->channels);
        add_channels(&line, ", deviation", shape->deviation, shape->channels);
    }
    return text_take(&line);
}

ablate_status inspect_content(strings *lines, data_set *set, ablate_error *error) {
    dataset data = {.source = set->instance};
    TRY(dataset_read(&data, set->root, error));
    strings_adopt(lines, describe(&data));
    AUTO(strings) remarks = string_split(data.remarks, "\n");
    strings_extend(lines, &remarks);
    return ABLATE_OK;
}

static void add_row(grid *table, const data_set *set, const char *status, const char *file) {
    grid_name(table, set->name);
    grid_text(table, "%s", status);
    grid_name(table, file);
}

static bool verify_content(grid *table, data_set *set) {
    AUTO(strings) lines = {0};
    ablate_error error;
    const bool sound = inspect_content(&lines, set, &error) == ABLATE_OK;
    if (!sound) {
        strings_add(&lines, error.message);
    }
    for (size_t i = 0; i < lines.count; i++) {
        grid_note(table, "%s: %s", set->name, lines.items[i]);
    }
    return sound;
}

static bool verify_published(grid *table, const fetch_module *module, data_set *set) {
    data_verdict worst = DATA_GOOD;
    for (size_t i = 0; i < set->paths.count; i++) {
        const data_verdict verdict = data_verify_file(module, set->source, set->paths.items[i]);
        add_row(table, set, data_verdict_name(verdict), set->paths.items[i]);
        worst = verdict > worst ? verdict : worst;
    }
    if (worst >= DATA_DAMAGED) {
        grid_note(table, "'ablate data fetch %s' replaces what is missing or damaged.",
                  set->arguments);
        return false;
    }
    if (worst == DATA_UNCHECKED) {
        grid_note(table, "%s: no checksum is known for the unchecked files.", set->name);
    }
    return verify_content(table, set);
}

typedef struct audit {
    grid *table;
    const data_set *set;
    size_t files, faults;
} audit;

static void hear_verdict(void *listener, const char *path, bool sound) {
    audit *self = listener;
    const data_verdict fault = file_is_regular(path) ? DATA_DAMAGED : DATA_MISSING;
    add_row(self->table, self->set, data_verdict_name(sound ? DATA_GOOD : fault), path);
    self->files++;
    self->faults += !sound;
}

static bool verify_own(grid *table, data_set *set) {
    const strings *paths = &set->paths;
    data_fingerprints_renew(paths);
    /* If the prepared files cannot even be listed, reading the data set says why. */
    const ablate_preparer *preparer = data_preparer_of(set->instance.plugin);
    audit prepared = {table, set};
    ablate_error ignored;
    if (preparer &&
        preparer->verify(set->instance.state, hear_verdict, &prepared, &ignored) == ABLATE_OK &&
        prepared.files > 0) {
        if (prepared.faults) {
            grid_note(table, "%s: copy or prepare the folder again.", set->name);
        }
        return prepared.faults == 0;
    }
    const bool sound = verify_content(table, set);
    AUTO_FREE char *files = string_printf("%zu file%s", paths->count, plural(paths->count));
    add_row(table, set, sound ? "readable" : "unreadable", files);
    return sound;
}

ablate_status inspect_verify(grid **table, bool *sound, const data_sets *sets,
                             ablate_error *error) {
    *table = grid_new(NULL);
    *sound = true;
    grid_columns(*table, "name,status,file");
    for (size_t i = 0; i < sets->count; i++) {
        data_set *set = sets->items[i];
        const fetch_module *module = NULL;
        if (set->source && fetch_module_load(&module, error) != ABLATE_OK) {
            return ABLATE_BAD_INPUT;
        }
        *sound &= module ? verify_published(*table, module, set) : verify_own(*table, set);
    }
    return ABLATE_OK;
}
