#include "plan/recipe.h"

#include "base/members.h"
#include "base/memory.h"
#include "loader/compatibility.h"
#include "loader/option.h"
#include "plan/architecture.h"
#include "plan/schema.h"

#include <inttypes.h>
#include <string.h>

typedef struct reader {
    const registry *plugins;
    const json_t *config;
    host_values values;
    json_t *texts; /* keeps the presets in `values` alive */
    ablate_error *error;
} reader;

static bool read_keys(reader *from, const ablate_option *table, const char *prefix) {
    return options_fill(&from->values, from->texts, table, from->config, prefix, from->error) ==
           ABLATE_OK;
}

/* Takes `prefix`, and reads the host's keys under it. `name` points into the reader's values. */
static bool read_part(recipe_part *part, reader *from, ablate_kind kind, char *prefix,
                      const char *const *name) {
    part->prefix = prefix;
    return read_keys(from, host_keys_of(kind), prefix) &&
           registry_require(&part->plugin, from->plugins, kind, *name, from->error) == ABLATE_OK;
}

static bool read_group(recipe_group *group, reader *from) {
    const host_values *values = &from->values;
    if (!read_part(&group->optimizer, from, ABLATE_KIND_OPTIMIZER,
                   string_printf("optimizer.%s.", group->name), &values->name) ||
        !read_part(&group->schedule, from, ABLATE_KIND_SCHEDULE,
                   string_printf("optimizer.%s.schedule.", group->name), &values->schedule)) {
        return false;
    }
    group->lr = values->lr;
    group->start = values->start;
    group->floor = values->floor;
    group->warmup = values->warmup;
    group->until = values->until;
    group->freeze_after = values->freeze_after;
    return true;
}

static bool read_length(recipe *self, reader *from) {
    const host_values *values = &from->values;
    if (!read_keys(from, train_keys, "train.")) {
        return false;
    }
    if ((values->steps > 0) == (values->epochs > 0)) {
        (void)ablate_fail(from->error, ABLATE_BAD_INPUT, "give either train.epochs or train.steps");
        return false;
    }
    self->batch_size = values->batch_size;
    self->workers = values->workers;
    self->fills_last_batch = values->last_batch == LAST_BATCH_FILL;
    self->whole_epochs = values->whole_epochs;
    self->length = values->steps ? (ablate_duration){ABLATE_STEPS, (double)values->steps}
                                 : (ablate_duration){ABLATE_EPOCHS, values->epochs};
    return true;
}

static int compare_tricks(const void *left, const void *right) {
    const plugin *a = ((const recipe_part *)left)->plugin;
    const plugin *b = ((const recipe_part *)right)->plugin;
    if (a->hooks.trick.priority != b->hooks.trick.priority) {
        return a->hooks.trick.priority < b->hooks.trick.priority ? -1 : 1;
    }
    return strcmp(a->entry.name, b->entry.name);
}

static bool read_tricks(recipe *self, reader *from) {
    bool found = true;
    FOR_EACH_MEMBER (key, value, from->config) {
        const char *rest = string_after(key, "trick.");
        if (found && rest && string_ends_with(rest, ".enabled") && json_is_true(value)) {
            AUTO_FREE char *name = string_slice(rest, strcspn(rest, "."));
            found = read_part(ARRAY_PUSH(self->tricks, self->trick_count), from, ABLATE_KIND_TRICK,
                              string_printf("trick.%s.", name), (const char *const *)&name);
        }
    }
    if (found && self->tricks) {
        qsort(self->tricks, self->trick_count, sizeof *self->tricks, compare_tricks);
    }
    return found;
}

static bool read_recipe(recipe *self, reader *from) {
    const host_values *values = &from->values;
    if (!read_part(&self->dataset, from, ABLATE_KIND_DATASET, string_copy("dataset."),
                   &values->name) ||
        !read_part(&self->model, from, ABLATE_KIND_MODEL, string_copy("model."), &values->name)) {
        return false;
    }
    self->train_limit = values->train_limit;
    self->test_limit = values->test_limit;
    self->validation = values->validation;
    for (const char *const *name = self->model.plugin->hooks.model.groups; *name; name++) {
        recipe_group *group = ARRAY_PUSH(self->groups, self->group_count);
        group->name = *name;
        if (!read_group(group, from)) {
            return false;
        }
    }
    return read_length(self, from) && read_tricks(self, from);
}

