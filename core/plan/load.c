/* Makes a setting of each workload, arm and point. */
#include "plan/plan.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "loader/option.h"
#include "plan/arms.h"
#include "plan/command.h"
#include "plan/idle_tricks.h"
#include "plan/resolve.h"
#include "plan/rules.h"
#include "plan/schema.h"
#include "plan/sweep.h"
#include "plan/syntax.h"

#include <math.h>
#include <string.h>

enum { MOST_MEBIBYTES = 64 };
/* An adaptive search starts with so many Sobol points, or one for each axis and two more. */
enum { FEWEST_TO_START = 12 };

/* The JSON objects serve as hash maps. */
struct plan_builder {
    plan *result;
    experiment_file file;
    arms *arms;      /* for each workload; they differ only in how they toggle */
    space *spaces;   /* [workload][arm] */
    strings *varied; /* [workload][arm]: the keys that the arm sets */
    size_t space_count, arm_count;
    sweep grid;
    size_t trials, bytes;
    json_t *names;     /* {a setting's name: its index} */
    json_t *trainings; /* {digest of a training key: its first setting} */
    json_t *values;    /* "AXIS VALUE" for each value of a crossed axis */
    size_t *origins;   /* [setting]: its space */
    size_t origin_count;
    ablate_error *error;
};
typedef struct plan_builder builder;

static const arm *arm_of(const builder *self, size_t space_index) {
    return &self->arms[space_index / self->arm_count].items[space_index % self->arm_count];
}

/* One setting */

/* A setting in the making. */
typedef struct candidate {
    plan_setting setting;
    size_t origin; /* its space */
    const double *point;
    overrides draft;
    resolution found;
    json_t *spellings; /* {swept key: its value, as the name has it} */
} candidate;

/* A program that is given 1 for 1.0 may take it for an integer. */
static char *keep_point(char *value, const axis_key *key, size_t item) {
    if (!key->items[item].real || !string_after(key->name, "command.") || strpbrk(value, ".e")) {
        return value;
    }
    char *pointed = string_printf("%s.0", value);
    free(value);
    return pointed;
}

static ablate_status stack_point(builder *self, candidate *next) {
    const space *within = &self->spaces[next->origin];
    AUTO(overrides) keys = {0};
    for (size_t a = 0; a < self->grid.axis_count; a++) {
        const axis *line = &self->grid.axes[a];
        for (size_t k = 0; k < line->key_count && !isnan(next->point[a]); k++) {
            const axis_key *key = &line->keys[k];
            if (space_takes(within, a, key->name)) {
                AUTO_FREE char *value = axis_text(line, k, next->point[a]);
                (void)json_object_set_new(next->spellings, key->name, json_string(value));
                value = keep_point(value, key, axis_item_at(line, next->point[a]));
                TRY(overrides_assign(&keys, key->name, value, line->line->at, self->error));
            }
        }
    }
    draft_stack(&next->draft, &keys, self->file.plugins);
    return ABLATE_OK;
}

static void note_change(builder *self, candidate *next, const char *key) {
    (void)json_object_set(next->setting.changes, key, json_object_get(next->found.values, key));
    if (strings_contain(&next->found.unused, key)) {
        warn(&self->result->warnings, NOWHERE, "%s is varied, but 'run' has no {%s} to pass it on",
             key, strchr(key, '.') + 1);
    }
}

/* A name has a value's usual spelling, except where the user's matters: a command gets the text as
 * it is, and a resolved path would tie the name to one machine. */
static char *spelling_of(const char *key, const char *written, const json_t *value) {
    if (string_after(key, "command.")) {
        return command_value_text(&(assignment){.value = (char *)written});
    }
    const bool path = json_is_string(value) && json_string_value(value)[0] == '/';
    return path ? syntax_unquote(written) : option_value_text(value);
}

/* An axis's typed values are known only once a setting has been resolved, so the plan gains each as
 * its first setting comes. */
