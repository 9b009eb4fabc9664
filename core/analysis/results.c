#include "analysis/results.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/suggest.h"

#include <string.h>

static int by_seed(const void *left, const void *right) {
    const uint64_t a = (*(const trial_record *const *)left)->seed;
    const uint64_t b = (*(const trial_record *const *)right)->seed;
    return (a > b) - (a < b);
}

/* The plans of several folders may repeat a seed. */
static seed_list read_seeds(const json_t *object, const char *name) {
    const json_t *array = json_object_get(object, name);
    seed_list seeds = {0};
    for (size_t i = 0; i < json_array_size(array); i++) {
        *ARRAY_PUSH(seeds.items, seeds.count) =
            (uint64_t)json_integer_value(json_array_get(array, i));
    }
    seeds_sort(&seeds);
    size_t distinct = 0;
    for (size_t i = 0; i < seeds.count; i++) {
        if (i == 0 || seeds.items[i] != seeds.items[distinct - 1]) {
            seeds.items[distinct++] = seeds.items[i];
        }
    }
    seeds.count = distinct;
    return seeds;
}

static const seed_list *planned_seeds(const results *self, const results_setting *setting) {
    return setting->own_seeds.count ? &setting->own_seeds : &self->seeds;
}

/* Numbers names as they come. `numbers` is a JSON object that serves as a hash map. */
static size_t number_of(json_t *numbers, const char *name) {
    const size_t next = json_object_size(numbers);
    const json_t *known = json_object_get(numbers, name);
    if (!known) {
        (void)json_object_set_new_nocheck(numbers, name, json_integer((json_int_t)next));
    }
    return known ? (size_t)json_integer_value(known) : next;
}

static size_t look_up(const json_t *numbers, const char *name) {
    const json_t *known = name ? json_object_get(numbers, name) : NULL;
    return known ? (size_t)json_integer_value(known) : NO_SETTING;
}

static json_t *index_by_name(const results *self) {
    json_t *indices = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        (void)json_object_set_new_nocheck(indices, self->settings[i].name,
                                          json_integer((json_int_t)i));
    }
    return indices;
}

/* In a sweep alone, names leave the arm out. */
static const char *after_arm(const char *name, const char *arm) {
    const char *rest = string_after(name, arm);
    return rest && *rest == ' ' ? rest + 1 : name;
}

static void read_settings(results *self) {
    const json_t *entries = json_object_get(self->plan, "settings");
    self->setting_count = json_array_size(entries);
    self->settings = memory_new(self->setting_count, sizeof *self->settings);
    json_t *groups = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        const json_t *entry = json_array_get(entries, i);
        const json_t *point = json_object_get(entry, "point");
        const char *name = member_or_empty(entry, "name");
        const char *arm = member_or_empty(entry, "arm");
        self->settings[i] = (results_setting){
            .name = name,
            .arm = arm,
            .point_name = json_array_size(point) ? after_arm(name, arm) : "",
            .entry = entry,
            .point = json_array_size(point) ? point : NULL,
            .group = number_of(groups, self->reference ? arm : ""),
            .untuned = json_is_true(json_object_get(entry, "untuned")),
            .foreign = json_is_true(json_object_get(entry, "foreign")),
            .own_seeds = read_seeds(entry, "seeds"),
        };
    }
    self->group_count = json_object_size(groups);
    json_decref(groups);

    json_t *indices = index_by_name(self);
    for (size_t i = 0; i < self->setting_count; i++) {
        const size_t versus = look_up(indices, member_text(self->settings[i].entry, "versus"));
        self->settings[i].versus = versus == i ? NO_SETTING : versus;
    }
    json_decref(indices);
}

void results_drop_labels(results *self) {
    for (size_t i = 0; i < self->setting_count; i++) {
        self->settings[i].label = self->settings[i].name;
        self->settings[i].point_label = self->settings[i].point_name;
    }
    strings_free(&self->labels);
}

static void give_label(results *self, results_setting *setting, char *label) {
    strings_adopt(&self->labels, label);
    setting->label = label;
    setting->point_label = setting->point ? after_arm(label, setting->arm) : "";
}