ablate_status recipe_read(recipe *self, const registry *plugins, const json_t *config,
                          ablate_error *error) {
    *self = (recipe){.config = config};
    reader from = {.plugins = plugins, .config = config, .texts = json_object(), .error = error};
    const bool read = read_recipe(self, &from);
    json_decref(from.texts);
    if (!read) {
        recipe_free(self);
    }
    return read ? ABLATE_OK : ABLATE_BAD_INPUT;
}

static ablate_status check_workers(const recipe *self, ablate_error *error) {
    const plugin *model = self->model.plugin;
    if (self->workers > 1 && !model->hooks.model.has_replicas) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "train.workers is %" PRId64 ", but model %s has no replicas",
                           self->workers, model->entry.name);
    }
    if (self->batch_size % self->workers != 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "train.batch_size (%" PRId64
                           ") must be a multiple of train.workers (%" PRId64 "), who share a batch",
                           self->batch_size, self->workers);
    }
    return ABLATE_OK;
}

/* Passes over tokens follow one another without a gap, so any batch can be filled. */
static ablate_status check_batch(const recipe *self, ablate_error *error) {
    const int64_t most = self->train_limit - self->validation;
    if (self->train_limit > 0 && most > 0 && self->batch_size > most &&
        data_kind_of(self->dataset.plugin) != ABLATE_DATA_TOKENS) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "train.batch_size is %" PRId64 ", but dataset.train_limit leaves only "
                           "%" PRId64 " training examples",
                           self->batch_size, most);
    }
    return ABLATE_OK;
}

static bool replaces_weights(const plugin *trick) {
    return trick->entry.extension && trick->entry.extension("evaluated_weights", 1);
}

/* The later of two such tricks would undo the earlier. */
static const recipe_part *find_rival(const recipe *self, ablate_error *error) {
    const plugin *first = NULL;
    for (size_t i = 0; i < self->trick_count; i++) {
        const recipe_part *trick = &self->tricks[i];
        if (first && replaces_weights(trick->plugin)) {
            (void)ablate_fail(error, ABLATE_BAD_INPUT,
                              "tricks %s and %s both choose the weights that are evaluated, so "
                              "%s would have no effect; turn one of them off",
                              first->entry.name, trick->plugin->entry.name, first->entry.name);
            return trick;
        }
        first = replaces_weights(trick->plugin) ? trick->plugin : first;
    }
    return NULL;
}

static ablate_status blame(char **key, const char *prefix, const char *name) {
    *key = string_printf("%s%s", prefix, name);
    return ABLATE_BAD_INPUT;
}

ablate_status recipe_check(const recipe *self, char **key, ablate_error *error) {
    *key = NULL;
    if (compatibility_check(self->model.plugin, self->dataset.plugin, error) != ABLATE_OK) {
        return blame(key, self->model.prefix, "name");
    }
    for (size_t i = 0; i < self->trick_count; i++) {
        if (compatibility_check(self->tricks[i].plugin, self->dataset.plugin, error) != ABLATE_OK) {
            return blame(key, self->tricks[i].prefix, "enabled");
        }
    }
    const recipe_part *rival = find_rival(self, error);
    if (rival) {
        return blame(key, rival->prefix, "enabled");
    }
    if (check_batch(self, error) != ABLATE_OK) {
        return blame(key, "dataset.", "train_limit");
    }
    const char *culprit = NULL;
    if (architecture_check(&culprit, self, error) != ABLATE_OK) {
        return blame(key, culprit, "enabled");
    }
    return check_workers(self, error) == ABLATE_OK ? ABLATE_OK : blame(key, "train.", "workers");
}

void recipe_free(recipe *self) {
    for (size_t i = 0; recipe_part_at(self, i); i++) {
        free(recipe_part_at(self, i)->prefix);
    }
    free(self->groups);
    free(self->tricks);
    *self = (recipe){0};
}

const recipe_part *recipe_part_at(const recipe *self, size_t index) {
    if (index < 2) {
        return index == 0 ? &self->dataset : &self->model;
    }
    if (index / 2 <= self->group_count) {
        const recipe_group *group = &self->groups[(index / 2) - 1];
        return index % 2 == 0 ? &group->optimizer : &group->schedule;
    }
    const size_t trick = index - 2 - (2 * self->group_count);
    return trick < self->trick_count ? &self->tricks[trick] : NULL;
}