static ablate_status describe_value(builder *self, size_t index, double position, json_t *value,
                                    const char *label) {
    const axis *line = &self->grid.axes[index];
    plan_axis *described = &self->result->axes[index];
    const size_t item = axis_item_at(line, position);
    described->ordered &= json_is_number(line->key_count > 1 ? json_array_get(value, 0) : value);
    if (!line->crossed) {
        described->listed = described->listed ? described->listed : json_array();
        while (json_array_size(described->listed) < line->keys[0].count) {
            (void)json_array_append_new(described->listed, json_null());
        }
        (void)json_array_set(described->listed, item,
                             line->keys[0].items[item].text ? value : json_null());
    }
    if (!line->crossed || item != json_array_size(described->values)) {
        return ABLATE_OK;
    }
    (void)json_array_append(described->values, value);
    (void)json_array_append_new(described->labels, json_string(label));
    AUTO_FREE char *usual =
        json_is_array(value) ? json_dumps(value, JSON_COMPACT) : option_value_text(value);
    AUTO_FREE char *entry = string_printf("%zu %s", index, usual);
    const bool seen = !members_insert(self->values, entry);
    return seen ? refuse(self->error, line->line->at, "%s: duplicate value %.80s",
                         line->keys[0].name, label)
                : ABLATE_OK;
}

static ablate_status place_on_axis(builder *self, candidate *next, size_t index) {
    const axis *line = &self->grid.axes[index];
    json_auto_t *together = json_array();
    AUTO(text) label = {0};
    for (size_t k = 0; k < line->key_count; k++) {
        const char *key = line->keys[k].name;
        json_t *value = json_null();
        if (space_takes(&self->spaces[next->origin], index, key)) {
            json_t *written = json_object_get(next->spellings, key);
            value = json_object_get(next->found.values, key);
            AUTO_FREE char *spelling = spelling_of(key, json_string_value(written), value);
            text_printf(&label, "%s%s", label.length ? " & " : "", spelling);
            (void)json_string_set(written, spelling);
            note_change(self, next, key);
        }
        (void)json_array_append(together, value ? value : json_null());
    }
    json_t *value = line->key_count > 1 ? together : json_array_get(together, 0);
    (void)json_array_set(next->setting.point, index, value);
    return describe_value(self, index, next->point[index], value, text_string(&label));
}

/* The name that a setting of that space has where it agrees with `next`; NULL if `next` does not
 * tell. The caller frees it. */
static char *name_in(const builder *self, size_t space_index, const candidate *next) {
    const space *within = &self->spaces[space_index];
    text name = {0};
    text_add(&name, self->result->reference ? arm_of(self, space_index)->name : "");
    if (within->workload) {
        text_printf(&name, "%sworkload=%s", name.length ? " " : "", within->workload->name);
    }
    for (size_t i = 0; i < within->axis_count; i++) {
        const size_t a = within->axes[i];
        const axis *line = &self->grid.axes[a];
        for (size_t k = 0; k < line->key_count; k++) {
            const char *key = line->keys[k].name;
            const char *value = member_text(next->spellings, key);
            if (!space_takes(within, a, key) ||
                (next->setting.untuned && !self->result->axes[a].separate)) {
                continue;
            }
            /* Adaptive searches share their first points, but only those. */
            if (!value || (space_index != next->origin && !line->crossed && self->result->round)) {
                text_free(&name);
                return NULL;
            }
            text_printf(&name, "%s%s=%s", name.length ? " " : "", key, value);
        }
    }
    return text_take(&name);
}

static void compare_setting(builder *self, candidate *next) {
    const arm *source = arm_of(self, next->origin);
    if (source->versus == NO_ARM) {
        return;
    }
    plan_setting *setting = &next->setting;
    const size_t rival = next->origin - (next->origin % self->arm_count) + source->versus;
    AUTO_FREE char *name = name_in(self, rival, next);
    const json_t *index = json_object_get(self->names, name);
    if (!index) {
        if (!self->result->retune) {
            warn(&self->result->warnings, NOWHERE,
                 "'%s' has points that '%s' lacks, so the two are not compared there; 'retune = "
                 "true' under [select] compares each arm's best",
                 source->name, arm_of(self, rival)->name);
        }
        return;
    }
    setting->versus = (size_t)json_integer_value(index);
    const plan_setting *other = &self->result->settings[setting->versus];
    if (arm_extends(source)) {
        setting_note_differences(setting, other);
    }
    const bool first = self->origins[self->origin_count - 1] != next->origin;
    if (first && json_equal(setting->definition, other->definition) &&
        seeds_equal(&setting->seeds, &other->seeds) &&
        !(source->section && source->section->sweep.count)) {
        warn(&self->result->warnings, NOWHERE, "setting '%s' is the same as '%s'", setting->name,
             other->name);
    }
}

