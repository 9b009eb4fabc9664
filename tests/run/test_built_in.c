/* The built-in trainer in its workers, on the CPU, with a tiny model and tricks that go wrong. */
#include "run/built_in.h"

#include <signal.h>
#include <unistd.h>

#define run_on_cpu(status, ...)                                                                    \
    expect_ablate(status, "run", "study.ini", "--device=cpu", __VA_ARGS__)
#define run_study(status) run_on_cpu(status, "--")

static void one_worker_runs_all_and_prediction_tricks_share_a_training(void **state) {
    (void)state;
    write_experiment("[trick.tta]\n[trick.flip]\n[ablation]\noff = tta, flip\n");
    assert_contains(run_study(0)->out, "no-tta");
    assert_int_equal(count_records(FOLDER, NULL), 9);
    char *trainings = read_file("trainings");
    strings workers = string_split(trainings, "\n");
    assert_int_equal(workers.count, 6);
    assert_string_equal(workers.items[0], workers.items[5]);
    strings_free(&workers);
    free(trainings);

    const json_t *record = record_of(FOLDER, "no-tta", 2);
    assert_string_equal(text_in(record, "backend"), "cpu");
    assert_string_equal(text_in(record, "kernels"), "openblas");
    assert_true(*text_in(record, "device") && number_in(record, "train_s") > 0);
    assert_null(json_object_get(record, "log"));
    double loss = number_in(record, "loss");
    assert_true(loss != number_in(record_of(FOLDER, "baseline", 2), "loss"));

    const process *trial = expect_ablate(0, "trial", "study.ini", "--device=cpu",
                                         "--setting=no-tta", "--seed=2", "--format=json");
    assert_contains(trial->err, "step 2/2  loss ");
    json_t *printed = json_loads(trial->out, 0, NULL);
    assert_true(number_in(json_array_get(json_object_get(printed, "rows"), 0), "loss") == loss);
    json_decref(printed);
}

static void a_trick_that_starts_too_late_draws_a_warning(void **state) {
    (void)state;
    static const char *const late[] = {"[trick.ema]\nstart = 2 steps\n",
                                       "[trick.lookahead]\nstart = 100%\n",
                                       "[trick.hard_examples]\nstart = 10%\nuntil = 5%\n"};
    for (size_t i = 0; i < COUNT_OF(late); i++) {
        write_experiment(late[i]);
        assert_contains(expect_ablate(0, "check", "study.ini")->err, "no step to act in");
    }
    write_experiment("[trick.ema]\nstart = 1 epoch\n[trick.lookahead]\nstart = 1 step\n");
    const char *said = run_study(0)->err;
    assert_contains(said, "trick.ema.start (1 epochs) leaves the trick no step");
    assert_lacks(said, "lookahead");
}

static void check_refuses_a_batch_that_the_limit_cannot_fill(void **state) {
    (void)state;
    write_experiment("");
    expect_ablate(0, "check", "study.ini", "--set=dataset.train_limit=8");
    assert_contains(expect_ablate(2, "check", "study.ini", "--set=dataset.train_limit=9",
                                  "--set=dataset.validation=2")
                        ->err,
                    "leaves only 7 training examples");
}

static void files_can_be_saved_afterwards_and_curves_reach_the_report(void **state) {
    (void)state;
    write_experiment("[trick.tta]\n[ablation]\noff = tta\n");
    run_study(0);
    char *before = table_of(FOLDER);
    assert_contains(run_on_cpu(2, "--save=curvs")->err, "'curves'");
    write_file(FOLDER "/saved", "in the way");
    assert_contains(run_on_cpu(1, "--save=weights", "--seeds=1")->err, "cannot save it");
    assert_int_equal(unlink(FOLDER "/saved"), 0);
    assert_contains(run_on_cpu(0, "--save=curves,weights", "--curve-epochs=0.5")->err, "Ran 6");
    assert_contains(run_on_cpu(0, "--save=weights")->err, "Nothing to run");
    assert_table(FOLDER, before);
    strings saved = file_list(FOLDER "/saved");
    assert_int_equal(saved.count, 12);
    strings_free(&saved);

    expect_ablate(0, "report", FOLDER, "--svg=svg");
    char *curves = read_file("svg/curves.svg");
    assert_contains(curves, ">loss (nats)<");
    assert_contains(curves, ">no-tta (n = 3)<");
    free(curves);
    expect_ablate(0, "trial", "study.ini", "--device=cpu", "--save=predictions", "--out=a/b");
    assert_true(file_is_regular("a/b/baseline-seed0.logits.npy"));
}

