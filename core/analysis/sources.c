#include "analysis/sources.h"

#include "analysis/energies.h"
#include "analysis/inferred_plan.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "store/csv_import.h"
#include "store/run_folder.h"
#include "store/stored_plan.h"

#include <string.h>

enum { SHORT_IDENTITY = 8 };

static ablate_status read_csv(records_store *store, json_t *rules, const char *path,
                              char decimal_mark, ablate_error *error) {
    const bool piped = string_equal(path, "-");
    text content = {0};
    ablate_status status =
        file_read_text(&content, piped ? "/dev/stdin" : path, CSV_MAX_BYTES, error);
    if (!status) {
        status = records_import_csv(store, rules, text_string(&content),
                                    piped ? "standard input" : path, decimal_mark, error);
    }
    text_free(&content);
    return status;
}

static ablate_status read_source(records_store *store, json_t *rules, const char *path,
                                 char decimal_mark, ablate_error *error) {
    if (string_equal(path, "-") || !file_is_folder(path)) {
        return read_csv(store, rules, path, decimal_mark, error);
    }
    return run_folder_exists(path)
               ? records_read_folder(store, path, error)
               : ablate_fail(error, ABLATE_BAD_INPUT,
                             "%s: not a run folder, since it has neither trials/ nor plans/; "
                             "'ablate run FILE' writes to runs/NAME",
                             path);
}

/* Adds one plan after another to the first. The JSON objects serve as hash maps. */
typedef struct merger {
    json_t *plan, *settings;
    json_t *taken; /* the names in use */
    json_t *names; /* "IDENTITY NAME" as in its own plan -> its name here */
} merger;

static char *key_of(const json_t *setting) {
    return string_printf("%s %s", member_text(setting, "identity"), member_text(setting, "name"));
}

static bool is_usable(const json_t *setting) {
    return member_text(setting, "name") && member_text(setting, "identity");
}

static char *free_name(const merger *self, const json_t *setting) {
    const char *name = member_text(setting, "name");
    const char *identity = member_text(setting, "identity");
    if (!json_object_get(self->taken, name)) {
        return string_copy(name);
    }
    const size_t digits = strspn(identity, "0123456789abcdefghijklmnopqrstuvwxyz");
    char *marked = string_printf(
        "%s@%.*s", name, (int)(digits < SHORT_IDENTITY ? digits : SHORT_IDENTITY), identity);
    if (json_object_get(self->taken, marked)) {
        free(marked);
        marked = string_printf("%s@%s", name, identity);
    }
    return marked;
}

/* Returns a copy of the setting under its name here, or NULL if it is here already. */
static json_t *admit(merger *self, json_t *setting) {
    char *key = key_of(setting);
    json_t *copy = NULL;
    if (!json_object_get(self->names, key)) {
        char *name = free_name(self, setting);
        copy = json_copy(setting);
        (void)json_object_set_new(copy, "name", json_string(name));
        (void)json_object_set_new(self->names, key, json_string(name));
        (void)json_object_set_new(self->taken, name, json_true());
        (void)json_array_append_new(self->settings, copy);
        free(name);
    }
    free(key);
    return copy;
}

/* Maps each name in `plan` to its name here. */
static json_t *translate_names(const merger *self, const json_t *each) {
    json_t *translation = json_object();
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(json_object_get(each, "settings"), i, setting) {
        if (is_usable(setting)) {
            char *key = key_of(setting);
            (void)json_object_set(translation, member_text(setting, "name"),
                                  json_object_get(self->names, key));
            free(key);
        }
    }
    return translation;
}

/* A foreign setting has no place in this plan's grid or factorial. It keeps its own reference, and
 * a renamed reference is compared with the setting that now has its name. */
static void make_foreign(json_t *copy, const json_t *each, const json_t *original,
                         const json_t *translation) {
    const char *versus = member_text(original, "versus");
    json_t *name = json_object_get(original, "name");
    if (versus) {
        json_t *translated = json_object_get(translation, versus);
        (void)json_object_set(copy, "versus", translated ? translated : json_null());
    } else if (!json_equal(name, json_object_get(copy, "name"))) {
        (void)json_object_set(copy, "versus", name);
    }
    (void)json_object_set(copy, "arm", json_object_get(copy, "name"));
    (void)json_object_set_new(copy, "changes", stored_setting_object(each, original, "changes"));
    (void)json_object_set_new(copy, "foreign", json_true());
    (void)json_object_del(copy, "point");
    (void)json_object_del(copy, "toggled");
}