static size_t find_training(builder *self, const plan_setting *setting, size_t index) {
    if (setting->command) {
        return index;
    }
    const hash digest = setting_training_key(setting, self->file.plugins);
    if (!json_object_get(self->trainings, digest.hex)) {
        members_set_index(self->trainings, digest.hex, index);
    }
    return members_index(self->trainings, digest.hex);
}

/* The limits that only resolved settings can show: their own seeds, and long values many times. */
static ablate_status check_totals(builder *self, const plan_setting *setting,
                                  const overrides *draft, place at) {
    self->trials += setting->seeds.count;
    for (size_t i = 0; i < draft->count; i++) {
        self->bytes += strlen(draft->items[i].key) + strlen(draft->items[i].value);
    }
    for (size_t i = 0; setting->command && i < setting->command->words.count; i++) {
        self->bytes += strlen(setting->command->words.items[i]);
    }
    if (self->trials > PLAN_MOST_TRIALS) {
        return refuse(self->error, at, "the settings and seeds are over the limit of %d trials",
                      PLAN_MOST_TRIALS);
    }
    if (self->bytes > (size_t)MOST_MEBIBYTES << 20U) {
        return refuse(self->error, at, "the settings' keys and values are over the limit of %d MiB",
                      MOST_MEBIBYTES);
    }
    return ABLATE_OK;
}

static ablate_status resolve_candidate(builder *self, candidate *next) {
    const space *within = &self->spaces[next->origin];
    plan_setting *setting = &next->setting;
    TRY(stack_point(self, next));
    TRY(rules_apply(setting, self->result, &self->file, &next->draft, within->setting,
                    within->workload, self->error));
    TRY(setting_resolve(setting, &next->found, &next->draft, &self->file, self->error));
    for (size_t i = 0; i < self->varied[next->origin].count; i++) {
        note_change(self, next, self->varied[next->origin].items[i]);
    }
    setting->point = json_object_size(next->spellings) ? json_array() : NULL;
    for (size_t a = 0; a < self->grid.axis_count && setting->point; a++) {
        (void)json_array_append_new(setting->point, json_null());
        TRY(isnan(next->point[a]) ? ABLATE_OK : place_on_axis(self, next, a));
    }
    if (strings_contain(&next->found.unused, "command.seed") && setting->seeds.count > 1) {
        warn(&self->result->warnings, NOWHERE,
             "'run' has no {seed}, so the command is not told its seed");
    }
    AUTO(strings) idle = {0};
    idle_tricks_describe(&idle, setting->config, 0, 0);
    for (size_t i = 0; i < idle.count; i++) {
        warn(&self->result->warnings, NOWHERE, "%s", idle.items[i]);
    }
    setting->name = name_in(self, next->origin, next);
    command_take_name(setting);
    return ABLATE_OK;
}

static void keep_candidate(builder *self, candidate *next) {
    const arm *source = arm_of(self, next->origin);
    plan *result = self->result;
    plan_setting *setting = &next->setting;
    setting->arm = string_copy(source->name);
    setting->arm_label = source->section ? section_label(source->section) : NULL;
    setting->workload = next->origin / self->arm_count;
    strings_extend(&setting->toggled, &source->toggled);
    const size_t bytes = self->grid.axis_count * sizeof(double);
    setting->positions = bytes ? memcpy(memory_new(1, bytes), next->point, bytes) : NULL;
    setting->training = find_training(self, setting, result->setting_count);
    compare_setting(self, next);
    members_set_index(self->names, setting->name, result->setting_count);
    *ARRAY_PUSH(self->origins, self->origin_count) = next->origin;
    *ARRAY_PUSH(result->settings, result->setting_count) = *setting;
    *setting = (plan_setting){0};
}