static void several_jobs_give_the_same_results_marked_as_shared(void **state) {
    (void)state;
    write_experiment("[trick.flip]\n[ablation]\noff = flip\n");
    run_on_cpu(0, "--out", "alone");
    run_on_cpu(0, "--jobs", "2");
    assert_table(FOLDER, table_of("alone"));
    assert_true(json_is_true(json_object_get(record_of(FOLDER, "baseline", 0), "shared")));
}

static void a_crash_hang_or_nan_costs_one_trial(void **state) {
    (void)state;
    write_experiment("[setting.crash]\ntrick.fault.mode = crash\n"
                     "[setting.nan]\ntrick.fault.mode = nan\n"
                     "[setting.fail]\ntrick.fault.mode = fail\n"
                     "[setting.hang]\ntrick.fault.mode = hang\n"
                     "experiment.timeout = 1\nexperiment.seeds = 1..1\n");
    run_study(1);
    static const char *const cases[][3] = {{"crash", "crashed", "SIGABRT"},
                                           {"nan", "diverged", "finite"},
                                           {"fail", "crashed", "the device is gone"},
                                           {"hang", "timeout", "within 1 s"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const json_t *record = record_of(FOLDER, cases[i][0], 1);
        assert_string_equal(text_in(record, "status"), cases[i][1]);
        assert_contains(text_in(record, "cause"), cases[i][2]);
        const json_t *row = row_of(FOLDER, cases[i][0]);
        assert_true(number_in(row, "failed") == 1 && number_in(row, "n") == (i < 3 ? 2 : 0));
    }
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 3);
    char *log = log_of(FOLDER, record_of(FOLDER, "crash", 1));
    assert_contains(log, "last words");
    free(log);
    assert_int_equal(count_living(), 0);
}

static void a_crash_spares_the_settings_that_shared_its_training(void **state) {
    (void)state;
    write_experiment("[setting.late]\ntrick.late_fault.mode = crash\n");
    run_study(1);
    assert_string_equal(text_in(record_of(FOLDER, "late", 1), "status"), "crashed");
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 3);
    assert_int_equal(count_records(FOLDER, NULL), 6);
}

static void a_crash_in_setup_costs_only_that_setting(void **state) {
    (void)state;
    write_experiment("[setting.broken]\ntrick.fault.mode = crash_in_setup\n");
    assert_contains(run_on_cpu(1, "--seeds", "7")->err, "Stopped broken early");
    assert_int_equal(count_records(FOLDER, "broken"), 5);
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 7);
}

static void bad_input_is_found_before_any_training(void **state) {
    (void)state;
    write_experiment("[setting.last]\ntrick.fault.mode = refuse\n");
    assert_contains(run_study(2)->err, "setting 'last': ");
    write_experiment("");
    assert_contains(run_on_cpu(2, "--set", "train.batch_size=17")->err, "17");
    assert_contains(run_on_cpu(2, "--kernels", "abacus")->err, "abacus");
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    assert_contains(expect_ablate(2, "run", "study.ini", "--device", "cuda:GPU-0")->err,
                    "ablate: ");
    unsetenv("CUDA_VISIBLE_DEVICES");
    assert_int_equal(truncate(IMAGES, 100), 0);
    assert_contains(run_study(2)->err, "truncated");
    assert_int_equal(remove(IMAGES), 0);
    assert_contains(run_study(2)->err, "ABLATE_DATA");
    assert_false(file_is_regular("trainings") || file_is_folder("runs"));
}

static void expect_trainings(size_t count, const char *reason) {
    write_file("trainings", "");
    assert_contains(run_on_cpu(0, "--seeds", "1")->err, reason);
    assert_int_equal(count_lines("trainings"), count);
}

