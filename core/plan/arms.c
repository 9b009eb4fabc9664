#include "plan/arms.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "plan/command.h"
#include "plan/plan.h"
#include "plan/resolve.h"
#include "plan/schema.h"
#include "plan/syntax.h"

#include <string.h>

/* A factorial of one more would be over the limit of settings. */
enum { MOST_CROSSED_FACTORS = 13 };

static const char *const designs[] = {"leave-one-out", "add-one-in", "factorial", NULL};
enum { LEAVE_ONE_OUT, ADD_ONE_IN, FACTORIAL };

static const ablate_option ablation_keys[] = {
    {.name = "off", .type = ABLATE_OPTION_TEXT},
    {.name = "on", .type = ABLATE_OPTION_TEXT},
    {.name = "design", .type = ABLATE_OPTION_CHOICE, .preset = "leave-one-out", .choices = designs},
    {0},
};

static bool read_truth(bool *truth, const char *value) {
    AUTO_FREE char *written = syntax_unquote(value);
    return number_parse_bool(written, truth);
}

static bool is_on(const overrides *draft, const char *key) {
    const assignment *item = overrides_find(draft, key);
    bool truth = false;
    return item && read_truth(&truth, item->value) && truth;
}

/* Factors */

static ablate_status read_trick_factor(factor *self, const experiment_file *file,
                                       ablate_error *error) {
    self->on = is_on(file->base, self->key);
    if (overrides_find(file->base, "command.run")) {
        AUTO_FREE char *key = string_join("command.", self->name);
        const bool meant = overrides_find(file->base, key) != NULL;
        return refuse(error, self->at, "a [command] has no tricks such as '%.80s'; %s '%.90s'%s",
                      self->name, meant ? "did you mean" : "ablate its keys by full names like",
                      key, meant ? "?" : "");
    }
    const plugin *trick = NULL;
    return registry_require(&trick, file->plugins, ABLATE_KIND_TRICK, self->name, error)
               ? refuse(error, self->at, "%s", error->message)
               : ABLATE_OK;
}

/* Leaves the message to the stage that knows the valid keys. */
static ablate_status refuse_unknown_factor(const factor *self, const experiment_file *file,
                                           ablate_error *error) {
    if (overrides_find(file->base, "command.run")) {
        AUTO(strings) keys = {0};
        for (size_t i = 0; i < file->base->count; i++) {
            if (string_after(file->base->items[i].key, "command.")) {
                strings_add(&keys, file->base->items[i].key);
            }
        }
        return refuse_unknown(error, self->at, "key", self->key, &keys);
    }
    AUTO(overrides) draft = overrides_copy(file->base);
    json_auto_t *values = json_object();
    (void)overrides_assign(&draft, self->key, "true", self->at, error);
    if (resolve_recipe(values, NULL, &draft, file->plugins, file->at, error) == ABLATE_OK) {
        (void)refuse(error, self->at, "'%.190s' has no value to toggle: give it one", self->key);
    }
    return ABLATE_BAD_INPUT;
}

static ablate_status read_key_factor(factor *self, const experiment_file *file,
                                     ablate_error *error) {
    AUTO(schema) keys = schema_of(file->base, file->plugins);
    const ablate_option *option = schema_find(&keys, self->key);
    option = option && option->type != ABLATE_OPTION_KEYWORDS ? option : NULL; /* its value tells */
    const assignment *item = overrides_find(file->base, self->key);
    const char *preset = option ? option->preset : NULL;
    const char *value = item ? item->value : preset;
    if (!value && (!option || option->type == ABLATE_OPTION_BOOL)) {
        return refuse_unknown_factor(self, file, error);
    }
    if ((option && option->type != ABLATE_OPTION_BOOL) || !read_truth(&self->on, value)) {
        return refuse(
            error, self->at,
            "'%.190s' is not a boolean (true or false), so it cannot be turned on or off; "
            "vary it in [sweep] or in a [setting.NAME]",
            self->key);
    }
    self->written = string_after(self->key, "command.") || strpbrk(value, "01") ? value : NULL;
    return ABLATE_OK;
}

