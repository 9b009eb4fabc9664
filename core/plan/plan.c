#include "plan/plan.h"

#include "base/memory.h"
#include "loader/option.h"
#include "plan/command.h"

#include <math.h>
#include <string.h>

enum { LONGEST_READABLE_NAME = 100 };
/* The groups of a long search share the rows of a short one, within these bounds. */
enum { MOST_OF_GROUP = 10, FEWEST_OF_GROUP = 3 };

const char *const plan_search_names[] = {"grid", "random", "sobol", "adaptive", NULL};
#include "base/members.h"
#include "loader/compatibility.h"

plan_goal plan_goal_named(const char *name) {
    if (!name) {
        return GOAL_UNKNOWN;
    }
    return string_equal(name, "min") ? GOAL_MIN : GOAL_MAX;
}

plan_search plan_search_named(const char *name, bool sampled) {
    const int index = string_find_fold(plan_search_names, name);
    return (plan_search)(index > SEARCH_RANDOM ? index : sampled);
}

bool plan_is_on_tokens(const plan_setting *setting, const registry *plugins) {
    const char *name = json_string_value(plan_value(setting, "dataset.name"));
    const plugin *data = name ? registry_find(plugins, ABLATE_KIND_DATASET, name) : NULL;
    return data && data_kind_of(data) == ABLATE_DATA_TOKENS;
}

plan *plan_new(void) {
    plan *self = memory_new(1, sizeof *self);
    self->objective.target = NAN;
    return self;
}

void plan_setting_free(plan_setting *self) {
    free(self->name);
    free(self->label);
    free(self->arm);
    free(self->arm_label);
    free(self->identity);
    free(self->fresh_identity);
    free(self->basis);
    free(self->positions);
    json_decref(self->config);
    json_decref(self->common);
    json_decref(self->changes);
    json_decref(self->point);
    json_decref(self->definition);
    strings_free(&self->toggled);
    seed_list_free(&self->seeds);
    command_free(self->command);
}

static void objective_free(plan_objective *self) {
    free(self->metric);
    free(self->by);
}

void plan_free(plan *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->setting_count; i++) {
        plan_setting_free(&self->settings[i]);
    }
    for (size_t i = 0; i < self->workload_count; i++) {
        free(self->workloads[i].name);
        free(self->workloads[i].label);
        objective_free(&self->workloads[i].objective);
    }
    for (size_t i = 0; i < self->factor_count; i++) {
        free(self->factors[i].name);
        free(self->factors[i].key);
        free(self->factors[i].label);
    }
    for (size_t i = 0; i < self->axis_count; i++) {
        free(self->axes[i].name);
        strings_free(&self->axes[i].keys);
        json_decref(self->axes[i].values);
        json_decref(self->axes[i].labels);
        json_decref(self->axes[i].listed);
    }
    void *const owned[] = {self->settings,  self->workloads,     self->factors,    self->axes,
                           self->name,      self->path,          self->folder,     self->design,
                           self->reference, self->rule.cheapest, self->rule.metric};
    for (size_t i = 0; i < COUNT_OF(owned); i++) {
        free(owned[i]);
    }
    objective_free(&self->objective);
    seed_list_free(&self->seeds);
    seed_list_free(&self->extra_seeds);
    seed_list_free(&self->fresh_seeds);
    json_decref(self->minimum);
    json_decref(self->sources);
    json_decref(self->rebuilds);
    plan_builder_free(self->builder);
    snapshot_free(self->files);
    strings_free(&self->warnings);
    free(self);
}

/* The part of a setting's name that is the same in all its group. The caller frees it. */
static char *group_name(const plan *self, const plan_setting *setting) {
    text name = {0};
    text_add(&name, self->reference ? setting->arm : "");
    if (setting->workload < self->workload_count) {
        text_printf(&name, " workload=%s", self->workloads[setting->workload].name);
    }
    for (size_t a = 0; a < self->axis_count; a++) {
        if (self->axes[a].separate && plan_coordinate(setting, a)) {
            AUTO_FREE char *value = option_value_text(plan_coordinate(setting, a));
            text_printf(&name, " %s=%s", self->axes[a].name, value);
        }
    }
    return string_trim(text_take(&name));
}

