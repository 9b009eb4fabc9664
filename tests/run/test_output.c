/* Which of a program's lines is its result. */
#include "base/members.h"
#include "base/memory.h"
#include "run/outcome.h"
#include "run/program_output.h"
#include "run/project.h"
#include "support/support.h"

#include <ablate/random.h>

#include <string.h>

#define EPOCH "{\"epoch\": 1, \"accuracy\": 10}\n"

/* Lines that start with 2> go to standard error. */
static program_output output_of(const char *printed, const char *headline) {
    program_output output = {headline, .wants_curve = true};
    for (const char *at = printed; *at; at += *at == '\n') {
        char *line = string_slice(at, strcspn(at, "\n"));
        at += strlen(line);
        const char *error = string_after(line, "2>");
        (error ? program_output_add_error : program_output_add)(&output, error ? error : line);
        free(line);
    }
    return output;
}

/* The accuracy that is recorded; 0 for a failure. */
static double accuracy_of(const char *printed, const char *headline) {
    program_output output = output_of(printed, headline);
    json_t *outcome = program_output_outcome(&output);
    const double accuracy = outcome_status(outcome) == TRIAL_OK
                                ? member_number(json_object_get(outcome, "metrics"), "accuracy")
                                : 0;
    json_decref(outcome);
    program_output_free(&output);
    return accuracy;
}

