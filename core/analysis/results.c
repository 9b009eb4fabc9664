#include "analysis/results.h"

#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"
#include "loader/option.h"
#include "store/journal.h"

#include <string.h>

/* The plans of several folders may repeat a seed. The caller frees the list. */
static seed_list sorted_seeds(const seed_list *written) {
    seed_list seeds = {0};
    seeds_append(&seeds, written);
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

const char *results_keep_text(results *self, char *string) {
    strings_adopt(&self->texts, string);
    return string;
}

/* In a sweep alone, names leave the arm out. */
static const char *after_arm(const char *name, const char *arm) {
    const char *rest = string_after(name, arm);
    return rest && (*rest == ' ' || !*rest) ? rest + (*rest == ' ') : name;
}

static void give_label(results *self, results_setting *setting, const char *name, bool arm_label) {
    const char *rest = after_arm(name, setting->arm);
    const char *arm = arm_label && rest != name ? setting->planned->arm_label : NULL;
    setting->point_label = rest;
    setting->label =
        arm ? results_keep_text(self, string_printf("%s%s%s", arm, *rest ? " " : "", rest)) : name;
}

void results_drop_labels(results *self, bool arms_too) {
    for (size_t i = 0; i < self->setting_count; i++) {
        if (arms_too || self->settings[i].planned->label) {
            give_label(self, &self->settings[i], self->settings[i].name, !arms_too);
        }
    }
    self->short_labels = false;
    for (results **other = self->others; other < self->others + self->other_count; other++) {
        for (size_t i = 0; i < (*other)->setting_count; i++) {
            give_label(*other, &(*other)->settings[i], (*other)->settings[i].name, !arms_too);
        }
        (*other)->short_labels = false;
    }
}

static size_t workload_number(results *self, const char *name) {
    strings_add_once(&self->workloads, name);
    return strings_index(&self->workloads, name);
}

/* The plan's workload, and the values of the axes other than the length that keep groups apart. */
static char *name_workload(const plan *design, const plan_setting *setting) {
    text name = {0};
    if (setting->workload < design->workload_count) {
        text_add(&name, design->workloads[setting->workload].name);
    }
    for (size_t a = 0; a < design->axis_count; a++) {
        const json_t *value = plan_coordinate(setting, a);
        if (value && design->axes[a].separate && !axis_is_length(&design->axes[a])) {
            const size_t key = axis_dataset_key(&design->axes[a]);
            AUTO_FREE char *spelling = option_value_text(axis_part(&design->axes[a], value, key));
            text_printf(&name, "%s%s", name.length ? " " : "", spelling);
        }
    }
    return text_take(&name);
}

static void read_settings(results *self) {
    const plan *design = self->plan;
    for (size_t i = 0; i < design->setting_count; i++) {
        const plan_setting *planned = &design->settings[i];
        AUTO_FREE char *workload = name_workload(design, planned);
        results_setting *setting = ARRAY_PUSH(self->settings, self->setting_count);
        *setting = (results_setting){
            .planned = planned,
            .name = planned->name,
            .arm = planned->arm,
            .point_name = after_arm(planned->name, planned->arm),
            .point = planned->point,
            .changes = json_incref(planned->changes),
            .versus = planned->versus,
            .group = planned->group,
            .section = planned->workload,
            .workload = workload_number(self, workload),
            .untuned = planned->untuned,
        };
        give_label(self, setting, plan_setting_label(planned), true);
        self->short_labels |= planned->label != NULL;
    }
    baselines_follow_plan(self);
}

static int by_seed(const void *left, const void *right) {
    const uint64_t a = (*(const trial_record *const *)left)->seed;
    const uint64_t b = (*(const trial_record *const *)right)->seed;
    return (a > b) - (a < b);
}

static void add_trial(trial_list *list, const trial_record *trial) {
    *ARRAY_PUSH(list->items, list->count) = trial;
}

/* The store's trials, in a list for each of the numbered identities. */
static trial_list *group_trials(const json_t *identities, const records_store *store) {
    trial_list *groups = memory_new(json_object_size(identities), sizeof *groups);
    for (size_t i = 0; i < records_count(store); i++) {
        const size_t group = members_index(identities, records_at(store, i)->identity);
        if (group != NO_SETTING) {
            add_trial(&groups[group], records_at(store, i));
        }
    }
    for (size_t i = 0; i < json_object_size(identities); i++) {
        if (groups[i].items) {
            qsort((void *)groups[i].items, groups[i].count, sizeof(const trial_record *), by_seed);
        }
    }
    return groups;
}

/* The main seeds that a run has given the setting, sorted. */
static seed_list given_seeds(const plan *design, const plan_setting *setting) {
    seed_list seeds = {0};
    seeds_append(&seeds, plan_seeds_of(design, setting));
    if (setting->seed_count) {
        seeds_append(&seeds, &design->extra_seeds);
        seeds.count = setting->seed_count < seeds.count ? setting->seed_count : seeds.count;
    }
    seeds_sort(&seeds);
    return seeds;
}

/* Every seed that was ever run counts, unless the design gives seeds a role. */
static void take_trials(results *self, const json_t *identities, const trial_list *groups) {
    const plan *design = self->plan;
    AUTO(seed_list) fresh = sorted_seeds(&design->fresh_seeds);
    AUTO(seed_list) extra = sorted_seeds(&design->extra_seeds);
    AUTO(seed_list) common = sorted_seeds(&design->seeds);
    bool roles = fresh.count > 0;
    for (size_t i = 0; i < design->setting_count; i++) {
        const plan_setting *planned = &design->settings[i];
        roles |= (planned->own_seeds && planned->seeds.count > 0) || planned->seed_count;
    }
    for (size_t i = 0; i < design->setting_count; i++) {
        results_setting *setting = &self->settings[i];
        const plan_setting *planned = setting->planned;
        AUTO(seed_list) own = planned->own_seeds || planned->seed_count
                                  ? given_seeds(design, planned)
                                  : (seed_list){0};
        const size_t group = members_index(identities, planned->identity);
        for (size_t j = 0; group != NO_SETTING && j < groups[group].count; j++) {
            const uint64_t seed = groups[group].items[j]->seed;
            if (seeds_contain(&fresh, seed)) {
                add_trial(&setting->trials[STAGE_FRESH], groups[group].items[j]);
            } else if (!setting->untuned &&
                       (!roles || seeds_contain(own.count ? &own : &common, seed) ||
                        (!planned->seed_count && seeds_contain(&extra, seed)))) {
                add_trial(&setting->trials[STAGE_MAIN], groups[group].items[j]);
            }
        }
        /* An import marks fresh trials by an identity of their own. */
        const size_t marked = members_index(identities, planned->fresh_identity);
        for (size_t j = 0; marked != NO_SETTING && j < groups[marked].count; j++) {
            add_trial(&setting->trials[STAGE_FRESH], groups[marked].items[j]);
        }
    }
}

static void join_trials(results *self, const records_store *store) {
    json_auto_t *identities = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        const plan_setting *planned = self->settings[i].planned;
        (void)members_enumerate(identities, planned->identity ? planned->identity : "");
        (void)members_enumerate(identities, planned->fresh_identity ? planned->fresh_identity : "");
    }
    AUTO_FREE trial_list *groups = group_trials(identities, store);
    take_trials(self, identities, groups);
    for (size_t i = 0; i < json_object_size(identities); i++) {
        free((void *)groups[i].items);
    }
}