/* An untuned setting that the plan has already is passed over. */
static ablate_status add_setting(builder *self, size_t origin, const double *point, bool untuned) {
    candidate next = {
        .setting = {.changes = json_object(), .versus = NO_SETTING, .untuned = untuned},
        .origin = origin,
        .point = point,
        .draft = overrides_copy(&self->spaces[origin].draft),
        .spellings = json_object()};
    const place at = arm_of(self, origin)->at;
    ablate_status status = resolve_candidate(self, &next);
    const json_t *twin = status ? NULL : json_object_get(self->names, next.setting.name);
    if (twin && !(untuned && self->origins[json_integer_value(twin)] == origin)) {
        status = refuse(self->error, at, "duplicate setting '%.400s': each needs a name of its own",
                        next.setting.name);
    }
    if (!status && !twin && !(status = check_totals(self, &next.setting, &next.draft, at))) {
        keep_candidate(self, &next);
    }
    plan_setting_free(&next.setting);
    overrides_free(&next.draft);
    resolution_free(&next.found);
    json_decref(next.spellings);
    return status;
}

/* One arm on one workload */

/* One for each group of the settings from `first` on: its positions on the separate axes only. */
static ablate_status add_untuned(builder *self, size_t origin, size_t first) {
    const plan *result = self->result;
    AUTO_FREE double *point = memory_new(self->grid.axis_count, sizeof *point);
    AUTO(strings) seen = {0};
    for (size_t i = first, end = result->setting_count; i < end; i++) {
        AUTO(text) items = {0};
        for (size_t a = 0; a < self->grid.axis_count; a++) {
            point[a] = result->axes[a].separate ? result->settings[i].positions[a] : NAN;
            text_printf(&items, "%zu ",
                        isnan(point[a]) ? 0 : axis_item_at(&self->grid.axes[a], point[a]));
        }
        if (!strings_contain(&seen, text_string(&items))) {
            strings_add(&seen, text_string(&items));
            TRY(add_setting(self, origin, point, true));
        }
    }
    return ABLATE_OK;
}

/* A value that the sweep replaces must still be valid, and may not be meant to be replaced. */
static ablate_status check_replaced(builder *self, size_t origin, const char *key) {
    const space *within = &self->spaces[origin];
    AUTO(schema) keys = schema_of(&within->draft, self->file.plugins);
    for (size_t i = 0; i < within->draft.count; i++) {
        const assignment *item = &within->draft.items[i];
        if (item->implied || !schema_replaces(&keys, key, item)) {
            continue;
        }
        const ablate_option *option = schema_find(&keys, item->key);
        json_auto_t *value = NULL;
        TRY(option ? resolve_value(&value, option, item, self->error) : ABLATE_OK);
        if (!self->result->retune && !item->at.line) {
            warn(&self->result->warnings, item->at,
                 "%s has no effect, as the sweep replaces it; set sweep.%s", item->key, key);
        } else if (!self->result->retune && within->setting &&
                   overrides_find(&within->setting->keys, item->key)) {
            warn(&self->result->warnings, item->at,
                 "%s has no effect, as the sweep replaces it; to hold it in this setting, write "
                 "'sweep.%s = %.80s'",
                 item->key, key, item->value);
        }
    }
    return ABLATE_OK;
}

/* `*samples` becomes the number of points for each cell that the space turns out to have. */
static ablate_status add_space(builder *self, size_t origin, size_t *samples) {
    const space *within = &self->spaces[origin];
    const sweep *grid = &self->grid;
    size_t start = 2;
    for (size_t i = 0; i < within->axis_count; i++) {
        const axis *line = &grid->axes[within->axes[i]];
        start += !line->crossed;
        for (size_t k = 0; k < line->key_count; k++) {
            const char *key = line->keys[k].name;
            if (space_takes(within, within->axes[i], key)) {
                TRY(check_replaced(self, origin, key));
            }
        }
    }
    AUTO_FREE double *points = space_sample(samples, within, grid, self->result->search);
    start = start < FEWEST_TO_START ? FEWEST_TO_START : start;
    const size_t count = self->result->round && start < *samples ? start : *samples;
    const size_t first = self->result->setting_count;
    self->result->points_left += (size_t)space_cells(within, grid) * (*samples - count);
    for (size_t i = 0; i < (size_t)space_cells(within, grid) * count; i++) {
        double *point = points + (i % count * grid->axis_count);
        space_cross(point, within, grid, i / count);
        TRY(add_setting(self, origin, point, false));
    }
    return self->result->retune ? add_untuned(self, origin, first) : ABLATE_OK;
}

/* The whole plan */

