#include "analysis/sources.h"

#include "base/members.h"
#include "base/memory.h"
#include "loader/option.h"
#include "store/import.h"

#include <string.h>

#define FACTOR_SEPARATOR "+"
#define WORKLOAD_KEY "workload"

enum { MOST_FACTORS = 16 };

/* A number, a truth value or text, as a new reference. */
static json_t *infer_value(const char *spelling) {
    json_t *number = json_of_number(spelling);
    if (number) {
        return number;
    }
    const bool truth = string_equal(spelling, "true");
    return truth || string_equal(spelling, "false") ? json_boolean(truth) : json_string(spelling);
}

/* The first word from `word` on that looks like KEY=VALUE, or the end of the text. What follows an
 * @ only tells versions apart. */
static const char *next_assignment(const char *word) {
    while (*word && (*word == '=' || word[strcspn(word, " =@")] != '=')) {
        word += strcspn(word, " ");
        word += strspn(word, " ");
    }
    return word;
}

/* Splits "ARM KEY=VALUE KEY=VALUE", in which values may have spaces. */
static plan_setting parse_name(const char *name) {
    const char *at = next_assignment(name);
    plan_setting setting = {.name = string_copy(name),
                            .arm = string_trim(string_slice(name, (size_t)(at - name))),
                            .changes = json_object(),
                            .versus = NO_SETTING};
    while (*at) {
        const char *next = next_assignment(at + strcspn(at, " "));
        AUTO_FREE char *key = string_trim(string_slice(at, (size_t)(next - at)));
        char *value = key + strcspn(key, "=");
        *value++ = '\0';
        (void)json_object_set_new(setting.changes, key, infer_value(value));
        at = next;
    }
    return setting;
}

static plan_objective read_objective(const json_t *stated) {
    return (plan_objective){stated ? string_copy(member_or_empty(stated, "metric")) : NULL,
                            plan_goal_named(member_text(stated, "goal")),
                            member_number(stated, "target")};
}

/* The first setting that states an objective decides, for the plan and for its workload. */
static void infer_workloads(plan *self, const json_t *objectives) {
    json_auto_t *numbers = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        plan_setting *setting = &self->settings[i];
        const json_t *stated = json_object_get(objectives, setting->name);
        if (stated && !self->objective.metric) {
            self->objective = read_objective(stated);
        }
        const json_t *workload = json_object_get(setting->changes, WORKLOAD_KEY);
        if (workload) {
            AUTO_FREE char *name = option_value_text(workload);
            setting->workload = members_enumerate(numbers, name);
            if (setting->workload == self->workload_count) {
                *ARRAY_PUSH(self->workloads, self->workload_count) =
                    (plan_workload){string_copy(name), NULL, read_objective(stated)};
            }
            (void)json_object_del(setting->changes, WORKLOAD_KEY);
        }
    }
}

