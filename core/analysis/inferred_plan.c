#include "analysis/inferred_plan.h"

#include "analysis/results.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "store/csv_import.h"

#include <string.h>

#define FACTOR_SEPARATOR "+"

enum { MOST_FACTORS = 16 };

static json_t *parse_value(const char *label) {
    int64_t whole = 0;
    double real = 0;
    if (number_parse_int(label, &whole)) {
        return json_integer(whole);
    }
    if (number_parse_real(label, &real)) {
        return json_real(real);
    }
    if (string_equal(label, "true") || string_equal(label, "false")) {
        return json_boolean(*label == 't');
    }
    return json_string(label);
}

/* The first word from `word` on that looks like KEY=VALUE, or the end of the text. */
static const char *next_assignment(const char *word) {
    while (*word && (*word == '=' || word[strcspn(word, " =")] != '=')) {
        word += strcspn(word, " ");
        word += strspn(word, " ");
    }
    return word;
}

/* Splits "ARM KEY=VALUE KEY=VALUE", in which values may have spaces. */
static json_t *parse_name(const char *name) {
    const char *at = next_assignment(name);
    char *arm = string_trim(string_slice(name, (size_t)(at - name)));
    json_t *changes = json_object();
    while (*at) {
        const char *next = next_assignment(at + strcspn(at, " "));
        char *key = string_trim(string_slice(at, (size_t)(next - at)));
        char *value = key + strcspn(key, "=");
        *value++ = '\0';
        (void)json_object_set_new(changes, key, parse_value(value));
        free(key);
        at = next;
    }
    json_t *setting = json_pack("{s:s, s:s, s:o}", "name", name, "arm", arm, "changes", changes);
    free(arm);
    return setting;
}

static bool has_keys_of(const json_t *changes, json_t *model) {
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(model, key, value) {
        if (!json_object_get(changes, key)) {
            return false;
        }
    }
    return json_object_size(changes) == json_object_size(model);
}

static int by_number(const void *left, const void *right) {
    const double a = json_number_value(*(json_t *const *)left);
    const double b = json_number_value(*(json_t *const *)right);
    return (a > b) - (a < b);
}

/* Also adds the value to the point of each setting that has one. */
static json_t *make_axis(json_t *settings, const char *key) {
    json_t **values = NULL;
    size_t count = 0;
    bool ordered = true;
    json_t *seen = json_object();
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(settings, i, setting) {
        json_t *value = json_object_get(json_object_get(setting, "changes"), key);
        if (json_array_append(json_object_get(setting, "point"), value) != 0) {
            continue;
        }
        char *printed = json_dumps(value, JSON_ENCODE_ANY);
        if (!json_object_get(seen, printed)) {
            (void)json_object_set_new(seen, printed, json_true());
            *ARRAY_PUSH(values, count) = value;
            ordered &= json_is_number(value);
        }
        free(printed);
    }
    if (ordered && values) {
        qsort((void *)values, count, sizeof(json_t *), by_number);
    }
    json_t *list = json_array();
    for (i = 0; i < count; i++) {
        (void)json_array_append(list, values[i]);
    }
    free((void *)values);
    json_decref(seen);
    return json_pack("{s:s, s:o, s:b}", "name", key, "values", list, "ordered", ordered);
}

/* The sweep is over the keys of the first name that has any. */
static void infer_sweep(json_t *stored, json_t *settings) {
    json_t *model = NULL;
    double points = 0;
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(settings, i, setting) {
        json_t *changes = json_object_get(setting, "changes");
        model = model || json_object_size(changes) == 0 ? model : changes;
        if (model && has_keys_of(changes, model)) {
            (void)json_object_set_new(setting, "point", json_array());
            points++;
        }
    }
    json_t *axes = json_array();
    double grid_size = 1;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach(model, key, value) {
        json_t *axis = make_axis(settings, key);
        grid_size *= (double)json_array_size(json_object_get(axis, "values"));
        (void)json_array_append_new(axes, axis);
    }
    const bool scattered = model && grid_size >= 2 * points;
    (void)json_object_set_new(stored, "sweep",
                              json_pack("{s:o, s:b}", "axes", axes, "random", scattered));
}

/* In this spelling, or else in other letter case. */
static const char *find_arm(const json_t *settings, const char *name) {
    const char *found = NULL;
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *arm = member_text(json_array_get(settings, i), "arm");
        if (string_equal(arm, name) || (!found && string_equal_fold(arm, name))) {
            found = arm;
        }
    }
    return found;
}