static void rebuilt_plugins_and_other_data_never_pool(void **state) {
    (void)state;
    write_file("table.txt", "one");
    write_experiment("file = table.txt\n");
    expect_trainings(1, "Ran 1 trial");
    rebuild("mine/late_fault.so");
    expect_trainings(0, "Nothing to run");
    rebuild("mine/fault.so");
    expect_trainings(1, "trick fault changed");
    write_images(IMAGES, 5);
    expect_trainings(1, "data mnist/train-images-idx3-ubyte changed");
    write_file("table.txt", "two");
    expect_trainings(1, "file table.txt changed");
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 1);

    assert_int_equal(rename("data", "moved"), 0);
    setenv("ABLATE_DATA", "moved", 1);
    expect_trainings(0, "Nothing to run");
}

static void only_code_that_trains_counts_unless_it_is_accepted(void **state) {
    (void)state;
    write_experiment("");
    copy_file("bin/ablate", ABLATE_PROGRAM);
    static const char *const plugins[] = {"backends/cpu", "datasets/mnist", "models/airbench",
                                          "optimizers/sgd", "schedules/constant"};
    for (size_t i = 0; i < COUNT_OF(plugins); i++) {
        char *from = string_printf(ABLATE_BUILD_DIR "/plugins/%s.so", plugins[i]);
        char *to = string_printf("bin/plugins/%s.so", plugins[i]);
        copy_file(to, from);
        free(to);
        free(from);
    }
    const char *const words[] = {"bin/ablate", "run", "study.ini", "--seeds=1", NULL};
    expect_end(0, process_start(words));
    rebuild("bin/ablate");
    assert_contains(expect_end(0, process_start(words))->err, "Nothing to run");
    rebuild("bin/plugins/backends/cpu.so");
    const process *afresh = expect_end(0, process_start(words));
    assert_contains(afresh->err, "backend cpu changed");
    assert_contains(afresh->err, "--accept-rebuild");
    assert_lacks(afresh->out, "different builds");
    assert_int_equal(count_lines("trainings"), 2);

    const char *const accepting[] = {"bin/ablate",       "run", "study.ini", "--seeds=2",
                                     "--accept-rebuild", NULL};
    for (int i = 0; i < 2; i++) {
        rebuild("bin/plugins/optimizers/sgd.so");
        assert_contains(expect_end(0, process_start(accepting))->out, "different builds");
        assert_contains(expect_end(0, process_start(words))->err, "Nothing to run");
        assert_int_equal(count_lines("trainings"), 3);
    }
    rebuild("mine/fault.so");
    assert_contains(expect_end(0, process_start(accepting))->err, "trick fault changed");
    assert_int_equal(count_lines("trainings"), 5);
}

static process start_until_it_hangs(void) {
    write_experiment("mode = hang\n");
    write_file("pids", "");
    process run = start_ablate("run", "study.ini", "--device=cpu");
    await_lines("pids", 1);
    return run;
}

static void a_new_worker_never_runs_a_plugin_rebuilt_in_mid_run(void **state) {
    (void)state;
    process run = start_until_it_hangs();
    rebuild("mine/fault.so");
    kill(noted_pid(0), SIGKILL);
    assert_contains(expect_end(1, run)->err, "fault.so changed during the run");
    assert_int_equal(count_lines("trainings"), 2);
}

static void a_busy_worker_ends_with_its_runner(void **state) {
    (void)state;
    static const int signals[] = {SIGINT, SIGKILL};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        process run = start_until_it_hangs();
        char *path = string_printf("/proc/%d/maps", (int)run.pid);
        char *mapped = read_file(path);
        assert_lacks(mapped, "/backends/");
        free(mapped);
        free(path);
        kill(run.pid, signals[i]);
        expect_end(128 + signals[i], run);
        await_none_living();
        assert_int_equal(count_records(FOLDER, NULL), 1);
    }
}

static void the_run_ends_only_when_no_worker_comes_back(void **state) {
    (void)state;
    write_experiment("mode = hang\nseed = 0\n[setting.other]\ntrick.fault.seed = 2\n");
    process run = start_ablate("run", "study.ini", "--device=cpu", "--jobs=2", "--seeds=4");
    await_lines("pids", 2);
    assert_int_equal(rename("mine", "gone"), 0);
    write_file("mine/broken.so", "not a plugin");
    kill(noted_pid(0), SIGKILL);
    kill(noted_pid(1), SIGKILL);
    const process *ended = expect_end(1, run);
    assert_contains(ended->err, "Going on without cpu");
    assert_contains(ended->err, "broken.so");
}

