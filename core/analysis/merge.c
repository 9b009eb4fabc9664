#include "analysis/results.h"

#include "base/members.h"
#include "base/memory.h"
#include "loader/option.h"

#include <string.h>

enum { SHORT_IDENTITY = 8, MOST_KEYS_IN_A_NAME = 2, LONGEST_MARK = 60, MOST_KEYS_IN_A_NOTE = 8 };

static char *key_of(const plan_setting *setting) {
    return string_printf("%s %s", setting->identity ? setting->identity : "", setting->name);
}

/* The index that `known` has for the setting, or NO_SETTING. With `index`, one that is new gets it.
 */
static size_t find_setting(json_t *known, const plan_setting *setting, size_t index) {
    AUTO_FREE char *key = key_of(setting);
    const size_t found = members_index(known, key);
    if (found == NO_SETTING && index != NO_SETTING) {
        members_set_index(known, key, index);
    }
    return found;
}

void merge_seeds(plan *self, const plan *other) {
    json_auto_t *known = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        (void)find_setting(known, &self->settings[i], i);
    }
    bool shares = false;
    for (size_t i = 0; i < other->setting_count; i++) {
        shares |= find_setting(known, &other->settings[i], NO_SETTING) != NO_SETTING;
    }
    if (shares) {
        seeds_append(&self->seeds, &other->seeds);
    }
}

/* The keys whose values differ between two namesakes. A key that only one has, as a trick's
 * options are, counts if it is a switch, or if nothing else differs. */
static strings list_differences(const plan_setting *a, const plan_setting *b) {
    json_auto_t *of_a = plan_config(a);
    json_auto_t *of_b = plan_config(b);
    json_auto_t *joined = json_copy(of_a);
    (void)json_object_update(joined, of_b);
    strings keys = {0};
    for (int shared = 1; shared >= 0 && !keys.count && json_object_size(of_a) > 0; shared--) {
        FOR_EACH_MEMBER (key, value, joined) {
            const json_t *left = json_object_get(of_a, key);
            const json_t *right = json_object_get(of_b, key);
            const bool is_switch = json_is_boolean(value);
            if (json_object_size(of_b) > 0 && !json_equal(left, right) &&
                (!shared || (left && right) || is_switch)) {
                strings_add(&keys, key);
            }
        }
    }
    return keys;
}

static char *spell_keys(const plan_setting *setting, const strings *keys, const char *separator) {
    text spelled = {0};
    for (size_t i = 0; i < keys->count && i < MOST_KEYS_IN_A_NOTE; i++) {
        const json_t *value = plan_value(setting, keys->items[i]);
        AUTO_FREE char *own =
            value && !json_is_null(value) ? option_value_text(value) : string_copy("none");
        text_printf(&spelled, "%s%s=%s", i ? separator : "", keys->items[i], own);
    }
    if (keys->count > MOST_KEYS_IN_A_NOTE) {
        text_printf(&spelled, " and %zu more", keys->count - MOST_KEYS_IN_A_NOTE);
    }
    return text_take(&spelled);
}

typedef struct merger {
    results *into;
    const results *from;
    json_t *taken;     /* {name in use: index} */
    strings differing; /* the keys in which the two recipes differ */
    bool by_keys;
} merger;

/* What stands for a plan after the @: those keys, or else the experiment's name. May be NULL. */
static char *mark_of(const merger *self, const plan_setting *setting, const plan *own) {
    if (!self->by_keys || self->differing.count == 0) {
        return NULL;
    }
    char *mark = spell_keys(setting, &self->differing, ",");
    if (self->differing.count <= MOST_KEYS_IN_A_NAME && strlen(mark) <= LONGEST_MARK) {
        return mark;
    }
    free(mark);
    const char *first = self->into->plan->name;
    const char *second = self->from->plan->name;
    return first && second && !string_equal(first, second) ? string_copy(own->name) : NULL;
}

static char *free_name(const merger *self, const plan_setting *setting) {
    const char *identity = setting->identity ? setting->identity : "";
    const size_t digits = strspn(identity, "0123456789abcdefghijklmnopqrstuvwxyz");
    char *marks[] = {mark_of(self, setting, self->from->plan),
                     string_slice(identity, digits < SHORT_IDENTITY ? digits : SHORT_IDENTITY),
                     string_copy(identity)};
    char *name = string_copy(setting->name);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        if (marks[i] && json_object_get(self->taken, name)) {
            free(name);
            name = string_printf("%s@%s", setting->name, marks[i]);
        }
        free(marks[i]);
    }
    return name;
}