static ablate_status blame_space(const builder *self, size_t index) {
    const ablate_error cause = *self->error;
    const named_section *workload = self->spaces[index].workload;
    AUTO(text) where = {0};
    if (index % self->arm_count > 0) {
        text_printf(&where, " (in setting '%s')", arm_of(self, index)->name);
    }
    if (workload) {
        text_printf(&where, " (on workload '%s')", workload->name);
    }
    return ablate_fail(self->error, ABLATE_BAD_INPUT, "%s%s", cause.message, text_string(&where));
}

static ablate_status add_spaces(builder *self) {
    experiment_file *file = &self->file;
    self->arms = memory_new(file->base_count, sizeof *self->arms);
    for (size_t w = 0; w < file->base_count; w++) {
        file->base = &file->bases[w];
        TRY(arms_read(&self->arms[w], file, self->error));
        self->arm_count = self->arms[0].count;
        if (self->arm_count * file->base_count > PLAN_MOST_SETTINGS) {
            return refuse(self->error, file->at, "over the limit of %d settings",
                          PLAN_MOST_SETTINGS);
        }
        for (size_t i = 0; i < self->arm_count; i++) {
            size_t count = self->space_count;
            strings *varied = ARRAY_PUSH(self->varied, count);
            space *added = ARRAY_PUSH(self->spaces, self->space_count);
            added->setting = self->arms[w].items[i].section;
            added->workload = file->workload_count ? &file->workloads[w] : NULL;
            if (arm_draft(&added->draft, varied, &self->arms[w], i, file, self->error) ||
                check_totals(self, &(plan_setting){0}, &added->draft, self->arms[w].items[i].at)) {
                return blame_space(self, self->space_count - 1);
            }
        }
    }
    self->bytes = 0;
    file->base = &file->bases[0];
    return ABLATE_OK;
}

static ablate_status check_factors(const builder *self) {
    for (size_t f = 0; f < self->arms->factor_count; f++) {
        for (size_t a = 0; a < self->grid.axis_count; a++) {
            const char *key = self->arms->factors[f].key;
            if (strings_contain(&self->result->axes[a].keys, key)) {
                return refuse(self->error, self->grid.axes[a].line->at,
                              "'%s' is both ablated and swept; choose one", key);
            }
        }
    }
    return ABLATE_OK;
}

/* Checks that need no setting, so that an oversized plan is refused at once. */
static ablate_status check_shape(builder *self) {
    const plan *result = self->result;
    if (result->retune && (!self->grid.axis_count || self->arm_count == 1)) {
        return refuse(self->error, overrides_find(&self->file.design, "select.retune")->at,
                      "retune needs a [sweep] to tune over, and arms from [ablation] or "
                      "[setting.NAME]; for a sweep alone, use 'confirm'");
    }
    double settings = 0;
    for (const space *within = self->spaces; within < self->spaces + self->space_count; within++) {
        const double cells = space_cells(within, &self->grid);
        if (cells > PLAN_MOST_SETTINGS) {
            return refuse(self->error, self->grid.axes[within->axes[0]].line->at,
                          "the grid has %s points, over the limit of %d settings; try a random "
                          "search, with samples = N",
                          number_print(cells).string, PLAN_MOST_SETTINGS);
        }
        settings += (cells * fmax((double)self->grid.samples, 1)) + result->retune;
    }
    if (settings > PLAN_MOST_SETTINGS) {
        return refuse(self->error, self->file.at,
                      "%zu arms at %.0f points are over the limit of %d settings", self->arm_count,
                      settings / (double)self->arm_count, PLAN_MOST_SETTINGS);
    }
    const size_t seeds = result->target_se > 0 && result->max_seeds > result->seeds.count
                             ? result->max_seeds
                             : result->seeds.count;
    if (settings * (double)seeds > PLAN_MOST_TRIALS) {
        return refuse(self->error, self->file.at,
                      "%.0f settings on %zu seeds are over the limit of %d trials", settings, seeds,
                      PLAN_MOST_TRIALS);
    }
    return check_factors(self);
}

static void describe_design(const builder *self) {
    plan *result = self->result;
    for (size_t f = 0; f < self->arms->factor_count; f++) {
        const factor *each = &self->arms->factors[f];
        *ARRAY_PUSH(result->factors, result->factor_count) = (plan_factor){
            string_copy(each->name), string_copy(each->key), string_copy(each->label)};
    }
    const bool sweep_alone = self->grid.axis_count && self->arm_count == 1;
    result->design = self->arms->design ? string_copy(self->arms->design) : NULL;
    result->reference = sweep_alone ? NULL : string_copy(self->arms->items[0].name);
}