static void list_metrics(results *self, json_t *seen, trial_list trials) {
    for (size_t i = 0; i < trials.count; i++) {
        const trial_record *last = i ? trials.items[i - 1] : &(trial_record){0};
        for (size_t j = 0; j < trials.items[i]->metric_count; j++) {
            const char *name = trials.items[i]->metrics[j].name;
            const bool as_before = j < last->metric_count && last->metrics[j].name == name;
            if (!as_before && members_enumerate(seen, name) == self->metric_names.count) {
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
    const json_int_t of_a = member_int(counts, a);
    const json_int_t of_b = member_int(counts, b);
    return of_a != of_b ? (of_a < of_b) - (of_a > of_b) : strcmp(a, b);
}

static strings list_devices(const results *self) {
    json_auto_t *counts = json_object();
    for (size_t i = 0; i < self->setting_count; i++) {
        count_devices(counts, self->settings[i].trials[STAGE_MAIN]);
        count_devices(counts, self->settings[i].trials[STAGE_FRESH]);
    }
    strings devices = {0};
    FOR_EACH_MEMBER (device, count, counts) {
        strings_add(&devices, device);
    }
    if (devices.items) {
        qsort_r((void *)devices.items, devices.count, sizeof(char *), by_use, counts);
    }
    return devices;
}

void results_survey(results *self) {
    strings_free(&self->metric_names);
    strings_free(&self->devices);
    json_auto_t *seen = json_object();
    list_metrics(self, seen, fullest_trial(self));
    for (size_t i = 0; i < self->setting_count; i++) {
        list_metrics(self, seen, self->settings[i].trials[STAGE_MAIN]);
        list_metrics(self, seen, self->settings[i].trials[STAGE_FRESH]);
    }
    self->devices = list_devices(self);
}

static void mark_rebuilt(results *self, const records_store *store) {
    json_auto_t *accepted = json_object();
    FOR_EACH_ELEMENT (stored, records_plans(store)) {
        FOR_EACH_MEMBER (own, earlier, json_object_get(stored, "rebuilds")) {
            (void)json_object_set_new(accepted, json_string_value(earlier), json_null());
        }
    }
    for (size_t i = 0; i < self->setting_count; i++) {
        self->settings[i].rebuilt = json_object_get(accepted, self->settings[i].planned->identity);
    }
}

results *results_new(const plan *design, const records_store *store) {
    results *self = memory_new(1, sizeof *self);
    *self = (results){.plan = design,
                      .objective = &design->objective,
                      .title = design->name,
                      .reference = design->reference,
                      .sampled = design->search != SEARCH_GRID,
                      .group_count = design->group_count,
                      .energies = json_object()};
    read_settings(self);
    join_trials(self, store);
    mark_rebuilt(self, store);
    results_survey(self);
    return self;
}

static void release(results *self) {
    for (size_t i = 0; i < self->setting_count; i++) {
        json_decref((json_t *)self->settings[i].changes);
        free((void *)self->settings[i].trials[STAGE_MAIN].items);
        free((void *)self->settings[i].trials[STAGE_FRESH].items);
    }
    free(self->settings);
    strings *lists[] = {&self->workloads, &self->conditions, &self->metric_names,
                        &self->devices,   &self->remarks,    &self->texts};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        strings_free(lists[i]);
    }
    json_decref(self->energies);
    free((void *)self->others);
    free(self);
}

void results_free(results *self) {
    if (self) {
        for (size_t i = 0; i < self->other_count; i++) {
            release(self->others[i]);
        }
        release(self);
    }
}

static results_setting *copy_setting(results *self, const results_setting *setting, bool hidden) {
    results_setting *copy = ARRAY_PUSH(self->settings, self->setting_count);
    *copy = *setting;
    copy->hidden |= hidden;
    copy->changes = json_incref((json_t *)setting->changes);
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        copy->trials[stage] = (trial_list){0};
        for (size_t i = 0; i < setting->trials[stage].count && !hidden; i++) {
            add_trial(&copy->trials[stage], setting->trials[stage].items[i]);
        }
    }
    return copy;
}

results_setting *results_adopt(results *self, const results *from, size_t setting) {
    results_setting *copy = copy_setting(self, &from->settings[setting], false);
    const plan_workload *own = &from->plan->workloads[0];
    const char *section = from->plan->workload_count ? own[copy->section].name : "";
    copy->section = 0;
    for (size_t i = 0; i < self->plan->workload_count; i++) {
        copy->section = string_equal(self->plan->workloads[i].name, section) ? i : copy->section;
    }
    copy->workload = workload_number(self, from->workloads.items[copy->workload]);
    copy->label = results_keep_text(self, string_copy(copy->label));
    copy->point_label = "";
    copy->foreign = true;
    copy->point = NULL;
    copy->rival_group = NO_SETTING;
    return copy;
}

/* One of `section` and `workload` is NO_SETTING. */
static results *make_view(const results *self, size_t section, size_t workload) {
    results *view = memory_new(1, sizeof *view);
    *view = *self;
    view->settings = NULL;
    view->others = NULL;
    view->setting_count = view->other_count = 0;
    view->metric_names = view->devices = view->texts = (strings){0};
    view->workloads = strings_copy(&self->workloads);
    view->conditions = strings_copy(&self->conditions);
    view->remarks = strings_copy(&self->remarks);
    json_incref(view->energies);
    for (const results_setting *setting = self->settings;
         setting < self->settings + self->setting_count; setting++) {
        const bool shown = setting->section == section || setting->workload == workload;
        (void)copy_setting(view, setting, !shown);

        if (shown && setting->section < self->plan->workload_count) {
            view->objective = &self->plan->workloads[setting->section].objective;
        }
    }
    results_survey(view);
    return view;
}

results *results_of_section(const results *self, size_t section) {
    results *view = make_view(self, section, NO_SETTING);
    if (section < self->plan->workload_count) {
        const plan_workload *own = &self->plan->workloads[section];
        view->title = results_keep_text(
            view, string_printf("%s%s%s", self->title ? self->title : "", self->title ? " on " : "",
                                own->label ? own->label : own->name));
    }
    return view;
}

results *results_of_workload(const results *self, size_t workload) {
    return make_view(self, NO_SETTING, workload);
}

void results_keep_seeds(results *self, const seed_list *seeds) {
    AUTO(seed_list) kept = sorted_seeds(seeds);
    for (size_t k = 0; k <= self->other_count; k++) {
        results *own = k ? self->others[k - 1] : self;
        for (size_t i = 0; i < own->setting_count; i++) {
            trial_list *list = &own->settings[i].trials[STAGE_MAIN];
            size_t left = 0;
            for (size_t j = 0; j < list->count; j++) {
                list->items[left] = list->items[j];
                left += seeds_contain(&kept, list->items[j]->seed);
            }
            list->count = left;
        }
        own->narrowed = true;
    }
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
    const seed_list *of_a = plan_seeds_of(self->plan, a->planned);
    const seed_list *of_b = plan_seeds_of(self->plan, b->planned);
    if (of_a->count == 0 || of_b->count == 0 || a->foreign || b->foreign) {
        return trials_share_a_seed(a->trials[STAGE_MAIN], b->trials[STAGE_MAIN]);
    }
    bool shared = of_a == of_b;
    AUTO(seed_list) sorted = sorted_seeds(shared ? &(seed_list){0} : of_b);
    for (size_t i = 0; i < of_a->count && !shared; i++) {
        shared = seeds_contain(&sorted, of_a->items[i]);
    }
    return shared;
}

size_t results_pending_trials(const results *self) {
    size_t pending = 0;
    for (size_t i = 0; i < self->setting_count && !self->narrowed; i++) {
        const results_setting *setting = &self->settings[i];
        if (setting->untuned || setting->foreign || setting->hidden) {
            continue;
        }
        AUTO(seed_list) planned = given_seeds(self->plan, setting->planned);
        const trial_list trials = setting->trials[STAGE_MAIN];
        pending += planned.count;
        for (size_t j = 0; j < trials.count; j++) {
            pending -= seeds_contain(&planned, trials.items[j]->seed);
        }
    }
    return pending;
}

static void add_pass(json_t *observed, const json_t *journal) {
    const double started_at = member_number(journal, "started_at");
    FOR_EACH_ELEMENT (row, json_object_get(journal, "settings")) {
        const char *identity = member_or_empty(row, "identity");
        const json_t *held = json_object_get(observed, identity);
        if (member_number(row, "trial_j") > 0 &&
            !(member_number(held, "started_at") > started_at)) {
            (void)json_object_set_new(row, "started_at", json_real(started_at));
            (void)json_object_set(observed, identity, row);
        }
    }
}

void results_read_energies(results *self, const char *folder) {
    json_auto_t *passes = journals_read(folder, "energy");
    FOR_EACH_ELEMENT (journal, passes) {
        const char *device = journal_device(journal);
        if (!json_object_get(self->energies, device)) {
            (void)json_object_set_new(self->energies, device, json_object());
        }
        add_pass(json_object_get(self->energies, device), journal);
    }
}

double results_trial_j(const results *self, const results_setting *setting, const char *device) {
    const json_t *passes = json_object_get(self->energies, device);
    return member_number(json_object_get(passes, setting->planned->identity), "trial_j");
}
