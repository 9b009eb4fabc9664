/* Crosses the arms with the sweep's points. */
#include "plan/plan.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "plan/arms.h"
#include "plan/axes.h"
#include "plan/rules.h"
#include "plan/schema.h"
#include "plan/setting.h"

#include <string.h>

enum { MOST_WARNINGS = 10, MOST_MEBIBYTES = 64 };

typedef struct builder {
    plan *result;
    experiment_file file;
    arms arms;
    sweep grid;
    size_t per_arm; /* settings: the points, and perhaps an untuned one after them */
    size_t trials, bytes;
    json_t *trainings; /* {digest of a training key: its first setting} */
    ablate_error *error;
} builder;

static void warn(builder *self, char *message) {
    strings *warnings = &self->result->warnings;
    if (warnings->count < MOST_WARNINGS && !strings_contain(warnings, message)) {
        strings_add(warnings, message);
    }
    free(message);
}

static bool is_sweep_alone(const builder *self) {
    return self->grid.axis_count && self->arms.count == 1;
}

static void note_changes(builder *self, plan_setting *setting, const strings *keys,
                         const resolution *found) {
    for (size_t i = 0; i < keys->count; i++) {
        const char *key = keys->items[i];
        (void)json_object_set(setting->changes, key, json_object_get(found->values, key));
        if (strings_contain(&found->unused, key)) {
            warn(self, string_printf("%s is varied, but 'run' has no {%s} to pass it on", key,
                                     strchr(key, '.') + 1));
        }
    }
}

static void name_setting(builder *self, plan_setting *setting, size_t point,
                         const resolution *found) {
    text name = {0};
    text_add(&name, is_sweep_alone(self) ? "" : setting->arm);
    if (self->grid.axis_count && !setting->untuned) {
        setting->point = axes_place(self->result->axes, &name, &self->grid, point, found->values);
        for (size_t a = 0; a < self->grid.axis_count; a++) {
            note_changes(self, setting, &self->grid.axes[a].keys, found);
        }
    }
    setting->name = text_take(&name);
}

static size_t find_training(builder *self, const plan_setting *setting, size_t index) {
    if (setting->command) {
        return index;
    }
    char *key = setting_training_key(setting, self->file.plugins);
    const hash digest = hash_bytes(key, strlen(key));
    free(key);
    if (!json_object_get(self->trainings, digest.hex)) {
        (void)json_object_set_new(self->trainings, digest.hex, json_integer((json_int_t)index));
    }
    return (size_t)json_integer_value(json_object_get(self->trainings, digest.hex));
}

static void compare_setting(builder *self, plan_setting *setting, const arm *source, size_t point) {
    if (source->versus == NO_ARM) {
        return;
    }
    setting->versus = (source->versus * self->per_arm) + point;
    const plan_setting *other = &self->result->settings[setting->versus];
    if (arm_extends(source)) {
        setting_note_differences(setting, other);
    }
    if (point == 0 && json_equal(setting->definition, other->definition) &&
        seeds_equal(&setting->seeds, &other->seeds)) {
        warn(self, string_printf("setting '%s' is the same as '%s'", setting->name, other->name));
    }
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

static ablate_status add_setting(builder *self, const arm *source, size_t point,
                                 const overrides *draft, const strings *varied) {
    plan *result = self->result;
    const size_t index = result->setting_count++;
    plan_setting *setting = &result->settings[index];
    setting->arm = string_copy(source->name);
    setting->versus = NO_SETTING;
    for (size_t i = 0; i < source->toggled.count; i++) {
        strings_add(&setting->toggled, source->toggled.items[i]);
    }
    setting->changes = json_object();
    setting->untuned = point == self->grid.point_count;
    resolution found = {0};
    ablate_status status =
        rules_apply(setting, result, &self->file, draft, source->keys, self->error);
    if (status == ABLATE_OK) {
        status = setting_resolve(setting, &found, draft, &self->file, self->error);
    }
    if (status == ABLATE_OK) {
        note_changes(self, setting, varied, &found);
        name_setting(self, setting, point, &found);
        compare_setting(self, setting, source, point);
        setting->training = find_training(self, setting, index);
        if (strings_contain(&found.unused, "command.seed") && setting->seeds.count > 1) {
            warn(self, string_copy("'run' has no {seed}, so the command is not told its seed"));
        }
        status = check_totals(self, setting, draft, source->at);
    }
    resolution_free(&found);
    return status;
}

static ablate_status add_point(builder *self, const arm *source, size_t point,
                               const overrides *arm_keys, const strings *varied) {
    overrides draft = overrides_copy(arm_keys);
    overrides keys = {0};
    ablate_status status = point < self->grid.point_count
                               ? sweep_point(&keys, &self->grid, point, self->error)
                               : ABLATE_OK;
    draft_stack(&draft, &keys, self->file.plugins);
    if (status == ABLATE_OK) {
        status = add_setting(self, source, point, &draft, varied);
    }
    overrides_free(&keys);
    overrides_free(&draft);
    return status;
}

static ablate_status add_arm(builder *self, size_t index) {
    const arm *source = &self->arms.items[index];
    overrides draft = {0};
    strings varied = {0};
    ablate_status status = arm_draft(&draft, &varied, &self->arms, index, &self->file, self->error);
    for (size_t point = 0; point < self->per_arm && status == ABLATE_OK; point++) {
        status = add_point(self, source, point, &draft, &varied);
    }
    if (status != ABLATE_OK && index > 0) {
        const ablate_error cause = *self->error;
        (void)ablate_fail(self->error, status, "%s (in setting '%s')", cause.message, source->name);
    }
    strings_free(&varied);
    overrides_free(&draft);
    return status;
}

/* Checks that need no setting, so that an oversized plan is refused at once. */
static ablate_status check_shape(builder *self) {
    const bool retune = self->result->retune;
    if (retune && (!self->grid.axis_count || self->arms.count == 1)) {
        return refuse(self->error, overrides_find(&self->file.design, "select.retune")->at,
                      "retune needs a [sweep] to tune over, and arms from [ablation] or "
                      "[setting.NAME]; for a sweep alone, use 'confirm'");
    }
    for (size_t f = 0; f < self->arms.factor_count; f++) {
        for (size_t a = 0; a < self->grid.axis_count; a++) {
            const char *key = self->arms.factors[f].key;
            if (strings_contain(&self->grid.axes[a].keys, key)) {
                return refuse(self->error, self->grid.axes[a].at,
                              "'%s' is both ablated and swept; choose one", key);
            }
        }
    }
    self->per_arm = self->grid.point_count + retune;
    const size_t settings = self->arms.count * self->per_arm;
    if (settings > PLAN_MOST_SETTINGS) {
        return refuse(self->error, self->file.at,
                      "%zu arms at %zu points are over the limit of %d settings", self->arms.count,
                      self->per_arm, PLAN_MOST_SETTINGS);
    }
    const plan *result = self->result;
    const size_t seeds = result->target_se > 0 && result->max_seeds > result->seeds.count
                             ? result->max_seeds
                             : result->seeds.count;
    if (settings * seeds > PLAN_MOST_TRIALS) {
        return refuse(self->error, self->file.at,
                      "%zu settings on %zu seeds are over the limit of %d trials", settings, seeds,
                      PLAN_MOST_TRIALS);
    }
    return ABLATE_OK;
}

static ablate_status check_names(const builder *self) {
    json_t *seen = json_object();
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->result->setting_count && status == ABLATE_OK; i++) {
        const char *name = self->result->settings[i].name;
        if (json_object_get(seen, name)) {
            status = refuse(self->error, self->arms.items[i / self->per_arm].at,
                            "duplicate setting '%.400s': each needs a name of its own", name);
        }
        (void)json_object_set_new(seen, name, json_true());
    }
    json_decref(seen);
    return status;
}

