/* A trial that stops and resumes ends with the bits of an unbroken one, and a checkpoint that does
 * not belong to it is refused. */
#include "toys.h"

#include "base/file.h"
#include "store/checkpoint_file.h"

#include <string.h>
#include <unistd.h>

#define PATH "kept/trial.checkpoint"
#define FIXTURE ABLATE_SOURCE_DIR "/tests/engine/version1.checkpoint"

/* What the trick `spy` sees. It comes last, and its last view is of the weights as evaluated. */
static struct {
    int64_t steps_taken, stop_after;
    hash weights;
} seen;

static void count_step(void *state, ablate_trial *trial) {
    (void)state;
    (void)trial;
    seen.steps_taken++;
}

static void hash_weights(void *state, ablate_trial *trial) {
    (void)state;
    void *weights = fetch(trial, trial->weights);
    seen.weights = hash_bytes(weights, ablate_tensor_bytes(trial->weights));
    free(weights);
}

static bool must_stop(void) {
    return seen.steps_taken == seen.stop_after;
}

static void add_spy(rig *self) {
    static const ablate_trick spy = {
        .priority = 1000, .after_update = count_step, .enter_eval = hash_weights};
    rig_add_trick(self, "spy", &spy, NULL);
}

typedef struct attempt {
    checkpointing keeping;
    save_request save;
    ablate_status status;
    engine_result result;
    ablate_error error;
} attempt;

static attempt usual(void) {
    return (attempt){
        .keeping = {.path = PATH, .identity = "same", .every_s = INFINITY, .must_stop = must_stop}};
}

/* With `steps` 0 it goes on to the end. */
static attempt try_steps(rig *self, attempt tried, int64_t steps) {
    const json_t *config = self->config;
    char *stem = (char[]){"trial"};
    const engine_job job = {.configs = &config,
                            .config_count = 1,
                            .seed = self->seed,
                            .save = tried.save,
                            .stems = &stem,
                            .checkpoint = &tried.keeping};
    seen.steps_taken = 0;
    seen.stop_after = steps;
    tried.status = engine_train(self->engine, &job, &tried.result, &tried.error);
    return tried;
}

static void stop_after(rig *self, attempt tried, int64_t steps) {
    tried = try_steps(self, tried, steps);
    assert_string_equal(tried.error.message, "interrupted");
    assert_true(tried.keeping.stopped);
}

/* A result's names do not outlive the next training. */
typedef struct scores {
    size_t metric_count;
    double loss, train_loss;
} scores;

static scores train_unbroken(rig *self) {
    const engine_result result = rig_train(self);
    return (scores){result.metric_count, metric_of(&result, "loss"),
                    metric_of(&result, "train_loss")};
}

static void assert_scores(const engine_result *result, scores expected, double tolerance) {
    assert_int_equal(result->status, TRIAL_OK);
    assert_int_equal(result->metric_count, expected.metric_count);
    assert_near(metric_of(result, "loss"), expected.loss, tolerance);
    assert_near(metric_of(result, "train_loss"), expected.train_loss, tolerance);
}

/* Whether the checkpoint has a block with these words in its name. */
static bool has_block(const char *words) {
    checkpoint_reader file;
    ablate_error error;
    assert_int_equal(checkpoint_open(&file, PATH, &error), ABLATE_OK);
    bool found = false;
    for (size_t i = 0; i < file.block_count; i++) {
        found = found || strstr(file.blocks[i].name, words);
    }
    checkpoint_close(&file);
    return found;
}

