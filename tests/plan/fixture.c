#include "plan/fixture.h"

#include "loader/option.h"

#include <string.h>

typedef struct fields {
    const char *file;
    ablate_ints widths;
    bool bias;
    double momentum, top, amount;
    int64_t rounds, every;
    int mode;
} fields;

#define ONLY(...) ((const ablate_option[]){{__VA_ARGS__}, {0}})
#define NAMED(plugin_name) .name = (plugin_name), .state_size = sizeof(fields)

static ablate_status check_rounds(const void *state, ablate_error *error) {
    const fields *options = state;
    return options->rounds % 2 ? ABLATE_OK
                               : ablate_fail(error, ABLATE_BAD_INPUT, "rounds must be odd");
}

/* Planning calls no hook. */
static void unreachable(void) {
    abort();
}
#define HOOK(table, name) .name = (__typeof__(((table *)0)->name))unreachable
#define MODEL_HOOKS                                                                                \
    HOOK(ablate_model, setup), HOOK(ablate_model, init), HOOK(ablate_model, backpropagate),        \
        HOOK(ablate_model, predict)

static const char *const groups[] = {"body", "head", NULL};
static const char *const modes[] = {"alternating", "random", NULL};

static const ablate_dataset dataset = {HOOK(ablate_dataset, load)};
static const ablate_model net = {.groups = groups, MODEL_HOOKS};
static const ablate_model line = {.groups = groups + 1, MODEL_HOOKS};
static const ablate_optimizer optimizer = {HOOK(ablate_optimizer, update)};
static const ablate_schedule schedule = {HOOK(ablate_schedule, shape)};
static const ablate_trick trick = {.priority = 2};
static const ablate_trick early_trick = {.priority = 1};
static const ablate_trick predicting_trick = {.priority = 2, .prediction_only = true};

static const ablate_option net_options[] = {
    {ABLATE_OPTION(fields, widths, INTS), .preset = "8 16", .min = 1, .max = 512},
    {ABLATE_OPTION(fields, bias, BOOL), .preset = "true"},
    {0},
};

static const ablate_option fancy_options[] = {
    {ABLATE_OPTION(fields, momentum, REAL), .preset = "0.6", .max = 1},
    {ABLATE_OPTION(fields, rounds, INT), .preset = "3"},
    {0},
};

static const ablate_plugin entries[] = {
    {ABLATE_DATASET(dataset), NAMED("digits"),
     .options = ONLY(ABLATE_OPTION(fields, file, PATH), .preset = "")},
    {ABLATE_MODEL(net), NAMED("net"), .options = net_options},
    {ABLATE_MODEL(line), NAMED("line")},
    {ABLATE_OPTIMIZER(optimizer), NAMED("plain"),
     .options = ONLY(ABLATE_OPTION(fields, momentum, REAL), .preset = "0.9", .max = 1)},
    {ABLATE_OPTIMIZER(optimizer), NAMED("fancy"), .options = fancy_options, .check = check_rounds},
    {ABLATE_SCHEDULE(schedule), NAMED("constant")},
    {ABLATE_SCHEDULE(schedule), NAMED("hill"),
     .options = ONLY(ABLATE_OPTION(fields, top, REAL), .preset = "0.5")},
    {ABLATE_TRICK(trick), NAMED("flip"),
     .options =
         ONLY(ABLATE_OPTION(fields, mode, CHOICE), .preset = "alternating", .choices = modes)},
    {ABLATE_TRICK(early_trick), NAMED("smooth"),
     .options = ONLY(ABLATE_OPTION(fields, amount, REAL), .preset = "0.2", .max = 1)},
    {ABLATE_TRICK(trick), NAMED("slow"),
     .options = ONLY(ABLATE_OPTION(fields, every, INT), .preset = "5")},
    {ABLATE_TRICK(predicting_trick), NAMED("views")},
};

registry *fixture_plugins(void) {
    registry *plugins = registry_new();
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        ablate_error error;
        assert_int_equal(registry_add(plugins, &entries[i], "memory", &error), ABLATE_OK);
    }
    return plugins;
}

int fixture_enter(void **state) {
    if (scratch_enter(state) != 0) {
        return -1;
    }
    write_file("base.ini", "[experiment]\nseeds = 3\n"
                           "[dataset]\nname = digits\n"
                           "[model]\nname = net\nwidths = 4 4\n"
                           "[train]\nepochs = 8\nbatch_size = 100\n"
                           "[optimizer.body]\nname = fancy\nlr = 0.24\nmomentum = 0.7\nrounds = 5\n"
                           "schedule = hill\nschedule.top = 0.3\n"
                           "[optimizer.head]\nname = plain\nlr = 0.5\n"
                           "[trick.views]\n[trick.flip]\n[trick.smooth]\namount = 0.1\n"
                           "[ablation]\noff = flip\n[setting.of-the-parent]\ntrain.epochs = 1\n"
                           "[sweep]\ntrain.batch_size = 1, 2\n[select]\nconfirm = 2\n");
    return 0;
}

plan *try_plan(const char *set_flags, ablate_error *error) {
    registry *plugins = fixture_plugins();
    strings flags = string_split(set_flags, "|");
    const plan_request request = {.path = "a.ini",
                                  .set_flags = (const char *const *)flags.items,
                                  .override_count = flags.count};
    plan *loaded = NULL;
    const ablate_status status = plan_load(&loaded, &request, plugins, error);
    assert_int_equal(status, loaded ? ABLATE_OK : ABLATE_BAD_INPUT);
    strings_free(&flags);
    registry_close(plugins);
    return loaded;
}

plan *plan_with(const char *content, const char *set_flags) {
    write_file("a.ini", content);
    ablate_error error;
    plan *loaded = try_plan(set_flags, &error);
    if (!loaded) {
        fail_msg("%s", error.message);
        abort();
    }
    return loaded;
}

plan *plan_of(const char *content) {
    return plan_with(content, "");
}

void expect_refusal(const char *content, const char *set_flags, const char *message_part) {
    write_file("a.ini", content);
    ablate_error error;
    assert_contains(try_plan(set_flags, &error) ? "(accepted)" : error.message, message_part);
}

const plan_setting *setting_named(const plan *self, const char *name) {
    const plan_setting *found = NULL;
    ablate_error error;
    if (plan_find_setting(&found, self, name, &error) != ABLATE_OK) {
        fail_msg("%s", error.message);
    }
    return found;
}

void expect_names(const plan *self, const char *expected) {
    text names = {0};
    for (size_t i = 0; i < self->setting_count; i++) {
        text_printf(&names, "%s%s", i ? "|" : "", self->settings[i].name);
    }
    assert_string_equal(text_string(&names), expected);
    text_free(&names);
}

void expect_key(const plan_setting *setting, const char *key, const char *expected) {
    const json_t *value = json_object_get(setting->config, key);
    char *spelling = option_value_text(value);
    assert_string_equal(value ? spelling : "(absent)", expected ? expected : "(absent)");
    free(spelling);
}

void expect_json(const json_t *actual, const char *expected) {
    char *printed = json_dumps(actual, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    assert_non_null(printed);
    for (char *quote = strchr(printed, '"'); quote; quote = strchr(quote, '"')) {
        *quote = '\'';
    }
    assert_string_equal(printed, expected);
    free(printed);
}

void expect_seeds(const seed_list *seeds, const char *expected) {
    char *list = seeds_text(seeds);
    assert_string_equal(list, expected);
    free(list);
}