/* The points of other plans have no number in this one. */
static void label_points(results *self) {
    results_drop_labels(self);
    bool needed = false;
    for (size_t i = 0; i < self->setting_count && self->random_search; i++) {
        needed |= self->settings[i].point && strlen(self->settings[i].name) > 100;
    }
    size_t *points = memory_new(self->group_count, sizeof *points);
    size_t others = 0;
    for (size_t i = 0; i < self->setting_count && needed; i++) {
        results_setting *setting = &self->settings[i];
        const char *arm = self->reference && *setting->arm ? setting->arm : NULL;
        if (setting->point) {
            give_label(self, setting,
                       string_printf("%s%spoint-%zu", arm ? arm : "", arm ? " " : "",
                                     ++points[setting->group]));
        } else if (strlen(setting->name) > 100) {
            give_label(self, setting, string_printf("other-%zu", ++others));
        }
    }
    free(points);
}

/* Every seed that was ever run counts, unless the design gives seeds a role. */
static bool seeds_have_roles(const results *self) {
    bool roles = self->fresh_seeds.count > 0;
    for (size_t i = 0; i < self->setting_count; i++) {
        roles |= self->settings[i].own_seeds.count > 0;
    }
    return roles;
}

static void add_trial(trial_list *list, const trial_record *trial) {
    *ARRAY_PUSH(list->items, list->count) = trial;
}

static void take_trials(const results *self, results_setting *setting, trial_list trials,
                        bool planned_only) {
    for (size_t i = 0; i < trials.count; i++) {
        const uint64_t seed = trials.items[i]->seed;
        if (seeds_contain(&self->fresh_seeds, seed)) {
            add_trial(&setting->trials[STAGE_FRESH], trials.items[i]);
        } else if (!setting->untuned &&
                   (!planned_only || seeds_contain(planned_seeds(self, setting), seed) ||
                    seeds_contain(&self->extra_seeds, seed))) {
            add_trial(&setting->trials[STAGE_MAIN], trials.items[i]);
        }
    }
}

/* The store's trials, in a list for each of the numbered identities. */
static trial_list *group_trials(results *self, const json_t *identities,
                                const records_store *store) {
    trial_list *groups = memory_new(json_object_size(identities), sizeof *groups);
    for (size_t i = 0; i < records_count(store); i++) {
        const trial_record *trial = records_at(store, i);
        const size_t group = look_up(identities, trial->identity);
        if (group == NO_SETTING) {
            self->other_trials++;
        } else {
            add_trial(&groups[group], trial);
        }
    }
    for (size_t i = 0; i < json_object_size(identities); i++) {
        if (groups[i].items) {
            qsort((void *)groups[i].items, groups[i].count, sizeof(const trial_record *), by_seed);
        }
    }
    return groups;
}

/* A plan that was made up for a CSV marks fresh trials by an identity of their own. */
static void join_trials(results *self, const records_store *store) {
    json_t *identities = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        (void)number_of(identities, member_or_empty(self->settings[i].entry, "identity"));
        (void)number_of(identities, member_or_empty(self->settings[i].entry, "fresh_identity"));
    }
    trial_list *groups = group_trials(self, identities, store);
    const bool planned_only = seeds_have_roles(self);
    for (size_t i = 0; i < self->setting_count; i++) {
        results_setting *setting = &self->settings[i];
        const size_t own = number_of(identities, member_or_empty(setting->entry, "identity"));
        const size_t fresh = look_up(identities, member_text(setting->entry, "fresh_identity"));
        take_trials(self, setting, groups[own], planned_only && !setting->foreign);
        for (size_t j = 0; fresh != NO_SETTING && j < groups[fresh].count; j++) {
            add_trial(&setting->trials[STAGE_FRESH], groups[fresh].items[j]);
        }
    }
    for (size_t i = 0; i < json_object_size(identities); i++) {
        free((void *)groups[i].items);
    }
    free(groups);
    json_decref(identities);
}