/* Of 9 steps. Another seed runs in between, so that no scratch memory is left as it was. */
static void check_resuming(rig *self) {
    rig_set(self, "'train.steps': 9");
    const scores unbroken = train_unbroken(self);
    const hash weights = seen.weights;
    stop_after(self, usual(), 2);
    stop_after(self, usual(), 5);
    assert_true(!has_block("(unnamed") || has_block("trick counter (unnamed"));
    self->seed++;
    rig_set(self, "'train.steps': 1");
    (void)rig_train(self);
    rig_set(self, "'train.steps': 9");
    self->seed--;
    const attempt last = try_steps(self, usual(), 0);
    assert_int_equal(last.status, ABLATE_OK);
    assert_int_equal(seen.steps_taken, 2);
    assert_string_equal(seen.weights.hex, weights.hex);
    assert_scores(&last.result, unbroken, 0);
    assert_true(last.keeping.resumed_s > 0);
    assert_true(metric_of(&last.result, "train_s") > last.keeping.resumed_s);
    assert_int_equal(unlink(PATH), 0);
}

static void every_optimizer_resumes_with_packed_workers(void **state) {
    rig *self = *state;
    rig_use_toys(self);
    add_spy(self);
    rig_set(self, "'train.workers': 3, 'trick.mixing.enabled': true,"
                  "'trick.mixing.topology': 'exponential', 'optimizer.matrices.rescale_every': 3,"
                  "'optimizer.gains.freeze_after': '4 steps'");
    strings names = rig_optimizers(self);
    for (size_t i = 0; i < names.count; i++) {
        rig_set_groups(self, "matrices", names.items[i]);
        rig_set(self, "'train.workers': %d, 'optimizer.matrices.every': 3",
                string_equal(names.items[i], "prodigy") ? 1 : 3);
        check_resuming(self);
        rig_set(self, "'optimizer.matrices.cautious': true, 'trick.swa.enabled': true,"
                      "'optimizer.matrices.cautious_decay': true, 'trick.swa.start': '0'");
        check_resuming(self);
        rig_set(self, "'optimizer.matrices.cautious': false, 'trick.swa.enabled': false,"
                      "'optimizer.matrices.cautious_decay': false");
    }
    strings_free(&names);
}

static void every_trick_resumes_on_airbench(void **state) {
    rig *self = *state;
    strings names = registry_names(self->plugins, ABLATE_KIND_TRICK);
    add_spy(self);
    rig_set(self, "'optimizer.stem_bias.freeze_after': '3 steps', 'train.batch_size': 20,"
                  "'train.last_batch': 'fill', 'dataset.height': 16, 'dataset.width': 16,"
                  "'model.widths': [8], 'trick.resize.sides': [12], 'trick.resize.until': '50%%'");
    for (size_t i = 0; i < names.count; i++) {
        rig_set(self, "'trick.%s.enabled': true", names.items[i]);
    }
    rig_set(self,
            "'trick.pretrained.enabled': false, 'trick.swa.enabled': false,"
            "'model.residual': true, 'trick.qk_norm.enabled': false,"
            "'trick.value_residual.enabled': false, 'trick.embedding_shortcut.enabled': false");
    check_resuming(self);

    attempt saving = usual();
    saving.save.kinds = 1U << SAVED_WEIGHTS;
    assert_int_equal(try_steps(self, saving, -1).status, ABLATE_OK);
    assert_int_equal(rename("trial.safetensors", "start.safetensors"), 0);
    rig_set(self, "'trick.pretrained.enabled': true, 'trick.pretrained.path': 'start.safetensors',"
                  "'trick.ema.enabled': false, 'trick.swa.enabled': true, 'trick.swa.start': '0'");
    check_resuming(self);
    strings_free(&names);
}

static void the_mlp_and_the_ladder_resume(void **state) {
    rig *self = *state;
    rig_use_toys(self);
    add_spy(self);
    rig_set(self, "'model.name': 'mlp', 'model.widths': [16, 8], 'train.batch_size': 12");
    rig_set_groups(self, "hidden head biases matrices units", "adam");
    check_resuming(self);
    rig_set(self, "'model.name': 'ladder', 'train.last_batch': 'fill'");
    check_resuming(self);
}