static bool has_keys_of(const json_t *changes, json_t *model) {
    FOR_EACH_MEMBER (key, value, model) {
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

/* Also adds the value to the point of each setting that has one. An untuned setting has only the
 * axes on which each value has a best point of its own. */
static void add_axis(plan *self, const char *key) {
    plan_axis *axis = ARRAY_PUSH(self->axes, self->axis_count);
    *axis = (plan_axis){.name = string_copy(key),
                        .values = json_array(),
                        .ordered = true,
                        .separate = plan_key_is_dataset(key)};
    AUTO_FREE json_t **values = NULL;
    size_t count = 0;
    json_auto_t *seen = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        json_t *value = json_object_get(self->settings[i].changes, key);
        if (json_array_append(self->settings[i].point, value ? value : json_null()) || !value) {
            continue;
        }
        axis->separate |= self->settings[i].untuned;
        AUTO_FREE char *printed = json_dumps(value, JSON_ENCODE_ANY);
        if (members_enumerate(seen, printed) == count) {
            *ARRAY_PUSH(values, count) = value;
            axis->ordered &= json_is_number(value);
        }
    }
    if (axis->ordered && values) {
        qsort((void *)values, count, sizeof(json_t *), by_number);
    }
    for (size_t i = 0; i < count; i++) {
        (void)json_array_append(axis->values, values[i]);
    }
}

/* Each arm's sweep is over the keys of its first name that has any. */
static void infer_sweep(plan *self) {
    json_auto_t *models = json_object();
    json_auto_t *keys = json_object();
    double points = 0;
    for (size_t i = 0; i < self->setting_count; i++) {
        plan_setting *setting = &self->settings[i];
        if (json_object_size(setting->changes) == 0) {
            continue;
        }
        if (!setting->untuned && !json_object_get(models, setting->arm)) {
            (void)json_object_set(models, setting->arm, setting->changes);
            (void)json_object_update_missing(keys, setting->changes);
        }
        if (setting->untuned ||
            has_keys_of(setting->changes, json_object_get(models, setting->arm))) {
            setting->point = json_array();
            points += !setting->untuned;
        }
    }
    double grid_size = 1;
    FOR_EACH_MEMBER (key, value, keys) {
        add_axis(self, key);
        grid_size *= (double)json_array_size(self->axes[self->axis_count - 1].values);
    }
    /* Arms that share few of their values were sampled, too. */
    const bool unshared = self->axis_count > 0 && json_object_size(models) > 1 &&
                          grid_size * (double)json_object_size(models) >= 2 * points &&
                          grid_size > PLAN_MOST_LISTED;
    self->search =
        self->axis_count && (grid_size >= 2 * points || unshared) ? SEARCH_RANDOM : SEARCH_GRID;
}

/* In this spelling, or else in other letter case. */
static const char *find_arm(const plan *self, const char *name) {
    const char *found = NULL;
    for (size_t i = 0; i < self->setting_count; i++) {
        const char *arm = self->settings[i].arm;
        if (string_equal(arm, name) || (!found && string_equal_fold(arm, name))) {
            found = arm;
        }
    }
    return found;
}

static void infer_reference(plan *self, const json_t *indices) {
    const char *bare = find_arm(self, "bare");
    const char *reference = find_arm(self, "baseline");
    for (size_t i = 0; i < self->setting_count && bare; i++) {
        reference = string_after(self->settings[i].arm, "only-") ? bare : reference;
    }
    self->reference = reference ? string_copy(reference) : NULL;
    const bool swept = self->settings[0].point || self->workload_count;
    for (size_t i = 0; i < self->setting_count && reference; i++) {
        plan_setting *setting = &self->settings[i];
        const char *point = string_after(setting->name, setting->arm);
        AUTO_FREE char *name =
            string_printf("%s%s", reference, swept && *setting->arm && point ? point : "");
        setting->versus =
            members_index(indices, name) == i ? NO_SETTING : members_index(indices, name);
    }
}

/* A factorial has an arm for each combination of the words that its arms join. */
static void infer_factorial(plan *self) {
    json_auto_t *combinations = json_object();
    AUTO(strings) labels = {0};
    for (size_t i = 0; i < self->setting_count && labels.count <= MOST_FACTORS; i++) {
        plan_setting *setting = &self->settings[i];
        if (!self->reference || string_equal(setting->arm, self->reference)) {
            continue;
        }
        setting->toggled = string_split(setting->arm, FACTOR_SEPARATOR);
        for (size_t j = 0; j < setting->toggled.count && setting->toggled.count > 1; j++) {
            (void)json_object_set_new(combinations, setting->arm, json_true());
            strings_add_once(&labels, setting->toggled.items[j]);
        }
    }
    if (labels.count > 1 && labels.count <= MOST_FACTORS &&
        json_object_size(combinations) == ((size_t)1 << labels.count) - labels.count - 1) {
        for (size_t i = 0; i < labels.count; i++) {
            *ARRAY_PUSH(self->factors, self->factor_count) =
                (plan_factor){string_copy(labels.items[i]), NULL, string_copy(labels.items[i])};
        }
        self->design = string_copy("factorial");
    }
}

static const char *version_of(const trial_record *trial) {
    const char *rest = string_after(trial->identity, CSV_FRESH_PREFIX);
    return rest ? rest : trial->identity;
}

/* The newest trial of each name, among those whose identity is not known. */
static const trial_record **find_unknown(const records_store *store, const json_t *known,
                                         json_t *indices, bool imported_only) {
    const trial_record **newest = NULL;
    size_t count = 0;
    for (size_t i = 0; i < records_count(store); i++) {
        const trial_record *trial = records_at(store, i);
        if (json_object_get(known, trial->identity) ||
            (imported_only && !strchr(trial->identity, ':'))) {
            continue;
        }
        const size_t index = members_enumerate(indices, trial->setting);
        if (index >= count) {
            *ARRAY_PUSH(newest, count) = trial;
        } else if (trial->ended_at > newest[index]->ended_at ||
                   (version_of(newest[index]) != newest[index]->identity &&
                    string_equal(trial->identity, version_of(newest[index])))) {
            newest[index] = trial; /* which also prefers a main trial to a fresh one */
        }
    }
    return newest;
}

plan *infer_plan(const records_store *store, json_t *known, const json_t *objectives,
                 bool imported_only) {
    json_auto_t *indices = json_object();
    AUTO_FREE const trial_record **newest = find_unknown(store, known, indices, imported_only);
    plan *self = newest ? plan_new() : NULL;
    for (size_t i = 0; self && i < json_object_size(indices); i++) {
        plan_setting *setting = ARRAY_PUSH(self->settings, self->setting_count);
        *setting = parse_name(newest[i]->setting);
        setting->identity = string_copy(version_of(newest[i]));
        setting->fresh_identity = string_printf(CSV_FRESH_PREFIX "%s", setting->identity);
        setting->untuned = version_of(newest[i]) != newest[i]->identity;
        self->retune |= setting->untuned;
        (void)members_insert(known, setting->identity);
        (void)members_insert(known, setting->fresh_identity);
    }
    if (self) {
        infer_workloads(self, objectives);
        infer_sweep(self);
        infer_reference(self, indices);
        infer_factorial(self);
        plan_group(self);
    }
    return self;
}