static void describe_design(const builder *self) {
    plan *result = self->result;
    for (size_t f = 0; f < self->arms.factor_count; f++) {
        const factor *each = &self->arms.factors[f];
        *ARRAY_PUSH(result->factors, result->factor_count) = (plan_factor){
            string_copy(each->name), string_copy(each->key), string_copy(each->label)};
    }
    result->design = self->arms.design ? string_copy(self->arms.design) : NULL;
    result->reference = is_sweep_alone(self) ? NULL : string_copy(self->arms.items[0].name);
}

static ablate_status add_settings(builder *self) {
    axes_begin(self->result, &self->grid);
    self->trainings = json_object();
    self->result->settings = memory_new(self->arms.count * self->per_arm, sizeof(plan_setting));
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->arms.count && status == ABLATE_OK; i++) {
        status = add_arm(self, i);
    }
    status =
        status == ABLATE_OK ? axes_check(self->result->axes, &self->grid, self->error) : status;
    return status == ABLATE_OK ? check_names(self) : status;
}

static ablate_status locate(plan *result, const char *path, ablate_error *error) {
    const ablate_status status = snapshot_open(&result->files, path, error);
    if (status == ABLATE_OK) {
        const char *root = snapshot_root(result->files);
        char *folder = path_folder(root);
        result->name = path_stem(root);
        result->path = path_absolute(root);
        result->folder = path_absolute(folder);
        free(folder);
    }
    return status;
}

static ablate_status build(builder *self, const plan_request *request, const registry *plugins) {
    ablate_error *error = self->error;
    if (locate(self->result, request->path, error) != ABLATE_OK ||
        experiment_file_read(&self->file, self->result->files, request->set_flags,
                             request->override_count, plugins, error) != ABLATE_OK ||
        rules_read(self->result, &self->file, request->seeds, error) != ABLATE_OK ||
        arms_read(&self->arms, &self->file, error) != ABLATE_OK ||
        sweep_read(&self->grid, &self->file, error) != ABLATE_OK ||
        check_shape(self) != ABLATE_OK || add_settings(self) != ABLATE_OK) {
        return ABLATE_BAD_INPUT;
    }
    sweep_add_warnings(&self->result->warnings, &self->grid);
    describe_design(self);
    plan_group(self->result);
    return rules_finish(self->result, plugins, &self->file, error);
}

ablate_status plan_load(plan **loaded, const plan_request *request, const registry *plugins,
                        ablate_error *error) {
    plan *result = plan_new();
    builder self = {.result = result, .error = error};
    const ablate_status status = build(&self, request, plugins);
    json_decref(self.trainings);
    sweep_free(&self.grid);
    arms_free(&self.arms);
    experiment_file_free(&self.file);
    if (status != ABLATE_OK) {
        plan_free(result);
    }
    *loaded = status == ABLATE_OK ? result : NULL;
    return status;
}