static void the_transformer_resumes_across_passes(void **state) {
    rig *self = *state;
    add_spy(self);
    rig_use_transformer(self);
    rig_set(self,
            "'train.workers': 2, 'trick.mixing.enabled': true, 'trick.grad_clip.enabled': true");
    rig_set(self, "'model.depth': 2, 'trick.qk_norm.enabled': true,"
                  "'trick.value_residual.enabled': true, 'trick.embedding_shortcut.enabled': true");
    rig_set_groups(self, "hidden", "muon");
    check_resuming(self);
}

/* An outsider's trick that keeps numbers on the host. */
typedef struct counter {
    int64_t habit;
    int32_t calls;
    double *totals;
    const void *handle;
} counter;

enum { TIDY, MOVES_AN_ADDRESS, MARKS_THE_ADDRESS, NAMES_ITS_NUMBERS };

static ablate_status set_up_counter(void *state, ablate_trial *trial, ablate_error *error) {
    (void)error;
    counter *self = state;
    self->totals = trial->host->host_state(trial, 3 * sizeof *self->totals);
    if (self->habit == MARKS_THE_ADDRESS) {
        trial->host->transient(trial, (const void *)&self->handle, sizeof self->handle);
    }
    if (self->habit == NAMES_ITS_NUMBERS) {
        trial->host->keep(trial, "calls", &self->calls, sizeof self->calls);
        trial->host->keep(trial, "totals", self->totals, 3 * sizeof *self->totals);
    }
    return ABLATE_OK;
}

static void count_and_shrink(void *state, ablate_trial *trial) {
    counter *self = state;
    assert_true(!self->handle || self->handle == trial->device);
    self->handle = self->habit == TIDY ? NULL : trial->device;
    double *total = &self->totals[++self->calls % 3];
    *total += self->calls;
    ABLATE_COMBINE(trial, trial->weights, {1 - (*total / 128), trial->weights});
    if (self->calls == 2) {
        trial->host->freeze(trial, trial->params[2]);
    }
}

static void use_counter(rig *self, void (*destroy)(void *state)) {
    static const ablate_trick hooks = {.setup = set_up_counter, .after_update = count_and_shrink};
    static const ablate_option options[] = {{ABLATE_OPTION(counter, habit, INT), .preset = "0"},
                                            {0}};
    const ablate_plugin entry = {ABLATE_TRICK(hooks), .name = "counter", .options = options,
                                 .state_size = sizeof(counter), .destroy = destroy};
    ablate_error error;
    assert_int_equal(registry_add(self->plugins, &entry, "counter", &error), ABLATE_OK);
    rig_use_toys(self);
    add_spy(self);
    rig_set(self, "'trick.counter.enabled': true");
}

static void numbers_on_the_host_are_kept_but_no_address_is(void **state) {
    rig *self = *state;
    use_counter(self, NULL);
    check_resuming(self);
    rig_set(self, "'trick.counter.habit': %d", MARKS_THE_ADDRESS);
    check_resuming(self);
    rig_set(self, "'trick.counter.habit': %d", MOVES_AN_ADDRESS);
    stop_after(self, usual(), 2);
    assert_false(file_is_regular(PATH));
}

static void destroy_nothing(void *state) {
    (void)state;
}

static void a_plugin_with_memory_of_its_own_must_account_for_it(void **state) {
    rig *self = *state;
    use_counter(self, destroy_nothing);
    stop_after(self, usual(), 2);
    assert_false(file_is_regular(PATH));
    rig_set(self, "'trick.counter.habit': %d", MARKS_THE_ADDRESS);
    check_resuming(self);
}