void plan_group(plan *self) {
    bool unreadable = false;
    for (size_t i = 0; i < self->setting_count && self->search != SEARCH_GRID; i++) {
        unreadable |=
            self->settings[i].point && strlen(self->settings[i].name) > LONGEST_READABLE_NAME;
    }
    json_auto_t *numbers = json_object();
    AUTO_FREE size_t *points = memory_new(self->setting_count, sizeof *points);
    size_t others = 0; /* the points of other plans have no number in this one */
    for (size_t i = 0; i < self->setting_count; i++) {
        plan_setting *setting = &self->settings[i];
        AUTO_FREE char *name = group_name(self, setting);
        setting->group = members_enumerate(numbers, name);
        free(setting->label);
        setting->label = NULL;
        if (unreadable && setting->point && !setting->untuned) {
            setting->label =
                string_printf("%s%spoint-%zu", name, *name ? " " : "", ++points[setting->group]);
        } else if (unreadable && strlen(setting->name) > LONGEST_READABLE_NAME) {
            setting->label = string_printf("other-%zu", ++others);
        }
    }
    self->group_count = json_object_size(numbers);
}

size_t plan_listed_points(const plan *self) {
    size_t points = 0;
    for (size_t i = 0; i < self->setting_count && self->search != SEARCH_GRID; i++) {
        points += self->settings[i].point && !self->settings[i].untuned;
    }
    /* At random the arms share their points, and are compared at each. */
    if (self->search == SEARCH_RANDOM || points <= PLAN_MOST_LISTED) {
        return points > PLAN_MOST_LISTED * self->group_count ? MOST_OF_GROUP : 0;
    }
    return (size_t)fmax(fmin(PLAN_MOST_LISTED / (double)self->group_count, MOST_OF_GROUP),
                        FEWEST_OF_GROUP);
}

ablate_status plan_find_setting(const plan_setting **found, const plan *self, const char *name,
                                ablate_error *error) {
    AUTO(strings) names = {0};
    *found = NULL;
    for (size_t i = 0; i < self->setting_count && !*found; i++) {
        const plan_setting *setting = &self->settings[i];
        strings_add(&names, plan_setting_label(setting));
        if (string_equal(setting->name, name) || string_equal(plan_setting_label(setting), name)) {
            *found = setting;
        }
    }
    return *found ? ABLATE_OK
                  : refuse_unknown(error, (place){self->path, 0}, "setting", name, &names);
}

const json_t *plan_value(const plan_setting *setting, const char *key) {
    const json_t *own = json_object_get(setting->config, key);
    return own ? own : json_object_get(setting->common, key);
}

json_t *plan_config(const plan_setting *setting) {
    if (setting->config && !setting->common) {
        return json_incref(setting->config);
    }
    json_t *whole = json_object();
    (void)json_object_update(whole, setting->common);
    (void)json_object_update(whole, setting->config);
    return whole;
}

const json_t *plan_coordinate(const plan_setting *setting, size_t axis) {
    const json_t *value = json_array_get(setting->point, axis);
    return json_is_null(value) ? NULL : value;
}

bool plan_key_is_length(const char *key) {
    return key_rival(key) || string_equal(key, "command.steps") ||
           string_equal(key, "command.epochs") || string_equal(key, "steps") ||
           string_equal(key, "epochs"); /* as an imported table has them */
}

bool plan_key_is_dataset(const char *key) {
    const char *own = string_after(key, "command.") ? key + strlen("command.") : key;
    return string_equal(own, "dataset.name") || string_equal(own, "dataset") ||
           string_equal(own, "dataset_name") || string_equal(own, "data");
}

double plan_length(const plan *self, const plan_setting *setting) {
    for (size_t a = 0; a < self->axis_count; a++) {
        const strings *keys = &self->axes[a].keys;
        const json_t *value = plan_coordinate(setting, a);
        for (size_t k = 0; k < keys->count || k == 0; k++) {
            const json_t *part = keys->count > 1 ? json_array_get(value, k) : value;
            if (json_is_number(part) &&
                plan_key_is_length(keys->count ? keys->items[k] : self->axes[a].name)) {
                return json_number_value(part);
            }
        }
    }
    return NAN;
}
