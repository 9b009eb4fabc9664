/* Every op of a GPU back end, on each of its kernel paths, against the CPU's. See --help. */
#include "base/clock.h"
#include "base/memory.h"
#include "cli/flags.h"
#include "ops/compare.h"
#include "ops/devices.h"
#include "ops/shapes.h"

enum { SKIPPED = 77, LISTED_FAILURES = 12 };

typedef struct test_options {
    const char *device;
    cli_words kernels, ops, skipped;
    int size;
    int64_t seed, first, last, details;
    bool bare, verbose;
} test_options;

static const char *const size_names[] = {"small", "medium", "large", NULL};

static const ablate_option flags[] = {
    {CLI_FLAG("device NAME", test_options, device, TEXT), .preset = "cuda",
     .help = "The device to test"},
    {CLI_FLAG("kernels NAME", test_options, kernels, WORDS),
     .help = "Only this kernel path (default: each that the device has)"},
    {CLI_FLAG("op NAME", test_options, ops, WORDS), .help = "Only this op"},
    {CLI_FLAG("skip NAME", test_options, skipped, WORDS), .help = "Not this op"},
    {CLI_FLAG("size", test_options, size, CHOICE), .preset = "large", .choices = size_names,
     .help = "The largest cases to run"},
    {CLI_FLAG("first N", test_options, first, INT), .help = "Start at this case"},
    {CLI_FLAG("last N", test_options, last, INT), .preset = "1000000",
     .help = "End with this case"},
    {CLI_FLAG("seed N", test_options, seed, INT), .preset = "1", .help = "Of the inputs"},
    {CLI_FLAG("details N", test_options, details, INT), .preset = "2",
     .help = "Failures to show in full, for each op and path"},
    {CLI_FLAG("bare", test_options, bare, SWITCH),
     .help = "An allocation for each buffer and no guards, for compute-sanitizer"},
    {CLI_FLAG("verbose", test_options, verbose, SWITCH), .help = "Name each case before it runs"},
    {0},
};

typedef struct tally {
    int cases, failures;
    double worst; /* among the cases that passed */
    size_t failed[LISTED_FAILURES];
} tally;

typedef struct path {
    const char *name;
    test_device device;
    tally tallies[OP_COUNT];
} path;

typedef struct op_test {
    const test_options *options;
    comparison versus;
    path paths[4];
    size_t path_count;
    int failures;
} op_test;

static bool among(cli_words words, const char *name) {
    for (size_t i = 0; i < words.count; i++) {
        if (string_equal(words.items[i], name)) {
            return true;
        }
    }
    return false;
}

/* A path that the device lacks is skipped. */
static void open_paths(op_test *self) {
    const char *usual[] = {"hopper", "ampere", "general"};
    const cli_words given = self->options->kernels;
    const cli_words names = given.count ? given : (cli_words){usual, COUNT_OF(usual)};
    for (size_t i = 0; i < names.count && i < COUNT_OF(self->paths); i++) {
        path *next = &self->paths[self->path_count];
        ablate_error error;
        const ablate_status status = test_device_open(
            &next->device, (device_spec){self->options->device, names.items[i]}, &error);
        if (status != ABLATE_OK) {
            printf("%s: %s: %s\n", names.items[i],
                   status == ABLATE_BAD_INPUT ? "skipped" : "FAILED", error.message);
            self->failures += status != ABLATE_BAD_INPUT;
            continue;
        }
        const op_device *ops = &next->device.on.ops;
        printf("%s: %s\n", names.items[i], ops->backend->info(ops->handle)->name);
        next->name = names.items[i];
        next->device.on.bare = self->options->bare;
        self->path_count++;
    }
}

/* False once the device is lost. */
static bool judge_path(op_test *self, path *tested, size_t number, const char *description) {
    if (self->options->verbose) {
        printf("%s #%zu %s\n", tested->name, number, description);
    }
    text report = {0};
    const verdict result = comparison_judge(&self->versus, &tested->device.on, &report);
    tally *count = &tested->tallies[self->versus.item->op];
    count->cases++;
    if (result.failed) {
        if (count->failures < self->options->details || result.lost) {
            printf("FAILED %s #%zu %s\n%s", tested->name, number, description, report.data);
        }
        if (count->failures < LISTED_FAILURES) {
            count->failed[count->failures] = number;
        }
        count->failures++;
        self->failures++;
    } else {
        count->worst = fmax(count->worst, result.worst);
    }
    text_free(&report);
    return !result.lost;
}

