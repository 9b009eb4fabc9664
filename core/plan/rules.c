#include "plan/rules.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/suggest.h"
#include "plan/resolve.h"
#include "plan/syntax.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Far from the ordinary seeds, so that adding some of those leaves the fresh ones as they are. */
enum { FIRST_FRESH_SEED = 1000000 };
enum { DEFAULT_MOST_SEEDS = 200, DEFAULT_TIMEOUT_S = 24 * 3600 };

#define ROW(key, kind) .name = (key), .type = ABLATE_OPTION_##kind

static const char *const goals[] = {"min", "max", NULL};

static const ablate_option experiment_keys[] = {
    {ROW("extends", TEXT)},
    {ROW("seeds", TEXT)},
    {ROW("metric", TEXT)},
    {ROW("goal", CHOICE), .choices = goals},
    {ROW("target", REAL)},
    {ROW("target_se", REAL), .max = INFINITY},
    {ROW("max_seeds", INT), .min = 2, .max = PLAN_MOST_SEEDS},
    {ROW("timeout", TEXT)},
    {0},
};

static const ablate_option select_keys[] = {
    {ROW("by", TEXT)},
    {ROW("confirm", TEXT)},
    {ROW("retune", BOOL), .preset = "false"},
    {ROW("cheapest", TEXT)},
    {ROW("require", TEXT)},
    {ROW("margin", REAL), .preset = "0", .max = INFINITY},
    {0},
};

/* What the built-in trainer reports; plugins may add to it. */
static const char *const usual_metrics[] = {
    "accuracy", "error",      "loss",  "val_accuracy",  "val_error",       "val_loss",
    "train_s",  "train_loss", "steps", "targets_per_s", "peak_memory_mib", "load_time_percent",
};

static const assignment *find_rule(const experiment_file *file, const char *key) {
    return overrides_find(string_after(key, "experiment.") ? &file->base : &file->design, key);
}

static place place_of(const experiment_file *file, const char *key) {
    const assignment *item = find_rule(file, key);
    return item ? item->at : file->at;
}

static bool uses_command(const experiment_file *file) {
    return overrides_find(&file->base, "command.run") != NULL;
}

/* A command's metrics keep their letter case. Gives null for NULL. */
static json_t *metric_name(const experiment_file *file, const char *written) {
    if (!written) {
        return json_null();
    }
    char *name = string_trim(string_copy(written));
    json_t *value = json_string(uses_command(file) ? name : string_lower(name));
    free(name);
    return value;
}

/* "error <= 2.44" */
static ablate_status read_requirement(json_t *rule, const char *written,
                                      const experiment_file *file, ablate_error *error) {
    static const char *const relations[][2] = {
        {"<=", "<="}, {">=", ">="}, {"≤", "<="}, {"≥", ">="}};
    for (size_t i = 0; i < COUNT_OF(relations); i++) {
        const char *sign = strstr(written, relations[i][0]);
        const char *after = sign ? sign + strlen(relations[i][0]) : "";
        double bound = 0;
        const char *rest = number_parse_start(after + strspn(after, " \t"), &bound);
        if (rest && !*rest && sign > written) {
            char *name = string_slice(written, (size_t)(sign - written));
            (void)json_object_set_new(rule, "metric", metric_name(file, name));
            (void)json_object_set_new(rule, "relation", json_string(relations[i][1]));
            (void)json_object_set_new(rule, "bound", json_real(bound));
            free(name);
            return ABLATE_OK;
        }
    }
    return refuse(error, place_of(file, "select.require"),
                  "select.require: expected a bound such as 'error <= 2.44' or 'accuracy >= 94', "
                  "not '%.80s'",
                  written);
}

static ablate_status read_selection_rule(json_t *select, const json_t *values,
                                         const experiment_file *file, ablate_error *error) {
    const char *cheapest = member_text(values, "select.cheapest");
    const char *require = member_text(values, "select.require");
    if (!cheapest && !require && !find_rule(file, "select.margin")) {
        return ABLATE_OK;
    }
    if (!cheapest || !require) {
        const char *given = require ? "select.require" : "select.margin";
        return refuse(error, place_of(file, cheapest ? "select.cheapest" : given),
                      "a selection rule needs both 'cheapest' (train.steps) and 'require' "
                      "(error <= 2.44)");
    }
    if (json_is_true(json_object_get(select, "retune"))) {
        return refuse(error, place_of(file, "select.cheapest"),
                      "'retune' picks the best point of each arm, so it excludes 'cheapest'");
    }
    json_t *rule = json_pack("{s:o, s:O}", "cheapest", metric_name(file, cheapest), "margin",
                             json_object_get(values, "select.margin"));
    (void)json_object_set_new(select, "rule", rule);
    return read_requirement(rule, require, file, error);
}