static ablate_status add_factor(arms *self, const char *written, bool turn_on, place at,
                                const experiment_file *file, ablate_error *error) {
    AUTO_FREE char *bare = syntax_unquote(written);
    AUTO_FREE char *dotted = string_printf("%s%s", strchr(bare, '.') ? "" : "trick.", bare);
    factor *added = ARRAY_PUSH(self->factors, self->factor_count);
    added->at = at;
    added->key = key_in_full(dotted);
    const bool of_trick = key_is_trick_switch(added->key);
    added->name = of_trick ? key_trick_name(added->key) : string_copy(added->key);
    for (const factor *earlier = self->factors; earlier < added; earlier++) {
        if (string_equal(earlier->key, added->key)) {
            return refuse(error, at, "duplicate: '%.190s' is twice in [ablation]", added->name);
        }
    }
    TRY(of_trick ? read_trick_factor(added, file, error) : read_key_factor(added, file, error));
    if (added->on == turn_on) {
        return refuse(error, at, "'%s' is already %s in the baseline; list it under '%s'",
                      added->name, turn_on ? "on" : "off", turn_on ? "off" : "on");
    }
    return ABLATE_OK;
}

static ablate_status add_factors(arms *self, const experiment_file *file, bool turn_on,
                                 ablate_error *error) {
    const assignment *item =
        overrides_find(&file->design, turn_on ? "ablation.on" : "ablation.off");
    if (!item) {
        return ABLATE_OK;
    }
    AUTO(strings) names = syntax_list(item->value, ", \t");
    for (size_t i = 0; i < names.count; i++) {
        TRY(add_factor(self, names.items[i], turn_on, item->at, file, error));
    }
    return ABLATE_OK;
}

/* Arms */

/* Takes `name`. Each factor has its value in the reference arm, which is `bare` or the baseline,
 * unless it is `toggled`. */
static arm *add_arm(arms *self, char *name, bool bare, const bool *toggled, place at) {
    arm *added = ARRAY_PUSH(self->items, self->count);
    added->name = name;
    added->at = at;
    added->versus = self->count > 1 ? 0 : NO_ARM;
    for (size_t f = 0; f < self->factor_count; f++) {
        const factor *each = &self->factors[f];
        const bool on = (each->on && !bare) != (toggled && toggled[f]);
        AUTO_FREE char *value = command_switch_text(each->written ? each->written : "true", on);
        (void)overrides_set(&added->switches, each->key, value, each->at);
        if (toggled && toggled[f]) {
            strings_add(&added->toggled, each->name);
        }
    }
    return added;
}

static void add_toggled_arm(arms *self, bool bare, const bool *toggled, place at) {
    text name = {0};
    for (size_t f = 0; f < self->factor_count; f++) {
        if (toggled[f]) {
            text_printf(&name, "%s%s", name.length ? "+" : "", self->factors[f].label);
        }
    }
    (void)add_arm(self, text_take(&name), bare, toggled, at);
}

/* The pairs, then the triples, and so on. */
static void add_combinations(arms *self, bool *toggled, place at) {
    for (int size = 2; size <= (int)self->factor_count; size++) {
        for (unsigned mask = 0; mask < 1U << self->factor_count; mask++) {
            for (size_t f = 0; f < self->factor_count; f++) {
                toggled[f] = (mask >> f) & 1U;
            }
            if (__builtin_popcount(mask) == size) {
                add_toggled_arm(self, false, toggled, at);
            }
        }
    }
}

static void add_ablation_arms(arms *self, place at) {
    bool bare = false;
    for (size_t f = 0; f < self->factor_count; f++) {
        bare = bare || (self->design == designs[ADD_ONE_IN] && self->factors[f].on);
    }
    (void)add_arm(self, string_copy(bare ? "bare" : "baseline"), bare, NULL, at);
    AUTO_FREE bool *toggled = memory_new(self->factor_count, sizeof *toggled);
    for (size_t f = 0; f < self->factor_count; f++) {
        factor *each = &self->factors[f];
        const char *verb = each->on ? "no" : "with";
        each->label = string_printf("%s-%s", bare ? "only" : verb, each->name);
        toggled[f] = true;
        add_toggled_arm(self, bare, toggled, each->at);
        toggled[f] = false;
    }
    if (self->design == designs[FACTORIAL]) {
        add_combinations(self, toggled, at);
    }
    if (bare) {
        for (size_t f = 0; f < self->factor_count; f++) {
            toggled[f] = self->factors[f].on;
        }
        self->baseline = self->count;
        (void)add_arm(self, string_copy("baseline"), true, toggled, at);
    }
}