static void infer_reference(json_t *stored, json_t *settings) {
    const char *bare = find_arm(settings, "bare");
    const char *reference = find_arm(settings, "baseline");
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(settings, i, setting) {
        if (bare && string_after(member_text(setting, "arm"), "only-")) {
            reference = bare;
        }
    }
    if (!reference) {
        return;
    }
    (void)json_object_set_new(stored, "reference", json_string(reference));
    const bool swept = json_object_get(json_array_get(settings, 0), "point") != NULL;
    json_array_foreach(settings, i, setting) {
        const char *arm = member_text(setting, "arm");
        const char *point = string_after(member_text(setting, "name"), arm);
        const bool same_point = swept && *arm && point;
        (void)json_object_set_new(setting, "versus",
                                  json_sprintf("%s%s", reference, same_point ? point : ""));
    }
}

/* A factorial has an arm for each combination of the words that its arms join. */
static void infer_factorial(json_t *stored, json_t *settings) {
    const char *reference = member_text(stored, "reference");
    json_t *combinations = json_object();
    strings labels = {0};
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(settings, i, setting) {
        const char *arm = member_text(setting, "arm");
        if (!reference || string_equal(arm, reference) || labels.count > MOST_FACTORS) {
            continue;
        }
        strings parts = string_split(arm, FACTOR_SEPARATOR);
        json_t *toggled = json_array();
        for (size_t j = 0; j < parts.count; j++) {
            (void)json_array_append_new(toggled, json_string(parts.items[j]));
            if (parts.count > 1 && !strings_contain(&labels, parts.items[j])) {
                strings_add(&labels, parts.items[j]);
            }
        }
        if (parts.count > 1) {
            (void)json_object_set_new(combinations, arm, json_true());
        }
        (void)json_object_set_new(setting, "toggled", toggled);
        strings_free(&parts);
    }
    if (labels.count > 1 && labels.count <= MOST_FACTORS &&
        json_object_size(combinations) == ((size_t)1 << labels.count) - labels.count - 1) {
        json_t *factors = json_array();
        for (i = 0; i < labels.count; i++) {
            (void)json_array_append_new(factors, json_pack("{s:s, s:s}", "name", labels.items[i],
                                                           "label", labels.items[i]));
        }
        (void)json_object_set_new(stored, "factors", factors);
        (void)json_object_set_new(stored, "design", json_string("factorial"));
    }
    strings_free(&labels);
    json_decref(combinations);
}

static json_t *infer_plan(json_t *by_name) {
    json_t *settings = json_array();
    bool retuned = false;
    const char *name = NULL;
    json_t *found = NULL;
    json_object_foreach(by_name, name, found) {
        json_t *setting = parse_name(name);
        (void)json_object_update(setting, found);
        if (!json_object_get(found, "identity")) {
            retuned = true;
            (void)json_object_set_new(setting, "untuned", json_true());
            (void)json_object_set_new(setting, "identity", json_sprintf(CSV_IDENTITY "%s", name));
        }
        (void)json_array_append_new(settings, setting);
    }
    json_t *stored = json_pack("{s:o, s:{s:b}}", "settings", settings, "select", "retune", retuned);
    infer_sweep(stored, settings);
    infer_reference(stored, settings);
    infer_factorial(stored, settings);
    return stored;
}

static void note_identities(json_t *known, const json_t *stored) {
    size_t i = 0;
    json_t *setting = NULL;
    json_array_foreach(json_object_get(stored, "settings"), i, setting) {
        (void)json_object_set_new(known, member_text(setting, "identity"), json_true());
        (void)json_object_set_new(known, member_text(setting, "fresh_identity"), json_true());
    }
}

/* Maps the name of each setting with unknown trials to the newest of their identities. */
static json_t *find_unknown(const records_store *store, const json_t *known) {
    json_t *by_name = json_object();
    for (size_t i = 0; i < records_count(store); i++) {
        const trial_record *trial = records_at(store, i);
        if (json_object_get(known, trial->identity)) {
            continue;
        }
        json_t *found = json_object_get(by_name, trial->setting);
        if (!found) {
            found = json_pack("{s:f}", "ended_at", trial->ended_at);
            (void)json_object_set_new(by_name, trial->setting, found);
        }
        json_t *newest = json_object_get(found, "ended_at");
        const char *field =
            string_after(trial->identity, CSV_FRESH_IDENTITY) ? "fresh_identity" : "identity";
        if (!json_object_get(found, field) || trial->ended_at > json_real_value(newest)) {
            (void)json_object_set_new(found, field, json_string(trial->identity));
            (void)json_real_set(newest, trial->ended_at);
        }
    }
    return by_name;
}

void add_inferred_plans(json_t *plans, const records_store *store, bool older) {
    json_t *known = json_object();
    size_t i = 0;
    json_t *stored = NULL;
    json_array_foreach(records_plans(store), i, stored) {
        note_identities(known, stored);
    }
    for (bool more = true; more;) {
        json_t *by_name = find_unknown(store, known);
        more = json_object_size(by_name) > 0;
        if (more) {
            stored = infer_plan(by_name);
            note_identities(known, stored);
            (void)json_array_append_new(plans, stored);
        }
        more &= older;
        json_decref(by_name);
    }
    json_decref(known);
}