/* Retuning must not look at the test data, so its default is the headline's val_ form. */
static ablate_status choose_by_validation(json_t *select, const char *headline,
                                          const experiment_file *file, ablate_error *error) {
    if (uses_command(file) || !headline) {
        return refuse(error, place_of(file, "select.retune"),
                      "retune needs 'by', the metric that the command measures on validation data");
    }
    char *name = string_printf("%s%s", string_after(headline, "val_") ? "" : "val_", headline);
    (void)json_object_set_new(select, "by", json_string(name));
    free(name);
    return ABLATE_OK;
}

static ablate_status read_judging(plan *self, const json_t *values, const experiment_file *file,
                                  ablate_error *error) {
    const char *metric = member_text(values, "experiment.metric");
    json_t *select =
        json_pack("{s:o, s:O, s:n}", "by", metric_name(file, member_text(values, "select.by")),
                  "retune", json_object_get(values, "select.retune"), "rule");
    self->rules = json_pack("{s:o, s:O?, s:O?, s:o}", "metric",
                            metric_name(file, metric || uses_command(file) ? metric : "accuracy"),
                            "goal", json_object_get(values, "experiment.goal"), "target",
                            json_object_get(values, "experiment.target"), "select", select);
    if (metric && strchr(metric, ',')) {
        return refuse(error, place_of(file, "experiment.metric"),
                      "experiment.metric takes one name, the headline; `ablate table --metric` "
                      "shows several");
    }
    const ablate_status status = read_selection_rule(select, values, file, error);
    if (status == ABLATE_OK && rules_retune(self) && !member_text(select, "by")) {
        return choose_by_validation(select, member_text(self->rules, "metric"), file, error);
    }
    return status;
}

ablate_status rules_read(plan *self, const experiment_file *file, const char *seeds_flag,
                         ablate_error *error) {
    json_t *values = json_object();
    ablate_status status =
        resolve_table(values, &file->base, experiment_keys, "experiment.", file->at, error);
    if (status == ABLATE_OK) {
        status = resolve_table(values, &file->design, select_keys, "select.", file->at, error);
    }
    if (status == ABLATE_OK) {
        status = read_judging(self, values, file, error);
    }
    self->target_se = json_number_value(json_object_get(values, "experiment.target_se"));
    const json_t *most = json_object_get(values, "experiment.max_seeds");
    self->max_seeds = most ? (size_t)json_integer_value(most) : DEFAULT_MOST_SEEDS;
    json_decref(values);
    if (status != ABLATE_OK) {
        return status;
    }
    if (find_rule(file, "experiment.max_seeds") && !find_rule(file, "experiment.target_se")) {
        return refuse(error, place_of(file, "experiment.max_seeds"),
                      "max_seeds needs a target_se, which says when to add seeds");
    }
    const assignment *seeds = find_rule(file, "experiment.seeds");
    return seeds && !seeds_flag
               ? seeds_parse(&self->seeds, NULL, seeds, error)
               : seeds_parse_flag(&self->seeds, seeds_flag ? seeds_flag : "5", error);
}

bool rules_retune(const plan *self) {
    return json_is_true(json_object_get(json_object_get(self->rules, "select"), "retune"));
}

/* Each setting */

static ablate_status parse_timeout(double *seconds, const assignment *item, ablate_error *error) {
    char *written = syntax_unquote(item->value);
    *seconds = 0;
    const bool valid =
        string_equal_fold(written, "never") || number_parse_seconds(written, seconds);
    free(written);
    if (!valid || *seconds < 0 || *seconds > 1e9) {
        return refuse(error, item->at,
                      "%s: expected a time such as 90 s, 10 min or 2 h, not '%.80s'", item->key,
                      item->value);
    }
    return ABLATE_OK;
}

static ablate_status check_own_keys(const overrides *own, ablate_error *error) {
    for (size_t i = 0; i < own->count; i++) {
        const char *name = string_after(own->items[i].key, "experiment.");
        if (name && !string_equal(name, "extends") && !string_equal(name, "seeds") &&
            !string_equal(name, "timeout")) {
            return refuse(error, own->items[i].at,
                          "'%s': of [experiment], a setting can have only its own extends, seeds "
                          "and timeout",
                          own->items[i].key);
        }
    }
    return ABLATE_OK;
}