static void the_last_result_is_read_or_the_trial_fails(void **state) {
    (void)state;
    static const struct {
        const char *printed;
        double accuracy;
    } cases[] = {
        {EPOCH "epoch 9: 100%|###| {\"accuracy\": 90}", 90},
        {EPOCH "{\"accuracy\": 90} 100%|###| 9/9 [00:01<00:00]", 90},
        {EPOCH "\x1b[32m{\"accuracy\": 90}\x1b[0m", 90},
        {EPOCH "{\"accuracy\": 20}{\"accuracy\": 90}", 90},
        {EPOCH "{\n  \"accuracy\": 90\n}", 90},
        {EPOCH "{\n\"accuracy\": 90,\n\"note\": \"}\"\n}", 90},
        {EPOCH "Result: {\n  \"accuracy\": 90,\n  \"history\": [\n    {\"accuracy\": 10}\n  ]\n}",
         90},
        {EPOCH "{\n  \"accuracy\": 90,\n  \"classes\": [\n    {\n      \"accuracy\": 3\n    },\n"
               "    {\n      \"accuracy\": 4\n    }\n  ]\n}",
         90},
        {EPOCH "\x1b[1m{\x1b[0m\n  \x1b[1;34m\"accuracy\"\x1b[0m: \x1b[36m90\x1b[0m\n}", 90},
        {"{\"accuracy\": 90}\nbest accuracy: 91", 90},
        {EPOCH "{ loss: 0.5, accuracy: 90 }", 0},
        {EPOCH "{oops\n{\n  \"accuracy\": 90\n}", 90},
        {EPOCH "{oops\n  {\"accuracy\": 90}", 90},
        {EPOCH "{\"accuracy\": 90, \"host\": \"caf\xe9\"}", 90},
        {EPOCH "{\"accuracy\": 90, \"path\": \"\\udc80\\u0000\"}", 90},
        {"{\"accuracy\": 90}\nSaved {\"lr\": 0.1, \"epoch\": 3}", 90},
        {"{\"accuracy\": 90}\n{'accuracy': 90.0}", 90},
        {"{'accuracy': 10}\n{\"accuracy\": 90}", 90},
        {EPOCH "{'accuracy': 90}", 0},
        {EPOCH "{\n    'accuracy': tensor(90.),\n}", 0},
        {EPOCH "{\"accuracy\": 90, \"loss\": 0.", 0},
        {EPOCH "{\n  \"accuracy\": 90,", 0},
        {EPOCH "{\"accuracy\": 90, \"best\": {\"accuracy\": 95}, \"done\": True}", 0},
        {EPOCH "{\"accur", 0},
        {EPOCH "{\"loss\": 0.3, \"accuracy\": 10", 0},
        {EPOCH "{\n  \"history\": [\n    {\"accuracy\": 10},\n    {\"accuracy\": 20}", 0},
        {"{\"epoch\": 1, \"accu\n{\"accuracy\": 90}", 90},
        {EPOCH "Final accuracy: 90", 0},
        {EPOCH "final accuracy after epoch 9 was 90.25%", 0},
        {EPOCH "Accuracy of the network on the 10000 test images: 90 %", 0},
        {EPOCH "Reached 90.5% test accuracy.", 0},
        {EPOCH "test_accuracy=tensor(0.9012)\nSaved.", 0},
        {EPOCH "accuracy: nan", 0},
        {"{\"accuracy\": 5}\n{\"accuracy\": 10}\naccuracy 90", 0},
        {EPOCH "2>INFO:root:Final accuracy: 90", 0},
        {"2>INFO result {\"accuracy\": 90}\n" EPOCH, 0},
        {EPOCH "2>Final accuracy: 80\n{\"accuracy\": 90}", 90},
        {"test accuracy: 5\n" EPOCH, 10},
        {EPOCH "Final accuracy: 10.00%\n2>test accuracy 0.100", 10},
        {EPOCH "Best accuracy: 12\nfinal train accuracy: 99\naccuracy plot took 3 s", 10},
        {EPOCH "2>step 50 accuracy 12\n2>100%|###| 9/9 [00:01, accuracy=12]", 10},
        {EPOCH "2>Namespace(metric='accuracy', lr=0.1, target_accuracy=95)", 10},
        {EPOCH "Training is done. Test accuracy: 90", 0},
        {EPOCH "2>2026-01-02 10:11:12,345 - main - INFO - Test accuracy: 90.1", 0},
        {EPOCH "Final validation accuracy: 9\nTraining accuracy: 99", 10},
        {EPOCH "Final top-5 accuracy: 50", 10},
        {EPOCH "Accuracy of truck : 71 %\nTest accuracy of class 9: 71", 10},
        {EPOCH "Final EMA accuracy: 12\nchange in accuracy: 3", 10},
        {EPOCH "Saved results/accuracy=8.5.ckpt", 10},
        {EPOCH "2>390it [00:03, 120.1it/s, accuracy=12]", 10},
        {EPOCH "2>INFO:root:[2, 2000] accuracy: 12\n2>accuracy: 13", 10},
        {EPOCH "2>teacher test accuracy 95\n2>Before training: test accuracy 2", 10},
        {EPOCH "Config {\nuploaded {\"lr\": 0.1, ...", 10},
        {"{\"epoch\": 1, \"accuracy\": 10.75}\nAccuracy on the test images: 10 %", 10.75},
        {"{\"step\": 1, \"accuracy\": 10, \"test_accuracy\": 8}\nTest accuracy: 8", 10},
        {"{\"epoch\": 1, \"accuracy\": 10, \"time\": 3}\nTotal time: 6.4 s", 10},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        const double found = accuracy_of(cases[i / 2].printed, i % 2 ? "accuracy" : NULL);
        if (found != cases[i / 2].accuracy) {
            fail_msg("%g (case %zu) from %s", found, i, cases[i / 2].printed);
        }
    }
    assert_true(accuracy_of("{\"accuracy\": 90}\n{\n  \"lr\": 0.1\n}", "accuracy") == 90);
    assert_true(accuracy_of(EPOCH "2>{\"accuracy\": 90}", "accuracy") == 0);
    assert_true(accuracy_of(EPOCH "2>test accuracy = 9e1", "accuracy") == 0);
    assert_true(accuracy_of("2>lr: 0.1\n{\"epoch\": 1, \"lr\": 0, \"accuracy\": 9}", NULL) == 9);
}