static void add_plan(merger *self, const json_t *each, bool foreign) {
    const json_t *settings = json_object_get(each, "settings");
    const size_t count = json_array_size(settings);
    json_t **copies = (json_t **)memory_new(count, sizeof(json_t *));
    size_t admitted = 0;
    for (size_t i = 0; i < count; i++) {
        json_t *setting = json_array_get(settings, i);
        copies[i] = is_usable(setting) ? admit(self, setting) : NULL;
        admitted += copies[i] != NULL;
    }
    json_t *translation = foreign && admitted ? translate_names(self, each) : NULL;
    for (size_t i = 0; translation && i < count; i++) {
        if (copies[i]) {
            make_foreign(copies[i], each, json_array_get(settings, i), translation);
        }
    }
    if (foreign && admitted < count) {
        /* The same settings on more seeds. */
        (void)json_array_extend(json_object_get(self->plan, "seeds"),
                                json_object_get(each, "seeds"));
    }
    json_decref(translation);
    free((void *)copies);
}

static json_t *merge_plans(const json_t *plans) {
    json_t *first = json_array_get(plans, 0);
    if (json_array_size(plans) == 1) {
        return json_incref(first);
    }
    merger self = {json_copy(first), json_array(), json_object(), json_object()};
    (void)json_object_set_new(self.plan, "settings", self.settings);
    (void)json_object_set_new(self.plan, "seeds", json_copy(json_object_get(first, "seeds")));
    for (size_t i = 0; i < json_array_size(plans); i++) {
        add_plan(&self, json_array_get(plans, i), i > 0);
    }
    json_decref(self.taken);
    json_decref(self.names);
    return self.plan;
}

static bool is_shown(const json_t *each, const sources *self, const sources_request *request) {
    bool shown = request->older;
    for (size_t i = 0; i < request->path_count && !shown; i++) {
        shown = records_newest_plan(self->store, request->paths[i]) == each;
    }
    return shown;
}

ablate_status sources_read(sources *self, const sources_request *request, ablate_error *error) {
    *self = (sources){.store = records_store_new()};
    json_t *rules = json_object();
    for (size_t i = 0; i < request->path_count; i++) {
        const ablate_status status =
            read_source(self->store, rules, request->paths[i], request->decimal_mark, error);
        if (status) {
            json_decref(rules);
            return status;
        }
    }
    json_t *plans = json_array();
    size_t i = 0;
    json_t *each = NULL;
    json_array_foreach(records_plans(self->store), i, each) {
        if (is_shown(each, self, request)) {
            (void)json_array_append(plans, each);
        }
    }
    const size_t stored = json_array_size(plans);
    add_inferred_plans(plans, self->store, request->older);
    (void)json_object_update(json_array_get(plans, stored), rules);
    json_decref(rules);
    self->plan = json_array_size(plans) ? merge_plans(plans) : NULL;
    json_decref(plans);
    self->results = self->plan ? results_new(self->plan, self->store) : NULL;
    for (size_t j = 0; self->results && j < request->path_count; j++) {
        energies_read(self->results, request->paths[j]);
    }
    return self->plan ? ABLATE_OK
                      : ablate_fail(error, ABLATE_BAD_INPUT, "%s: there are no trials in it",
                                    request->paths[0]);
}

void sources_free(sources *self) {
    results_free(self->results);
    json_decref(self->plan);
    records_store_free(self->store);
    *self = (sources){0};
}

/* In a typed CSV that is likelier a slip than two settings, but an export may hold such names. */
static void report_lookalikes(FILE *messages, const results *subject) {
    json_t *spellings = json_object();
    for (size_t i = 0; i < subject->setting_count; i++) {
        char *name = terminal_safe(subject->settings[i].name);
        char *lower = string_lower(string_copy(name));
        const char *other = member_text(spellings, lower);
        if (other && !string_equal(other, name)) {
            (void)fprintf(
                messages,
                "ablate: '%s' and '%s' differ only in letter case, and count as two settings\n",
                other, name);
        }
        (void)json_object_set_new(spellings, lower, json_string(name));
        free(lower);
        free(name);
    }
    json_decref(spellings);
}

void sources_report_doubts(FILE *messages, const sources *self) {
    if (self->results->seeds.count == 0) {
        report_lookalikes(messages, self->results);
    }
    const size_t older = self->results->other_trials;
    const size_t damaged = records_damaged(self->store);
    if (older) {
        (void)fprintf(messages,
                      "ablate: left out %zu trial%s of earlier versions of the experiment; --older "
                      "shows them\n",
                      older, older > 1 ? "s" : "");
    }
    if (damaged) {
        (void)fprintf(messages,
                      "ablate: skipped %zu damaged record%s; running again repeats any trial that "
                      "is missing\n",
                      damaged, damaged > 1 ? "s" : "");
    }
}