static void named_numbers_are_all_that_is_kept(void **state) {
    rig *self = *state;
    use_counter(self, destroy_nothing);
    rig_set(self, "'trick.counter.habit': %d", NAMES_ITS_NUMBERS);
    check_resuming(self);
    stop_after(self, usual(), 2);
    assert_true(has_block("trick counter: calls") && !has_block("(unnamed"));

    rig_set(self, "'trick.counter.habit': %d", MARKS_THE_ADDRESS);
    assert_contains(try_steps(self, usual(), 0).error.message,
                    "'trick counter: calls' is left over");
    assert_int_equal(unlink(PATH), 0);
    stop_after(self, usual(), 2);
    rig_set(self, "'trick.counter.habit': %d", NAMES_ITS_NUMBERS);
    assert_contains(try_steps(self, usual(), 0).error.message, "'trick counter: calls' is missing");
    assert_int_equal(unlink(PATH), 0);
}

static json_t *take_curve(void) {
    json_t *curve = json_load_file("trial.curve.json", 0, NULL);
    assert_int_equal(json_array_size(json_object_get(curve, "train_s")), 3);
    json_object_del(curve, "train_s");
    return curve;
}

static void periodic_checkpoints_change_nothing_and_curves_carry_on(void **state) {
    rig *self = *state;
    use_counter(self, NULL);
    const scores plain = train_unbroken(self);
    attempt tried = usual();
    tried.save = (save_request){1U << SAVED_CURVES, 1};
    tried.keeping.every_s = 0;
    const attempt whole = try_steps(self, tried, 0);
    assert_scores(&whole.result, plain, 0);
    json_t *expected = take_curve();

    const attempt resumed = try_steps(self, tried, 0);
    assert_int_equal(seen.steps_taken, 1);
    assert_scores(&resumed.result, plain, 0);
    json_t *curve = take_curve();
    assert_true(json_equal(curve, expected));
    json_decref(curve);
    json_decref(expected);
    assert_int_equal(unlink(PATH), 0);
}

static void a_short_trial_or_a_full_disk_leaves_no_checkpoint(void **state) {
    rig *self = *state;
    use_counter(self, NULL);
    attempt tried = usual();
    tried.keeping.least_s = 1e6;
    stop_after(self, tried, 2);
    assert_false(file_is_regular(PATH));

    write_file("blocked", "a file, and no folder");
    tried.keeping = (checkpointing){.path = "blocked/trial.checkpoint", .identity = "same"};
    assert_int_equal(try_steps(self, tried, 0).status, ABLATE_OK);
    assert_int_equal(seen.steps_taken, 6);
}

static void assert_refused(rig *self, attempt tried, const char *words) {
    hash before;
    hash after;
    assert_int_equal(hash_file(&before, PATH, &tried.error), ABLATE_OK);
    tried = try_steps(self, tried, 0);
    assert_contains(tried.error.message, PATH ": cannot resume");
    assert_contains(tried.error.message, words);
    assert_true(tried.status == ABLATE_BAD_INPUT && tried.keeping.refused);
    assert_int_equal(seen.steps_taken, 0);
    assert_int_equal(hash_file(&after, PATH, &tried.error), ABLATE_OK);
    assert_string_equal(before.hex, after.hex);
}

static void another_trials_checkpoint_is_refused(void **state) {
    rig *self = *state;
    use_counter(self, NULL);
    json_t *sources = json_pack("{s:s}", "data digits", "before");
    attempt tried = usual();
    tried.keeping.sources = sources;
    stop_after(self, tried, 2);
    self->seed = 7;
    assert_refused(self, tried, "of seed 0, not 7");
    self->seed = 0;
    rig_set(self, "'model.wide': 100");
    assert_refused(self, tried, "other tensors");
    tried.keeping.identity = "other";
    assert_refused(self, tried, "another configuration, in which model.wide is not set");
    json_object_del(self->config, "model.wide");
    assert_refused(self, tried, "another build");
    json_object_set_new(sources, "data digits", json_string("after"));
    assert_refused(self, tried, "data digits has changed");
    json_decref(sources);
    assert_int_equal(unlink(PATH), 0);
}