ablate_status rules_apply(plan_setting *setting, const plan *self, const experiment_file *file,
                          const overrides *draft, const overrides *own, ablate_error *error) {
    const overrides none = {0};
    own = own ? own : &none;
    ablate_status status = check_own_keys(own, error);
    setting->timeout_s = DEFAULT_TIMEOUT_S;
    /* The last of these wins, and all must be valid. */
    const assignment *limits[] = {
        overrides_find(&file->base, "experiment.timeout"), overrides_find(draft, "command.timeout"),
        overrides_find(&file->set_flags, "experiment.timeout"),
        overrides_find(own, "command.timeout"), overrides_find(own, "experiment.timeout")};
    for (size_t i = 0; i < COUNT_OF(limits) && status == ABLATE_OK; i++) {
        status = limits[i] ? parse_timeout(&setting->timeout_s, limits[i], error) : ABLATE_OK;
    }
    const assignment *seeds = overrides_find(own, "experiment.seeds");
    if (status != ABLATE_OK || setting->untuned) {
        return status;
    }
    if (!seeds) {
        seeds_append(&setting->seeds, &self->seeds);
        return ABLATE_OK;
    }
    if (self->target_se > 0) {
        return refuse(error, seeds->at, "with target_se, a setting cannot have seeds of its own");
    }
    return seeds_parse(&setting->seeds, NULL, seeds, error);
}

/* The whole plan */

static ablate_status check_metric_name(plan *self, const char *name, place at,
                                       ablate_error *error) {
    strings usual = {0};
    for (size_t i = 0; i < COUNT_OF(usual_metrics); i++) {
        strings_add(&usual, usual_metrics[i]);
    }
    const char *nearest = suggest_nearest(name, &usual);
    ablate_status status = ABLATE_OK;
    if (!strings_contain(&usual, name)) {
        status = refuse_unknown(error, at, "metric", name, &usual);
    }
    /* A plugin may report it, unless it is plainly a slip. */
    if (status != ABLATE_OK && (!nearest || labs((long)strlen(nearest) - (long)strlen(name)) > 1)) {
        strings_add(&self->warnings, error->message);
        status = ABLATE_OK;
    }
    strings_free(&usual);
    return status;
}

/* For tokens, val_loss falls back on the test split: that is a score, but nothing to select by. */
static ablate_status check_metric(plan *self, const registry *plugins, const char *name,
                                  bool selects, place at, ablate_error *error) {
    if (!name) {
        return ABLATE_OK;
    }
    const char *held_out = string_after(name, "val_");
    const char *score = held_out ? held_out : name;
    for (size_t i = 0; i < self->setting_count; i++) {
        const plan_setting *setting = &self->settings[i];
        if (setting->command) {
            return ABLATE_OK;
        }
        const bool on_tokens = plan_is_on_tokens(setting, plugins);
        if (on_tokens && (string_equal(score, "accuracy") || string_equal(score, "error"))) {
            return refuse(error, at, "a model of tokens has no %.80s; use loss or val_loss", name);
        }
        if (held_out && (selects || !on_tokens) &&
            !json_integer_value(json_object_get(setting->config, "dataset.validation"))) {
            return refuse(error, at,
                          "%.80s needs validation data: hold some out with 'validation = 5000' "
                          "under [dataset]",
                          name);
        }
    }
    return check_metric_name(self, name, at, error);
}

static ablate_status check_cost(plan *self, const registry *plugins, json_t *rule, place at,
                                ablate_error *error) {
    const char *cost = member_text(rule, "cheapest");
    if (!strchr(cost, '.')) {
        return check_metric(self, plugins, cost, false, at, error);
    }
    char *key = key_in_full(cost);
    (void)json_object_set_new(rule, "cheapest", json_string(key));
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < self->setting_count && status == ABLATE_OK; i++) {
        if (!json_is_number(json_object_get(self->settings[i].config, key))) {
            status =
                refuse(error, at, "select.cheapest: setting '%.190s' has no number at '%.190s'",
                       self->settings[i].name, key);
        }
    }
    free(key);
    return status;
}