/* The points that an arm chooses its best from, with `samples` of them in each cell. */
static double budget_of(const builder *self, size_t index, size_t samples) {
    const space *within = &self->spaces[index];
    double budget = (double)samples;
    for (size_t i = 0; i < within->axis_count; i++) {
        const axis *line = &self->grid.axes[within->axes[i]];
        const bool tuned = line->crossed && !self->result->axes[within->axes[i]].separate;
        budget *= tuned ? (double)line->keys[0].count : 1;
    }
    return budget;
}

static ablate_status add_settings(builder *self) {
    size_t most = 0;
    double first_budget = 0;
    for (size_t i = 0; i < self->space_count; i++) {
        size_t samples = self->grid.samples ? self->grid.samples : 1;
        if (add_space(self, i, &samples)) {
            return blame_space(self, i);
        }
        most = samples > most ? samples : most;
        const double budget = budget_of(self, i, samples);
        first_budget = i % self->arm_count ? first_budget : budget;
        if (self->result->retune && budget != first_budget) {
            warn(&self->result->warnings, NOWHERE,
                 "the budgets are unequal: '%s' is tuned over %.0f point%s, and '%s' over %.0f",
                 arm_of(self, i)->name, budget, plural((size_t)budget), self->arms->items[0].name,
                 first_budget);
        }
    }
    if (most < self->grid.samples) {
        return refuse(self->error, overrides_find(&self->file.design, "sweep.samples")->at,
                      "samples = %zu, but the values give only %zu different points",
                      self->grid.samples, most);
    }
    return ABLATE_OK;
}

static ablate_status locate(plan *result, const char *path, ablate_error *error) {
    TRY(snapshot_open(&result->files, path, error));
    const char *root = snapshot_root(result->files);
    AUTO_FREE char *folder = path_folder(root);
    result->name = path_stem(root);
    result->path = path_absolute(root);
    result->folder = path_absolute(folder);
    return ABLATE_OK;
}

static ablate_status build(builder *self, const plan_request *request, const registry *plugins) {
    ablate_error *error = self->error;
    plan *result = self->result;
    TRY(locate(result, request->path, error));
    TRY(experiment_file_read(&self->file, result->files, request->set_flags,
                             request->override_count, plugins, error));
    TRY(rules_read(result, &self->file, request->seeds, error));
    TRY(add_spaces(self));
    TRY(sweep_read(&self->grid, result, self->spaces, self->space_count, &self->file, error));
    TRY(check_shape(self));
    describe_design(self);
    TRY(add_settings(self));
    TRY(rules_finish(result, &self->file, error));
    command_warn(result);
    plan_group(result);
    return ABLATE_OK;
}

void plan_builder_free(builder *self) {
    if (!self) {
        return;
    }
    for (size_t i = 0; i < self->space_count; i++) {
        space_free(&self->spaces[i]);
        strings_free(&self->varied[i]);
    }
    for (size_t w = 0; self->arms && w < self->file.base_count; w++) {
        arms_free(&self->arms[w]);
    }
    free(self->spaces);
    free(self->varied);
    free(self->arms);
    free(self->origins);
    json_decref(self->names);
    json_decref(self->trainings);
    json_decref(self->values);
    sweep_free(&self->grid);
    experiment_file_free(&self->file);
    free(self);
}

ablate_status plan_load(plan **loaded, const plan_request *request, const registry *plugins,
                        ablate_error *error) {
    plan *result = plan_new();
    result->builder = memory_new(1, sizeof *result->builder);
    *result->builder = (builder){.result = result,
                                 .names = json_object(),
                                 .trainings = json_object(),
                                 .values = json_object(),
                                 .error = error};
    const ablate_status status = build(result->builder, request, plugins);
    if (status != ABLATE_OK) {
        plan_free(result);
    }
    *loaded = status == ABLATE_OK ? result : NULL;
    return status;
}

bool plan_add_point(plan *self, size_t sibling, const double *positions, const registry *plugins) {
    ablate_error refusal;
    self->builder->error = &refusal;
    self->builder->file.plugins = plugins;
    const ablate_status status =
        add_setting(self->builder, self->builder->origins[sibling], positions, false);
    self->builder->error = NULL;
    return status == ABLATE_OK;
}