static void any_damage_is_noticed(void **state) {
    rig *self = *state;
    use_counter(self, NULL);
    stop_after(self, usual(), 2);
    text good = {0};
    ablate_error error;
    assert_int_equal(file_read(&good, PATH, SIZE_MAX, &error), ABLATE_OK);
    for (uint64_t i = 0; i < 40; i++) {
        const size_t place = i < 16 ? i : ablate_random_below(1, i, (uint32_t)good.length);
        good.data[place] ^= 2;
        write_bytes(PATH, good.data, good.length);
        assert_refused(self, usual(), place >= 8 && place < 12 ? "format version" : "damaged");
        good.data[place] ^= 2;
        write_bytes(PATH, good.data, place);
        assert_refused(self, usual(), "damaged");
    }
    text_free(&good);
    assert_int_equal(unlink(PATH), 0);
}

static void descend(void *state, ablate_trial *trial, const ablate_group *group) {
    (void)state;
    ABLATE_COMBINE(trial, group->weights, {1, group->weights}, {-group->lr, group->grads});
}

/* The fixture is this very trial after 3 steps, in the first format. It is never to be made anew,
 * so the trial has no shipped plugin with a state. */
static void a_checkpoint_of_the_first_format_resumes(void **state) {
    rig *self = *state;
    static const ablate_optimizer hooks = {.update = descend};
    const ablate_plugin entry = {ABLATE_OPTIMIZER(hooks), .name = "descent"};
    ablate_error error;
    assert_int_equal(registry_add(self->plugins, &entry, "descent", &error), ABLATE_OK);
    use_counter(self, NULL);
    rig_set_groups(self, "matrices gains", "descent");
    const scores unbroken = train_unbroken(self);
    copy_file(PATH, FIXTURE);
    const attempt resumed = try_steps(self, usual(), 0);
    assert_int_equal(resumed.status, ABLATE_OK);
    assert_int_equal(seen.steps_taken, 3);
    assert_scores(&resumed.result, unbroken, 1e-5);
    assert_int_equal(unlink(PATH), 0);
}

static void lose_the_loss(void *state, ablate_trial *trial) {
    (void)state;
    if (trial->step == 2) {
        ABLATE_COMBINE(trial, trial->weights, {NAN});
    }
}

static void a_diverged_trial_ends_early_and_saves_nothing(void **state) {
    rig *self = *state;
    use_counter(self, NULL);
    rig_add_trick(self, "loser", &(ablate_trick){.after_update = lose_the_loss}, NULL);
    rig_set(self, "'train.steps': 20000000");
    const attempt stopped = try_steps(self, usual(), 5);
    assert_int_equal(stopped.result.status, TRIAL_DIVERGED);
    assert_false(file_is_regular(PATH));
    const engine_result alone = rig_train(self);
    assert_string_equal(alone.cause, "the loss is not finite in step 4 of 20000000");
    assert_true(seen.steps_taken < 20000000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_optimizer_resumes_with_packed_workers),
        cmocka_unit_test(every_trick_resumes_on_airbench),
        cmocka_unit_test(the_mlp_and_the_ladder_resume),
        cmocka_unit_test(the_transformer_resumes_across_passes),
        cmocka_unit_test(numbers_on_the_host_are_kept_but_no_address_is),
        cmocka_unit_test(a_plugin_with_memory_of_its_own_must_account_for_it),
        cmocka_unit_test(named_numbers_are_all_that_is_kept),
        cmocka_unit_test(periodic_checkpoints_change_nothing_and_curves_carry_on),
        cmocka_unit_test(a_short_trial_or_a_full_disk_leaves_no_checkpoint),
        cmocka_unit_test(another_trials_checkpoint_is_refused),
        cmocka_unit_test(any_damage_is_noticed),
        cmocka_unit_test(a_checkpoint_of_the_first_format_resumes),
        cmocka_unit_test(a_diverged_trial_ends_early_and_saves_nothing),
    };
    return rig_run_tests_in_scratch(tests, COUNT_OF(tests));
}
