#include "store/stored_plan.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"

/* Leaves in `common` the members that `field` has in every setting. */
static void keep_agreed(json_t *common, const json_t *settings, const char *field) {
    for (size_t i = 1; i < json_array_size(settings); i++) {
        members_keep_equal(common, json_object_get(json_array_get(settings, i), field));
    }
}

static json_t *find_common(const json_t *settings) {
    json_t *common = json_object();
    FOR_EACH_MEMBER (field, value, json_array_get(settings, 0)) {
        json_auto_t *agreed = json_is_object(value) ? json_copy(value) : NULL;
        keep_agreed(agreed, settings, field);
        if (json_object_size(agreed) > 0) {
            (void)json_object_set(common, field, agreed);
        }
    }
    return common;
}

static json_t *without_common(json_t *setting, json_t *common) {
    json_t *compact = json_copy(setting);
    FOR_EACH_MEMBER (field, agreed, common) {
        json_t *own = json_object();
        FOR_EACH_MEMBER (key, value, json_object_get(setting, field)) {
            if (!json_object_get(agreed, key)) {
                (void)json_object_set(own, key, value);
            }
        }
        (void)json_object_set_new(compact, field, own);
    }
    return compact;
}

json_t *stored_plan_compact(json_t *plan) {
    const json_t *settings = json_object_get(plan, "settings");
    json_t *common = find_common(settings);
    json_t *compacted = json_array();
    for (size_t i = 0; i < json_array_size(settings); i++) {
        (void)json_array_append_new(compacted, without_common(json_array_get(settings, i), common));
    }
    json_t *compact = json_copy(plan);
    (void)json_object_del(compact, "settings");
    (void)json_object_set_new(compact, "common", common);
    (void)json_object_set_new(compact, "settings", compacted);
    return compact;
}

json_t *stored_setting_object(const json_t *plan, const json_t *setting, const char *field) {
    json_t *whole = json_object();
    (void)json_object_update(whole, json_object_get(json_object_get(plan, "common"), field));
    (void)json_object_update(whole, json_object_get(setting, field));
    return whole;
}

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
    AUTO_FREE char *old = show(before);
    AUTO_FREE char *new = show(now);
    return string_printf("%s: %s -> %s", key, old, new);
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
    json_auto_t *all_keys = json_object();
    json_object_update(all_keys, before);
    json_object_update(all_keys, now);
    FOR_EACH_MEMBER (key, unused, all_keys) {
        const json_t *old = json_object_get(before, key);
        const json_t *new = json_object_get(now, key);
        if (!json_equal(old, new)) {
            AUTO_FREE char *reason = describe(key, old, new);
            json_object_set_new(reasons, reason, json_null());
        }
    }
}

plan_changes changes_between(const json_t *before, const json_t *now) {
    plan_changes changes = {0};
    json_auto_t *earlier = json_object();
    FOR_EACH_ELEMENT (old, json_object_get(before, "settings")) {
        json_object_set(earlier, member_text(old, "name"), old);
    }
    json_auto_t *reasons = json_object();
    FOR_EACH_ELEMENT (setting, json_object_get(now, "settings")) {
        const json_t *old = json_object_get(earlier, member_or_empty(setting, "name"));
        if (old &&
            !json_equal(json_object_get(old, "identity"), json_object_get(setting, "identity"))) {
            changes.settings++;
            json_auto_t *old_config = stored_setting_object(before, old, "config");
            compare(reasons, old_config, json_object_get(setting, "config"), describe_key);
        }
    }
    if (changes.settings) {
        compare(reasons, json_object_get(before, "sources"), json_object_get(now, "sources"),
                describe_source);
    }
    FOR_EACH_MEMBER (reason, unused, reasons) {
        strings_add(&changes.reasons, reason);
    }
    return changes;
}
