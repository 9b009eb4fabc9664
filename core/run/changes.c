#include "run/changes.h"

#include "base/number.h"
#include "store/stored_plan.h"

#include <stdlib.h>

static char *show(const json_t *value) {
    if (!value) {
        return string_copy("(not set)");
    }
    if (json_is_number(value)) {
        return string_copy(number_print(json_number_value(value)).string);
    }
    return json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
}

static char *describe_key(const char *key, const json_t *before, const json_t *now) {
    char *old = show(before);
    char *new = show(now);
    char *reason = string_printf("%s: %s -> %s", key, old, new);
    free(new);
    free(old);
    return reason;
}

static char *describe_source(const char *label, const json_t *before, const json_t *now) {
    if (before && now) {
        return string_printf("%s changed", label);
    }
    return string_printf("%s is %s", label, now ? "new" : "no longer used");
}

/* Adds a reason for each key that differs. `reasons` is used as a set. */
static void compare(json_t *reasons, json_t *before, json_t *now,
                    char *(*describe)(const char *, const json_t *, const json_t *)) {
    json_t *all_keys = json_object();
    json_object_update(all_keys, before);
    json_object_update(all_keys, now);
    const char *key = NULL;
    json_t *unused = NULL;
    json_object_foreach(all_keys, key, unused) {
        const json_t *old = json_object_get(before, key);
        const json_t *new = json_object_get(now, key);
        if (json_equal(old, new)) {
            continue;
        }
        char *reason = describe(key, old, new);
        json_object_set_new(reasons, reason, json_null());
        free(reason);
    }
    json_decref(all_keys);
}

static json_t *settings_by_name(const json_t *stored) {
    json_t *named = json_object();
    const json_t *settings = json_object_get(stored, "settings");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        json_t *setting = json_array_get(settings, i);
        json_object_set(named, json_string_value(json_object_get(setting, "name")), setting);
    }
    return named;
}

plan_changes changes_between(const json_t *before, const json_t *now) {
    plan_changes changes = {0};
    json_t *reasons = json_object();
    json_t *earlier = settings_by_name(before);
    json_t *current = settings_by_name(now);
    const char *name = NULL;
    json_t *setting = NULL;
    json_object_foreach(current, name, setting) {
        const json_t *old = json_object_get(earlier, name);
        if (!old ||
            json_equal(json_object_get(old, "identity"), json_object_get(setting, "identity"))) {
            continue;
        }
        changes.settings++;
        json_t *old_config = stored_setting_object(before, old, "config");
        compare(reasons, old_config, json_object_get(setting, "config"), describe_key);
        json_decref(old_config);
    }
    if (changes.settings) {
        compare(reasons, json_object_get(before, "sources"), json_object_get(now, "sources"),
                describe_source);
    }
    json_object_foreach(reasons, name, setting) strings_add(&changes.reasons, name);
    json_decref(current);
    json_decref(earlier);
    json_decref(reasons);
    return changes;
}