static void a_plugin_may_be_overwritten_while_it_is_loaded(void **state) {
    (void)state;
    write_experiment("");
    process run = start_ablate("run", "study.ini", "--device=cpu", "--seeds=40");
    await_lines("trainings", 1);
    write_file("mine/fault.so", "");
    expect_end(0, run);
    assert_true(number_in(row_of(FOLDER, "baseline"), "n") == 40);
}

static void write_picture(int number) {
    static const uint8_t two_pixels[] = {
        137, 80, 78,  71,  13,  10, 26, 10,  0,   0,  0,  13,  73,  72,  68, 82, 0,
        0,   0,  2,   0,   0,   0,  1,  8,   0,   0,  0,  0,   209, 73,  32, 86, 0,
        0,   0,  11,  73,  68,  65, 84, 120, 156, 99, 96, 248, 15,  0,   1,  2,  1,
        0,   66, 190, 188, 104, 0,  0,  0,   0,   73, 69, 78,  68,  174, 66, 96, 130};
    char *path = string_printf("pictures/%d/%d.png", number % 2, number);
    write_bytes(path, two_pixels, sizeof two_pixels);
    free(path);
}

static void a_new_worker_never_trains_on_pictures_added_in_mid_run(void **state) {
    (void)state;
    for (int i = 0; i < 20; i++) {
        write_picture(i);
    }
    write_file(
        "study.ini",
        "[experiment]\nextends = recipes/mlp.ini\nseeds = 3\n[dataset]\nname = image_folder\npath "
        "= pictures\n"
        "[model]\nwidths = 4\n[train]\nsteps = 2\nbatch_size = 2\n[trick.fault]\nmode = hang\n");
    process run = start_ablate("run", "study.ini", "--device=cpu");
    await_lines("pids", 1);
    write_picture(20);
    kill(noted_pid(0), SIGKILL);
    assert_contains(expect_end(1, run)->err, "data image_folder changed during the run");
}

static void a_shard_that_is_overwritten_in_place_counts(void **state) {
    (void)state;
    write_file("text.txt",
               "It was the best of times, it was the worst of times, it was the age of wisdom.");
    expect_ablate(0, "data", "prepare", "tokens", "text.txt", "--out=shards",
                  "--set=dataset.test_share=0.5");
    write_file("study.ini",
               "[experiment]\nextends = recipes/lm-bytes.ini\nseeds = 1\n[dataset]\npath = "
               "shards\ncontext = 8\n"
               "[model]\nwidth = 16\ndepth = 1\nheads = 1\n[train]\nsteps = 2\nbatch_size = 2\n");
    expect_ablate(0, "run", "study.ini", "--device=cpu");
    FILE *shard = fopen("shards/train-00000.bin", "r+e");
    assert_true(shard && fputc('A', shard) == 'A' && fclose(shard) == 0);
    assert_contains(expect_ablate(0, "run", "study.ini", "--device=cpu")->err,
                    "data train-00000.bin changed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        built_in_test(one_worker_runs_all_and_prediction_tricks_share_a_training),
        built_in_test(a_trick_that_starts_too_late_draws_a_warning),
        built_in_test(check_refuses_a_batch_that_the_limit_cannot_fill),
        built_in_test(files_can_be_saved_afterwards_and_curves_reach_the_report),
        built_in_test(several_jobs_give_the_same_results_marked_as_shared),
        built_in_test(a_crash_hang_or_nan_costs_one_trial),
        built_in_test(a_crash_spares_the_settings_that_shared_its_training),
        built_in_test(a_crash_in_setup_costs_only_that_setting),
        built_in_test(bad_input_is_found_before_any_training),
        built_in_test(rebuilt_plugins_and_other_data_never_pool),
        built_in_test(only_code_that_trains_counts_unless_it_is_accepted),
        built_in_test(a_new_worker_never_runs_a_plugin_rebuilt_in_mid_run),
        built_in_test(a_busy_worker_ends_with_its_runner),
        built_in_test(the_run_ends_only_when_no_worker_comes_back),
        built_in_test(a_plugin_may_be_overwritten_while_it_is_loaded),
        built_in_test(a_new_worker_never_trains_on_pictures_added_in_mid_run),
        built_in_test(a_shard_that_is_overwritten_in_place_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