/* People see the mark on every row of both plans. A name changes only where it must. */
static void show_differences(merger *self, results_setting *setting, const plan *own) {
    json_t *changes = json_copy((json_t *)setting->changes);
    for (size_t i = 0; i < self->differing.count; i++) {
        json_t *value = (json_t *)plan_value(setting->planned, self->differing.items[i]);
        (void)json_object_set(changes, self->differing.items[i], value ? value : json_null());
    }
    json_decref((json_t *)setting->changes);
    setting->changes = changes;
    AUTO_FREE char *mark = mark_of(self, setting->planned, own);
    if (mark && !strchr(setting->label, '@')) {
        setting->label =
            results_keep_text(self->into, string_printf("%s@%s", setting->label, mark));
    }
}

/* By the first name that both plans have, or else by their first settings. */
static void compare_recipes(merger *self) {
    const plan_setting *a = self->into->settings[0].planned;
    const plan_setting *b = self->from->settings[0].planned;
    bool namesakes = false;
    for (size_t i = 0; i < self->from->setting_count && !namesakes; i++) {
        const size_t twin = members_index(self->taken, self->from->settings[i].name);
        namesakes = twin != NO_SETTING;
        a = namesakes ? self->into->settings[twin].planned : a;
        b = namesakes ? self->from->settings[i].planned : b;
    }
    AUTO(strings) all = list_differences(a, b);
    for (size_t i = 0; i < all.count; i++) {
        /* What a sweep varies is in the names already. */
        if (namesakes || !(json_object_get(a->changes, all.items[i]) ||
                           json_object_get(b->changes, all.items[i]))) {
            strings_add(&self->differing, all.items[i]);
        }
    }
    if (self->differing.count) {
        AUTO_FREE char *left = spell_keys(a, &self->differing, ", ");
        AUTO_FREE char *right = spell_keys(b, &self->differing, ", ");
        strings_printf(&self->into->remarks, "The recipes differ: %s has %s, and %s has %s.",
                       self->into->plan->name ? self->into->plan->name : "one", left,
                       self->by_keys && self->from->plan->name ? self->from->plan->name
                                                               : "an earlier version",
                       right);
    }
}

/* Two sweeps alone have one best, unless it would be picked across data sets or workloads. */
static bool compete(const merger *self) {
    bool same_data = true;
    for (size_t i = 0; i < self->differing.count; i++) {
        same_data &= !plan_key_is_dataset(self->differing.items[i]);
    }
    return same_data && !self->into->reference && self->into->plan->group_count == 1 &&
           self->from->workloads.count == 1;
}

static void retitle(results *self, const plan *other) {
    if (self->title && other->name && !string_equal(self->plan->name, other->name)) {
        self->title = results_keep_text(self, string_printf("%s + %s", self->title, other->name));
    }
}

/* Each keeps its own baseline, and a renamed baseline meets the setting that has its name. */
static void link_baselines(const merger *self, const size_t *places, size_t first) {
    for (size_t i = first; i < self->into->setting_count; i++) {
        results_setting *added = &self->into->settings[i];
        const size_t namesake = members_index(self->taken, added->planned->name);
        added->versus = added->versus != NO_SETTING ? places[added->versus] : namesake;
        added->versus = added->versus == i ? NO_SETTING : added->versus;
    }
}

size_t merge_results(results *self, const results *other, bool by_keys) {
    merger state = {self, other, json_object(), .by_keys = by_keys};
    json_auto_t *known = json_object();
    const size_t first = self->setting_count;
    for (size_t i = 0; i < first; i++) {
        members_set_index(state.taken, self->settings[i].name, i);
        (void)find_setting(known, self->settings[i].planned, i);
    }
    if (first > 0 && other->setting_count > 0) {
        compare_recipes(&state);
    }
    const bool competing = compete(&state);
    AUTO_FREE size_t *places = memory_new(other->setting_count, sizeof *places);
    for (size_t i = 0; i < other->setting_count; i++) {
        const plan_setting *planned = other->settings[i].planned;
        places[i] = find_setting(known, planned, self->setting_count);
        if (places[i] != NO_SETTING) {
            continue;
        }
        places[i] = self->setting_count;
        results_setting *added = results_adopt(self, other, i);
        added->name = results_keep_text(self, free_name(&state, planned));
        added->label = string_equal(added->name, planned->name) ? added->label : added->name;
        added->group = competing ? 0 : self->group_count + added->group;
        members_set_index(state.taken, added->name, places[i]);
    }
    link_baselines(&state, places, first);
    for (size_t i = 0; i < self->setting_count && self->setting_count > first; i++) {
        if (i >= first || !self->settings[i].foreign) {
            show_differences(&state, &self->settings[i], i >= first ? other->plan : self->plan);
        }
    }
    if (self->setting_count > first) {
        self->group_count += competing ? 0 : other->group_count;
        retitle(self, other->plan);
    }
    strings_free(&state.differing);
    json_decref(state.taken);
    return self->setting_count - first;
}