static void list_metrics(results *self, json_t *seen, trial_list trials) {
    for (size_t i = 0; i < trials.count; i++) {
        const trial_record *last = i ? trials.items[i - 1] : &(trial_record){0};
        for (size_t j = 0; j < trials.items[i]->metric_count; j++) {
            const char *name = trials.items[i]->metrics[j].name;
            const bool as_before = j < last->metric_count && last->metrics[j].name == name;
            if (!as_before && number_of(seen, name) == self->metric_names.count) {
                strings_add(&self->metric_names, name);
            }
        }
    }
}

/* Its metrics have their usual order, which a trial with gaps would upset. */
static trial_list fullest_trial(const results *self) {
    trial_list fullest = {0};
    for (size_t i = 0; i < self->setting_count; i++) {
        const trial_list trials = self->settings[i].trials[STAGE_MAIN];
        for (size_t j = 0; j < trials.count; j++) {
            if (!fullest.count || trials.items[j]->metric_count > fullest.items[0]->metric_count) {
                fullest = (trial_list){.items = &trials.items[j], .count = 1};
            }
        }
    }
    return fullest;
}

static void count_devices(json_t *counts, trial_list trials) {
    for (size_t i = 0; i < trials.count; i++) {
        const char *device = trial_device(trials.items[i]);
        if (trials.items[i]->status != TRIAL_OK) {
            continue;
        }
        json_t *count = json_object_get(counts, device);
        if (json_integer_set(count, json_integer_value(count) + 1) != 0) {
            (void)json_object_set_new_nocheck(counts, device, json_integer(1));
        }
    }
}

static int by_use(const void *left, const void *right, void *counts) {
    const char *a = *(const char *const *)left;
    const char *b = *(const char *const *)right;
    const json_int_t of_a = json_integer_value(json_object_get(counts, a));
    const json_int_t of_b = json_integer_value(json_object_get(counts, b));
    return of_a != of_b ? (of_a < of_b) - (of_a > of_b) : strcmp(a, b);
}

static strings list_devices(const results *self) {
    json_t *counts = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        count_devices(counts, self->settings[i].trials[STAGE_MAIN]);
        count_devices(counts, self->settings[i].trials[STAGE_FRESH]);
    }
    strings devices = {0};
    const char *device = NULL;
    json_t *count = NULL;
    json_object_foreach(counts, device, count) {
        strings_add(&devices, device);
    }
    if (devices.items) {
        qsort_r((void *)devices.items, devices.count, sizeof(char *), by_use, counts);
    }
    json_decref(counts);
    return devices;
}

results *results_new(const json_t *stored, const records_store *store) {
    results *self = memory_new(1, sizeof *self);
    const json_t *sweep = json_object_get(stored, "sweep");
    self->plan = stored;
    self->axes = json_object_get(sweep, "axes");
    self->select = json_object_get(stored, "select");
    self->reference = member_text(stored, "reference");
    self->random_search = json_is_true(json_object_get(sweep, "random"));
    self->retuned = json_is_true(json_object_get(self->select, "retune"));
    self->has_baseline = self->reference != NULL;
    self->seeds = read_seeds(stored, "seeds");
    self->extra_seeds = read_seeds(stored, "extra_seeds");
    self->fresh_seeds = read_seeds(stored, "fresh_seeds");
    self->energies = json_object();
    read_settings(self);
    label_points(self);
    join_trials(self, store);

    json_t *seen = json_object();
    list_metrics(self, seen, fullest_trial(self));
    for (size_t i = 0; i < self->setting_count; i++) {
        list_metrics(self, seen, self->settings[i].trials[STAGE_MAIN]);
        list_metrics(self, seen, self->settings[i].trials[STAGE_FRESH]);
    }
    json_decref(seen);
    self->devices = list_devices(self);
    return self;
}

void results_free(results *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->setting_count; i++) {
        seeds_free(&self->settings[i].own_seeds);
        free((void *)self->settings[i].trials[STAGE_MAIN].items);
        free((void *)self->settings[i].trials[STAGE_FRESH].items);
    }
    free(self->settings);
    seeds_free(&self->seeds);
    seeds_free(&self->extra_seeds);
    seeds_free(&self->fresh_seeds);
    strings_free(&self->metric_names);
    strings_free(&self->devices);
    strings_free(&self->labels);
    strings_free(&self->conditions);
    json_decref(self->energies);
    free(self);
}

