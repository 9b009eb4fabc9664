#include "analysis/results.h"

#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "loader/option.h"

/* Groups of different arms are rivals if they have the same workload, and the same length where
 * each length has its own group. */
static void find_rival_groups(results *self) {
    const plan *design = self->plan;
    bool by_length = false;
    for (size_t a = 0; a < design->axis_count; a++) {
        by_length |= design->axes[a].separate && axis_is_length(&design->axes[a]);
    }
    json_auto_t *groups = json_object();
    for (size_t pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < design->setting_count; i++) {
            results_setting *setting = &self->settings[i];
            AUTO_FREE char *key = string_printf(
                "%zu %a", setting->workload, by_length ? plan_length(design, setting->planned) : 0);
            if (pass == 0 && self->reference && string_equal(setting->arm, self->reference)) {
                members_set_index(groups, key, setting->group);
            }
            setting->rival_group = members_index(groups, key);
        }
    }
}

/* Arms with search spaces of their own have no point in common. */
static bool lacks_baselines(const results *self) {
    bool compared = false;
    bool swept = false;
    for (size_t i = 0; i < self->setting_count; i++) {
        compared |= !self->settings[i].untuned && self->settings[i].versus != NO_SETTING;
        swept |= self->settings[i].point != NULL;
    }
    return !compared && swept && self->sampled;
}

void baselines_follow_plan(results *self) {
    find_rival_groups(self);
    self->against_best = !self->reference || lacks_baselines(self);
}

/* The same point in another arm. */
static size_t counterpart(const results_setting *setting, const char *arm, const json_t *indices) {
    const char *rest = setting->foreign ? "" : setting->point_name;
    AUTO_FREE char *name = string_printf("%s%s%s", arm, *rest ? " " : "", rest);
    return members_index(indices, name);
}

static ablate_status no_such_baseline(const results *self, const char *name, ablate_error *error) {
    AUTO(strings) names = {0};
    for (size_t i = 0; i < self->setting_count; i++) {
        strings_add(&names, self->settings[i].label);
    }
    return suggest_refuse("--baseline: there is no setting", name, &names, error);
}

/* The setting's name without its value on that axis. The caller frees it. */
static char *rest_of_point(const results_setting *setting, size_t axis) {
    json_auto_t *rest = json_copy((json_t *)setting->point);
    (void)json_array_remove(rest, axis);
    AUTO_FREE char *printed = json_dumps(rest, JSON_COMPACT);
    return string_printf("%zu %s %s", setting->section, printed ? printed : "", setting->arm);
}

/* `name` is KEY=VALUE, or a value alone. Each point meets the one that differs in that only. */
static bool compare_along_axis(results *self, const char *name) {
    json_auto_t *baselines = json_object();
    size_t axis = 0;
    for (; axis < self->plan->axis_count && json_object_size(baselines) == 0; axis++) {
        for (size_t i = 0; i < self->plan->setting_count; i++) {
            const json_t *value = plan_coordinate(self->settings[i].planned, axis);
            AUTO_FREE char *spelling = value ? option_value_text(value) : string_copy("");
            AUTO_FREE char *assigned =
                string_printf("%s=%s", self->plan->axes[axis].name, spelling);
            if (value && !self->settings[i].untuned &&
                (string_equal(name, assigned) ||
                 (json_is_string(value) && string_equal(name, spelling)))) {
                AUTO_FREE char *rest = rest_of_point(&self->settings[i], axis);
                self->baseline =
                    json_object_size(baselines) ? self->baseline : self->settings[i].name;
                members_set_index(baselines, rest, i);
            }
        }
    }
    const bool found = json_object_size(baselines) > 0;
    for (size_t i = 0; i < self->setting_count && found; i++) {
        AUTO_FREE char *rest = rest_of_point(&self->settings[i], axis - 1);
        const size_t versus = members_index(baselines, rest);
        self->settings[i].versus = versus == i ? NO_SETTING : versus;
    }
    self->against_best = found ? lacks_baselines(self) : self->against_best;
    return found;
}

ablate_status baselines_choose(results *self, const char *name, ablate_error *error) {
    const char *arm = NULL;
    size_t named = NO_SETTING;
    json_auto_t *indices = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        const results_setting *setting = &self->settings[i];
        const char *label = setting->planned->arm_label;
        members_set_index(indices, setting->name, i);
        if (!setting->foreign && *setting->arm && *setting->point_name &&
            setting->point_name != setting->name &&
            (string_equal(setting->arm, name) || (label && string_equal(label, name)))) {
            arm = setting->arm;
        }
        named = named == NO_SETTING && string_equal(setting->label, name) ? i : named;
    }
    named = json_object_get(indices, name) ? members_index(indices, name) : named;
    arm = named != NO_SETTING && !self->reference ? NULL : arm;
    const bool known = arm || named != NO_SETTING;
    for (size_t i = 0; known && i < self->setting_count; i++) {
        const size_t versus = arm ? counterpart(&self->settings[i], arm, indices) : named;
        self->settings[i].versus = versus == i ? NO_SETTING : versus;
    }
    if (!known) {
        return compare_along_axis(self, name) ? ABLATE_OK : no_such_baseline(self, name, error);
    }
    self->baseline = arm ? arm : self->settings[named].name;
    self->against_best = lacks_baselines(self);
    if (arm && self->reference) {
        self->reference = arm;
        find_rival_groups(self);
    }
    return ABLATE_OK;
}