static void every_metric_is_kept_up_to_a_limit_that_is_told(void **state) {
    (void)state;
    for (int count = 300; count < 20000; count *= 40) {
        text line = {0};
        text_add(&line, "{");
        for (int i = 0; i < count; i++) {
            text_printf(&line, "\"c%d\": 1, ", i);
        }
        text_add(&line, "\"a\": {\"b\": {\"c\": 2}}, \"accuracy\": 90}");
        program_output output = output_of(line.data, NULL);
        json_t *outcome = program_output_outcome(&output);
        if (count == 300) {
            assert_int_equal(json_object_size(json_object_get(outcome, "metrics")), 302);
            assert_true(member_number(json_object_get(outcome, "metrics"), "a.b.c") == 2);
        } else {
            assert_contains(outcome_cause(outcome), "over the limit of 10000");
        }
        json_decref(outcome);
        program_output_free(&output);
        text_free(&line);
    }
}

static void lines_with_a_step_or_an_epoch_make_the_curve(void **state) {
    (void)state;
    program_output output =
        output_of("{\"lr\": 1}\n{\"step\": 5, \"loss\": NaN}\n 50%| {\"step\": 9, \"loss\": 2}\n"
                  "{\"step\": 9, \"accuracy\": 3, \"note\": \"x\"}\n{\"accuracy\": 4}",
                  "accuracy");
    json_t *curve = program_output_curve(&output);
    char *dumped = json_dumps(curve, JSON_COMPACT);
    assert_string_equal(
        dumped,
        "{\"format_version\":1,\"step\":[5.0,9.0],\"loss\":[null,2.0],\"accuracy\":[null,3.0]}");
    free(dumped);
    json_decref(curve);
    program_output_free(&output);
}

static void no_noise_before_it_hides_a_result_on_its_own_line(void **state) {
    (void)state;
    static const char *const pieces[] = {"{",
                                         "}",
                                         "\"",
                                         "'",
                                         "\\",
                                         "\n",
                                         " ",
                                         ":",
                                         ",",
                                         "accuracy",
                                         "\"step\":",
                                         "1",
                                         "NaN",
                                         "\\u",
                                         "\xff",
                                         "[",
                                         "\"accuracy\": 5"};
    for (uint64_t round = 0; round < 3000; round++) {
        const ablate_key key = ablate_random_key(round, "output");
        text printed = {0};
        for (uint64_t i = 0; i < round % 24; i++) {
            text_add(&printed, pieces[ablate_random_below(key, i, COUNT_OF(pieces))]);
        }
        text_add(&printed, round % 3 ? "\n{\"accuracy\": 90}" : "\n {\"accuracy\": 90}");
        if (accuracy_of(printed.data, round % 2 ? "accuracy" : NULL) != 90) {
            fail_msg("lost in %s", printed.data);
        }
        text_free(&printed);
    }
}

/* Noise without digits cannot state another number, and a variable is found after any. */
static void noise_neither_contradicts_a_result_nor_hides_a_variable(void **state) {
    (void)state;
    static const char *const pieces[] = {"accuracy", "final ", ": ", "=",  "%", " ", "-",   "e",
                                         ".",        "env.",   "$",  "\n", "(", "[", "\xff"};
    for (uint64_t round = 0; round < 300; round++) {
        const ablate_key key = ablate_random_key(round, "sentences");
        text noise = {0};
        text_add(&noise, round % 2 ? EPOCH : EPOCH "2>");
        for (uint64_t i = 0; i < round % 24; i++) {
            text_add(&noise, pieces[ablate_random_below(key, i, COUNT_OF(pieces))]);
        }
        assert_true(accuracy_of(noise.data, "accuracy") == 10);
        text_add(&noise, "'PATH'");
        strings named = {0};
        variables_find(&named, noise.data);
        assert_true(strings_contain(&named, "PATH"));
        strings_free(&named);
        text_free(&noise);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_last_result_is_read_or_the_trial_fails),
        cmocka_unit_test(every_metric_is_kept_up_to_a_limit_that_is_told),
        cmocka_unit_test(lines_with_a_step_or_an_epoch_make_the_curve),
        cmocka_unit_test(no_noise_before_it_hides_a_result_on_its_own_line),
        cmocka_unit_test(noise_neither_contradicts_a_result_nor_hides_a_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
