#include "plan/plan.h"

#include "base/memory.h"
#include "base/terminal.h"
#include "plan/setting.h"
#include "loader/compatibility.h"

bool plan_is_on_tokens(const plan_setting *setting, const registry *plugins) {
    const char *name = json_string_value(json_object_get(setting->config, "dataset.name"));
    const plugin *data = name ? registry_find(plugins, ABLATE_KIND_DATASET, name) : NULL;
    return data && data_kind_of(data) == ABLATE_DATA_TOKENS;
}

void plan_free(plan *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->setting_count; i++) {
        setting_free(&self->settings[i]);
    }
    free(self->settings);
    free(self->name);
    free(self->path);
    free(self->folder);
    seeds_free(&self->seeds);
    seeds_free(&self->extra_seeds);
    seeds_free(&self->fresh_seeds);
    json_decref(self->rules);
    snapshot_free(self->files);
    strings_free(&self->warnings);
    free(self);
}

ablate_status plan_find_setting(const plan_setting **found, const plan *self, const char *name,
                                ablate_error *error) {
    strings names = {0};
    *found = NULL;
    for (size_t i = 0; i < self->setting_count && !*found; i++) {
        const plan_setting *setting = &self->settings[i];
        strings_add(&names, plan_setting_label(setting));
        if (string_equal(setting->name, name) || string_equal(plan_setting_label(setting), name)) {
            *found = setting;
        }
    }
    const ablate_status status =
        *found ? ABLATE_OK : refuse_unknown(error, (place){self->path, 0}, "setting", name, &names);
    strings_free(&names);
    return status;
}

static json_t *seeds_to_json(const seed_list *seeds) {
    json_t *list = json_array();
    for (size_t i = 0; i < seeds->count; i++) {
        (void)json_array_append_new(list, json_integer((json_int_t)seeds->items[i]));
    }
    return list;
}

/* A file's name need not be UTF-8, which JSON must be. */
static json_t *path_to_json(const char *path) {
    json_t *value = json_string(path);
    if (!value) {
        char *safe = terminal_safe(path);
        value = json_string(safe);
        free(safe);
    }
    return value;
}

static json_t *setting_to_json(const plan_setting *setting, const plan *self) {
    const bool usual_seeds = seeds_equal(&setting->seeds, &self->seeds);
    return json_pack("{s:s, s:s, s:O, s:O, s:s?, s:O, s:b, s:O?, s:o?}", "name", setting->name,
                     "arm", setting->arm, "config", setting->config, "changes", setting->changes,
                     "versus", setting->versus, "toggled", setting->toggled, "untuned",
                     setting->untuned, "point", setting->point, "seeds",
                     usual_seeds ? NULL : seeds_to_json(&setting->seeds));
}

json_t *plan_to_json(const plan *self) {
    json_t *whole =
        json_pack("{s:i, s:o, s:o, s:o, s:o, s:o, s:o?}", "plan_version", PLAN_FORMAT_VERSION,
                  "name", path_to_json(self->name), "path", path_to_json(self->path), "seeds",
                  seeds_to_json(&self->seeds), "extra_seeds", seeds_to_json(&self->extra_seeds),
                  "fresh_seeds", seeds_to_json(&self->fresh_seeds), "target_se",
                  self->target_se > 0 ? json_real(self->target_se) : NULL);
    (void)json_object_update(whole, self->rules);
    json_t *settings = json_array();
    for (size_t i = 0; i < self->setting_count; i++) {
        (void)json_array_append_new(settings, setting_to_json(&self->settings[i], self));
    }
    (void)json_object_set_new(whole, "settings", settings);
    return whole;
}