static bool run_case(op_test *self, const op_case *item, size_t number) {
    char *description = case_describe(item);
    text report = {0};
    bool alive = true;
    const ablate_key key = ablate_random_key((uint64_t)self->options->seed, description);
    if (comparison_start(&self->versus, item, key, &report)) {
        for (size_t i = 0; alive && i < self->path_count; i++) {
            alive = judge_path(self, &self->paths[i], number, description);
        }
    } else {
        printf("FAILED reference #%zu %s\n%s", number, description, report.data);
        self->failures++;
    }
    text_free(&report);
    free(description);
    return alive;
}

static size_t run_cases(op_test *self) {
    const test_options *options = self->options;
    const op_cases cases = cases_up_to((case_size)options->size);
    size_t done = 0;
    for (size_t i = (size_t)options->first; i < cases.count && i <= (size_t)options->last; i++) {
        const char *name = op_names[cases.items[i].op];
        if ((options->ops.count && !among(options->ops, name)) || among(options->skipped, name)) {
            continue;
        }
        done++;
        if (!run_case(self, &cases.items[i], i)) {
            printf("The device is lost. To go on: --first %zu --skip %s\n", i + 1, name);
            break;
        }
    }
    free(cases.items);
    return done;
}

static void print_summary(const path *tested) {
    printf("%s passed (cases, worst error as a share of the allowed):", tested->name);
    for (op_id op = 0; op < OP_COUNT; op++) {
        const tally *count = &tested->tallies[op];
        if (count->cases && !count->failures) {
            printf(" %s %d %.2f;", op_names[op], count->cases, count->worst);
        }
    }
    printf("\n");
    for (op_id op = 0; op < OP_COUNT; op++) {
        const tally *count = &tested->tallies[op];
        if (count->failures) {
            printf("%s FAILED %s in %d of %d:", tested->name, op_names[op], count->failures,
                   count->cases);
            for (int i = 0; i < count->failures && i < LISTED_FAILURES; i++) {
                printf(" #%zu", count->failed[i]);
            }
            printf("\n");
        }
    }
}

static int run(const void *options, cli_words operands) {
    (void)operands;
    const double start = clock_seconds();
    test_device cpu;
    ablate_error error;
    const ablate_status status = test_device_open(&cpu, (device_spec){"cpu"}, &error);
    if (status != ABLATE_OK) {
        return cli_finish(status, &error);
    }
    op_test self = {.options = options, .versus = {.reference = &cpu.on}};
    open_paths(&self);
    const size_t done = self.path_count ? run_cases(&self) : 0;
    for (size_t i = 0; i < self.path_count; i++) {
        print_summary(&self.paths[i]);
        test_device_close(&self.paths[i].device);
    }
    comparison_free(&self.versus);
    test_device_close(&cpu);
    if (!self.path_count && !self.failures) {
        return SKIPPED;
    }
    printf("seed %lld: %zu cases, %d failures, %.1f s\n", (long long)self.options->seed, done,
           self.failures, clock_seconds() - start);
    return self.failures || !done ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    static const cli_command command = {
        .name = "test_gpu_ops",
        .summary = "Compare every op of a GPU back end with the CPU's",
        .flags = flags,
        .options_size = sizeof(test_options),
        .example = "test_gpu_ops --kernels hopper --op convolve --size small",
    };
    (void)setvbuf(stdout, NULL, _IOLBF, 0); /* so that a crash or a hang loses no line */
    cli_parsed parsed;
    ablate_error error;
    const cli_words words = {(const char **)argv + 1, (size_t)argc - 1};
    int status = cli_finish(cli_parse(&parsed, &command, words, &error), &error);
    if (parsed.wants_help) {
        cli_print_help(stdout, &command);
    } else if (status == CLI_EXIT_DONE) {
        status = run(parsed.options, parsed.operands);
    }
    cli_parsed_free(&parsed, &command);
    return status;
}