static ablate_status read_ablation(arms *self, const experiment_file *file, ablate_error *error) {
    json_auto_t *values = json_object();
    TRY(resolve_table(values, &file->design, ablation_keys, "ablation.", file->at, error));
    TRY(add_factors(self, file, false, error));
    TRY(add_factors(self, file, true, error));
    self->design = self->factor_count
                       ? designs[string_find_fold(designs, member_text(values, "ablation.design"))]
                       : NULL;
    const assignment *chosen = overrides_find(&file->design, "ablation.design");
    if (chosen && !self->factor_count) {
        return refuse(error, chosen->at, "a design needs factors: list them under 'off' or 'on'");
    }
    if (chosen && self->design == designs[FACTORIAL] && self->factor_count > MOST_CROSSED_FACTORS) {
        return refuse(error, chosen->at,
                      "a factorial of %zu factors is over the limit of %d settings",
                      self->factor_count, PLAN_MOST_SETTINGS);
    }
    return ABLATE_OK;
}

ablate_status arms_read(arms *self, const experiment_file *file, ablate_error *error) {
    *self = (arms){0};
    TRY(read_ablation(self, file, error));
    add_ablation_arms(self, file->at);
    for (size_t i = 0; i < file->setting_count; i++) {
        const named_section *setting = &file->settings[i];
        if (string_equal(setting->name, "baseline") && !self->items[self->baseline].section &&
            setting->keys.count == (overrides_find(&setting->keys, "experiment.label") != NULL) &&
            setting->keys.count + setting->sweep.count > 0) {
            self->items[self->baseline].section = setting;
            continue;
        }
        if (string_equal_fold(setting->name, "baseline")) {
            return refuse(error, setting->at,
                          "'baseline' is the name of the unchanged setting, which takes only a "
                          "label and axes of its own; choose another");
        }
        if (self->count == PLAN_MOST_SETTINGS) {
            return refuse(error, setting->at, "over the limit of %d settings", PLAN_MOST_SETTINGS);
        }
        arm *added = add_arm(self, string_copy(setting->name), false, NULL, setting->at);
        added->keys = &setting->keys;
        added->section = setting;
        added->versus = self->baseline;
    }
    return ABLATE_OK;
}

void arms_free(arms *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].name);
        overrides_free(&self->items[i].switches);
        strings_free(&self->items[i].toggled);
    }
    for (size_t f = 0; f < self->factor_count; f++) {
        free(self->factors[f].name);
        free(self->factors[f].key);
        free(self->factors[f].label);
    }
    free(self->items);
    free(self->factors);
    *self = (arms){0};
}

/* Drafts */

const assignment *arm_extends(const arm *self) {
    return self->keys ? overrides_find(self->keys, "experiment.extends") : NULL;
}

static ablate_status note_setting_key(strings *varied, const assignment *item,
                                      const overrides *draft, const registry *plugins,
                                      ablate_error *error) {
    bool turn_on = false;
    if (!key_is_trick_switch(item->key) || !read_truth(&turn_on, item->value) ||
        is_on(draft, item->key) != turn_on) {
        strings_add(varied, item->key);
        return ABLATE_OK;
    }
    AUTO_FREE char *name = key_trick_name(item->key);
    ablate_status status = ABLATE_OK;
    if (!item->implied && registry_find(plugins, ABLATE_KIND_TRICK, name)) {
        status =
            refuse(error, item->at, "'%s' is already %s in the recipe that this setting changes",
                   name, turn_on ? "on" : "off");
    }
    return status;
}

/* What an arm turns on or off stays so, even where a sweep gives that trick an option. So
 * does what it gives one group, where a sweep is over `optimizer.*`. */
static void pin_switches(overrides *draft, const overrides *keys) {
    for (size_t i = 0; i < keys->count; i++) {
        assignment *item = overrides_find(draft, keys->items[i].key);
        if (item && (key_is_trick_switch(item->key) || string_after(item->key, "optimizer."))) {
            item->pinned = true;
        }
    }
}

ablate_status arm_draft(overrides *draft, strings *varied, const arms *self, size_t index,
                        experiment_file *file, ablate_error *error) {
    const arm *each = &self->items[index];
    if (arm_extends(each)) {
        TRY(experiment_file_rebase(draft, file, arm_extends(each), error));
    } else {
        *draft = overrides_copy(file->base);
        draft_stack(draft, &each->switches, file->plugins);
    }
    if (each->keys) {
        for (size_t i = 0; i < each->keys->count; i++) {
            TRY(note_setting_key(varied, &each->keys->items[i], draft, file->plugins, error));
        }
        draft_stack(draft, each->keys, file->plugins);
        pin_switches(draft, each->keys);
    }
    for (size_t f = 0; !each->keys && f < self->factor_count; f++) {
        if (!string_equal(each->switches.items[f].value, self->items[0].switches.items[f].value)) {
            strings_add(varied, self->factors[f].key);
        }
    }
    pin_switches(draft, &each->switches);
    return ABLATE_OK;
}
