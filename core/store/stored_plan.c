#include "store/stored_plan.h"

#include "base/members.h"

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
