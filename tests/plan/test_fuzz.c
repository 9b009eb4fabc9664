/* Damaged experiment files give a sound plan or a message that names a file, and never a crash.
 * Run it under the sanitizers. ABLATE_FUZZ_ROUNDS asks for a longer run. */
#include "base/number.h"
#include "plan/describe.h"
#include "plan/fixture.h"
#include "plan/recipe.h"

#include <ablate/random.h>
#include <string.h>

static const char *const samples[] = {
    ON_BASE "seeds = 1, 4..5\ntarget_se = 0.1\nmax_seeds = 9\n[ablation]\ndesign = factorial\n"
            "off = views, model.bias\n[setting.a]\noptimizer.body.name = plain\n",
    ON_BASE "[dataset]\nvalidation = 5\nfile = 'x y'\n[setting.b]\nextends = base.ini\nseeds = 2\n"
            "[sweep]\ntrain.steps & optimizer.head.lr = 1..2 & 0.1..1 log 2\n"
            "[select]\nretune = on\nconfirm = 3\n",
    ON_BASE
    "[optimizer.head]\nschedule.warmup = 2 epochs ; why\n[trick.slow]\n[sweep]\nsamples = 2\n"
    "trick.smooth.amount = 0..1, 0.5\nmodel.name = net, line\n",
    COMMAND "depends = *.py\ntimeout = 1 min\n[ablation]\ndesign = add-one-in\noff = command.tta\n"
            "[sweep]\ncommand.lr = 0..1 step 0.5, \"a,b\"\n"
            "[select]\ncheapest = time\nrequire = error <= 3\nmargin = 1\n",
    ON_BASE
    "[dataset]\nvalidation = 5\n[workload.a]\nmetric = loss\nsweep.train.steps = 1, 2\n"
    "[workload.b]\nextends = base.ini\n[setting.c]\nlabel = C\noptimizer.*.name = plain\n"
    "sweep.optimizer.*.lr & optimizer.head.momentum = 0..1\n[select]\nretune = on\nrace = on\n"
    "[sweep]\nsamples = 2\nsearch = adaptive\nround = 2\neach = optimizer.hidden.rounds\n"
    "optimizer.hidden.rounds = 1, 3\noptimizer.*.lr = 0.1..1 log\n",
    COMMAND "[setting.baseline]\nsweep.command.tta = [1,2], (3)\n[setting.d]\ncommand.lr = 2\n"
            "[sweep]\nsamples = 2\nsearch = sobol\ncommand.lr = 0..1\n",
};

static const char *const tokens[] = {
    "\n",
    "\r",
    " ",
    "[",
    "]",
    "=",
    ",",
    ".",
    "..",
    "&",
    "\"",
    "'",
    ";",
    " #",
    " \\\n",
    "{",
    "}",
    "{{",
    "{seed}",
    "*",
    "sweep.",
    "(",
    "-",
    "0",
    "1e308",
    "-1e308",
    "1e-320",
    "9223372036854775807",
    "%",
    "%s%n",
    " log",
    " step ",
    "\xff\xfe",
    "\xef\xbb\xbf",
    "\xe9",
    "“",
    "trick.",
    "\n[setting.x]\n",
    "\n[sweep]\n",
    "\n[command]\nrun = x\n",
    "\nextends = a.ini\n",
    "\ntrick.slow = on\n",
    "\nsamples = 2\n",
};

static void splice(text *content, size_t at, size_t removed, const char *bytes, size_t count) {
    text edited = {0};
    removed = removed < content->length - at ? removed : content->length - at;
    text_add_bytes(&edited, content->data, at);
    text_add_bytes(&edited, bytes, count);
    text_add_bytes(&edited, content->data + at + removed, content->length - at - removed);
    text_free(content);
    *content = edited;
}

static void mutate(text *content, ablate_key key) {
    size_t at = ablate_random_below(key, 0, (uint32_t)content->length + 1);
    const char *token = tokens[ablate_random_below(key, 1, COUNT_OF(tokens))];
    const char *donor = samples[ablate_random_below(key, 2, COUNT_OF(samples))];
    const char *line = strchr(donor + ablate_random_below(key, 3, (uint32_t)strlen(donor)), '\n');
    const char byte = (char)ablate_random_bits(key, 4);
    const uint32_t kind = ablate_random_below(key, 5, 8);
    /* Most edits aim at values and whole lines, to get past the first stage. */
    at += kind >= 3 ? strcspn(content->data + at, kind >= 6 ? "\n" : "=\n") : 0;
    if (kind == 0) {
        splice(content, at, 1, &byte, 1);
    } else if (kind == 1) {
        splice(content, at, ablate_random_below(key, 6, 12), "", 0);
    } else if (kind < 6) {
        at += at < content->length && content->data[at] == '=';
        splice(content, at, kind == 5 ? strcspn(content->data + at, "\n") : 0, token,
               strlen(token));
    } else {
        splice(content, at, 0, line, 1 + strcspn(line + 1, "\n"));
    }
}

static void expect_sound(const plan *made, const registry *plugins) {
    json_t *whole = plan_to_json(made);
    assert_true(made->setting_count > 0 && made->seeds.count > 0);
    assert_int_equal(json_array_size(json_object_get(whole, "settings")), made->setting_count);
    plan *read = plan_from_json(whole);
    json_t *again = plan_to_json(read);
    assert_true(json_equal(whole, again));
    json_decref(again);
    plan_free(read);
    json_decref(whole);
    strings lines = describe_plan(made);
    strings_free(&lines);
    for (size_t i = 0; i < made->setting_count; i++) {
        const plan_setting *setting = &made->settings[i];
        recipe typed = {0};
        ablate_error error;
        assert_true(*setting->name && setting->training <= i);
        assert_true(setting->command ? setting->command->words.count > 0
                                     : !recipe_read(&typed, plugins, setting->config, &error));
        recipe_free(&typed);
    }
}

static void damaged_files_never_crash(void **state) {
    (void)state;
    int64_t rounds = 2000;
    const char *asked = getenv("ABLATE_FUZZ_ROUNDS");
    assert_true(!asked || number_parse_int(asked, &rounds));
    registry *plugins = fixture_plugins();
    int64_t accepted = 0;
    for (int64_t round = 0; round < rounds; round++) {
        const ablate_key key = ablate_random_key((uint64_t)round, "ini");
        text content = {0};
        text_add(&content, samples[(size_t)round % COUNT_OF(samples)]);
        for (uint32_t edit = 1 + ablate_random_below(key, 0, 3); edit > 0; edit--) {
            mutate(&content, ablate_random_bits(key, edit));
        }
        write_bytes("a.ini", content.data, content.length);
        plan *made = NULL;
        ablate_error error = {0};
        if (plan_load(&made, &(plan_request){.path = "a.ini"}, plugins, &error) == ABLATE_OK) {
            expect_sound(made, plugins);
            accepted++;
        } else {
            assert_contains(error.message, ".ini:");
        }
        plan_free(made);
        text_free(&content);
    }
    registry_close(plugins);
    /* Else the damage would be too light or too heavy to test much. */
    assert_in_range(accepted, rounds / 20, rounds / 2);
}

static void the_samples_are_valid(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        plan_free(plan_of(samples[i]));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(the_samples_are_valid),
        PLAN_TEST(damaged_files_never_crash),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