static void default_to_loss_on_tokens(const plan *self, const registry *plugins,
                                      const experiment_file *file) {
    if (find_rule(file, "experiment.metric") || self->setting_count == 0 ||
        !plan_is_on_tokens(&self->settings[0], plugins)) {
        return;
    }
    (void)json_object_set_new(self->rules, "metric", json_string("val_loss"));
    if (rules_retune(self) && !find_rule(file, "select.by")) {
        (void)json_object_set_new(json_object_get(self->rules, "select"), "by",
                                  json_string("val_loss"));
    }
}

static ablate_status check_metrics(plan *self, const registry *plugins, const experiment_file *file,
                                   ablate_error *error) {
    const json_t *select = json_object_get(self->rules, "select");
    json_t *rule = json_object_get(select, "rule");
    const char *by_key = find_rule(file, "select.by") ? "select.by" : "select.retune";
    ablate_status status = check_metric(self, plugins, member_text(self->rules, "metric"), false,
                                        place_of(file, "experiment.metric"), error);
    if (status == ABLATE_OK) {
        status = check_metric(self, plugins, member_text(select, "by"), true,
                              place_of(file, by_key), error);
    }
    if (status == ABLATE_OK && json_is_object(rule)) {
        status = check_metric(self, plugins, member_text(rule, "metric"), false,
                              place_of(file, "select.require"), error);
    }
    if (status == ABLATE_OK && json_is_object(rule)) {
        status = check_cost(self, plugins, rule, place_of(file, "select.cheapest"), error);
    }
    return status;
}

static ablate_status pick_fresh_seeds(plan *self, const seed_list *used, const assignment *confirm,
                                      ablate_error *error) {
    bool is_count = true;
    const ablate_status status =
        confirm ? seeds_parse(&self->fresh_seeds, &is_count, confirm, error) : ABLATE_OK;
    if (status != ABLATE_OK || is_count) {
        const size_t count = confirm ? self->fresh_seeds.count : self->seeds.count;
        seeds_free(&self->fresh_seeds);
        self->fresh_seeds = seeds_unused(used, FIRST_FRESH_SEED, count);
        return status;
    }
    for (size_t i = 0; i < self->fresh_seeds.count; i++) {
        if (seeds_contain(used, self->fresh_seeds.items[i])) {
            return refuse(error, confirm->at,
                          "select.confirm: seed %" PRIu64
                          " is not fresh: it helps to pick the winner",
                          self->fresh_seeds.items[i]);
        }
    }
    return ABLATE_OK;
}

static ablate_status pick_later_seeds(plan *self, const experiment_file *file,
                                      ablate_error *error) {
    const assignment *confirm = find_rule(file, "select.confirm");
    const bool confirming = confirm || rules_retune(self);
    if (!confirming && self->target_se == 0) {
        return ABLATE_OK;
    }
    seed_list used = {0};
    for (size_t i = 0; i < self->setting_count; i++) {
        seeds_append(&used, &self->settings[i].seeds);
    }
    seeds_sort(&used);
    const uint64_t next = used.count ? used.items[used.count - 1] + 1 : 0;
    const ablate_status status =
        confirming ? pick_fresh_seeds(self, &used, confirm, error) : ABLATE_OK;
    if (self->target_se > 0 && self->max_seeds > self->seeds.count) {
        seeds_append(&used, &self->fresh_seeds);
        seeds_sort(&used);
        self->extra_seeds = seeds_unused(&used, next, self->max_seeds - self->seeds.count);
    }
    seeds_free(&used);
    return status;
}

ablate_status rules_finish(plan *self, const registry *plugins, const experiment_file *file,
                           ablate_error *error) {
    default_to_loss_on_tokens(self, plugins, file);
    const ablate_status status = check_metrics(self, plugins, file, error);
    const char *by = member_text(json_object_get(self->rules, "select"), "by");
    if (rules_retune(self) && !uses_command(file) && !string_after(by, "val_")) {
        strings_adopt(&self->warnings,
                      string_printf("retuning by %s looks at no validation data, so the tuned "
                                    "results may flatter",
                                    by));
    }
    if (self->target_se > 0 && self->max_seeds <= self->seeds.count) {
        strings_adopt(&self->warnings,
                      string_printf("target_se can add no seeds: there are already %zu, and "
                                    "max_seeds is %zu",
                                    self->seeds.count, self->max_seeds));
    }
    return status == ABLATE_OK ? pick_later_seeds(self, file, error) : status;
}