void results_keep_seeds(results *self, const seed_list *seeds) {
    seed_list kept = {0};
    seeds_append(&kept, seeds);
    seeds_sort(&kept);
    for (size_t i = 0; i < self->setting_count; i++) {
        results_setting *setting = &self->settings[i];
        trial_list *list = &setting->trials[STAGE_MAIN];
        size_t left = 0;
        for (size_t j = 0; j < list->count; j++) {
            if (seeds_contain(&kept, list->items[j]->seed)) {
                list->items[left++] = list->items[j];
            }
        }
        list->count = left;
    }
    self->narrowed = true;
    seeds_free(&kept);
}

/* The same point in another arm. */
static size_t counterpart(const results_setting *setting, const char *arm, const json_t *indices) {
    char *name = string_printf("%s%s%s", arm, setting->point ? " " : "", setting->point_name);
    const size_t found = look_up(indices, name);
    free(name);
    return found;
}

static ablate_status no_such_baseline(const results *self, const char *name, ablate_error *error) {
    strings names = {0};
    for (size_t i = 0; i < self->setting_count; i++) {
        strings_add(&names, self->settings[i].label);
    }
    char *hint = suggest_hint(name, &names);
    (void)ablate_fail(error, ABLATE_BAD_INPUT, "--baseline: there is no setting '%s'%s", name,
                      hint);
    free(hint);
    strings_free(&names);
    return ABLATE_BAD_INPUT;
}

ablate_status results_set_baseline(results *self, const char *name, ablate_error *error) {
    bool names_arm = false;
    for (size_t i = 0; self->reference && i < self->setting_count; i++) {
        names_arm |= self->settings[i].point && string_equal(self->settings[i].arm, name);
    }
    json_t *indices = index_by_name(self);
    size_t named = look_up(indices, name);
    for (size_t i = 0; named == NO_SETTING && i < self->setting_count; i++) {
        named = string_equal(self->settings[i].label, name) ? i : NO_SETTING;
    }
    const bool known = names_arm || named != NO_SETTING;
    for (size_t i = 0; known && i < self->setting_count; i++) {
        const size_t versus = names_arm ? counterpart(&self->settings[i], name, indices) : named;
        self->settings[i].versus = versus == i ? NO_SETTING : versus;
    }
    json_decref(indices);
    self->has_baseline |= known;
    return known ? ABLATE_OK : no_such_baseline(self, name, error);
}

static bool trials_share_a_seed(trial_list a, trial_list b) {
    size_t i = 0;
    size_t j = 0;
    while (i < a.count && j < b.count && a.items[i]->seed != b.items[j]->seed) {
        *(a.items[i]->seed < b.items[j]->seed ? &i : &j) += 1;
    }
    return i < a.count && j < b.count;
}

bool results_pairs(const results *self, const results_setting *a, const results_setting *b) {
    const seed_list *of_a = planned_seeds(self, a);
    const seed_list *of_b = planned_seeds(self, b);
    if (of_a->count == 0 || of_b->count == 0 || a->foreign || b->foreign) {
        return trials_share_a_seed(a->trials[STAGE_MAIN], b->trials[STAGE_MAIN]);
    }
    for (size_t i = 0; i < of_a->count; i++) {
        if (seeds_contain(of_b, of_a->items[i])) {
            return true;
        }
    }
    return false;
}

size_t results_pending_trials(const results *self) {
    size_t pending = 0;
    for (size_t i = 0; i < self->setting_count; i++) {
        const results_setting *setting = &self->settings[i];
        if (setting->untuned || setting->foreign || self->narrowed) {
            continue;
        }
        const seed_list *planned = planned_seeds(self, setting);
        const trial_list trials = setting->trials[STAGE_MAIN];
        pending += planned->count;
        for (size_t j = 0; j < trials.count; j++) {
            pending -= seeds_contain(planned, trials.items[j]->seed);
        }
    }
    return pending;
}
