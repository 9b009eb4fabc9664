/* The GPU's transformer ops against the CPU's. Each case runs twice on each kernel path, in
 * poisoned memory between guards. Arguments name the cases to run; without any, all run. */
#include "pass.h"

#include "base/memory.h"
#include "ops/devices.h"
#include "support/slope.h"

#include <string.h>

enum { SKIPPED = 77 };

/* replicas, sequences, context, vocabulary, width, heads, mlp_width, logit_rows */
static const pass_case cases[] = {
    {"bytes", {1, 8, 256, 256, 128, 4, 384}},
    {"tiny", {1, 1, 3, 5, 4, 1, 3}, .noisy = true},
    {"ragged", {3, 3, 37, 257, 30, 3, 45}},
    {"accumulated", {2, 5, 100, 300, 72, 3, 200}, .accumulate = true},
    {"chunks-of-rows", {2, 3, 150, 1000, 64, 2, 64, 200}},
    {"chunks-of-replicas", {5, 2, 96, 700, 96, 2, 130, 400}, .accumulate = true},
    {"scoring", {1, 7, 90, 515, 200, 5, 333, 256}, .scoring = true},
    {"hopeless", {1, 2, 70, 333, 64, 1, 64}, .logit_size = 24, .noisy = true},
    {"shut-gates", {1, 2, 70, 100, 64, 1, 128}, .shut_gates = true},
    {"lm20m", {1, 2, 1024, 32000, 320, 5, 896}},
    {"many-tiles", {2, 90, 200, 100, 64, 2, 192}},
    {"many-pieces", {3, 2, 200, 50257, 48, 1, 64}},
    {"width-384", {2, 3, 200, 2000, 384, 6, 1024}},
    {"width-512", {1, 5, 300, 2000, 512, 4, 1408}},
    {"width-768", {1, 5, 300, 2000, 768, 12, 2048}},
    {"width-2304", {1, 1, 130, 500, 2304, 18, 320}},
};

/* Errors are |gpu - cpu| / |cpu|. Rounding to bf16 comes to about 1%. A row's error is measured
 * against the larger of that row and a typical one. */
static double tolerance_of(const pass_case *item, const pass_output *output) {
    if (strncmp(output->name, "losses", 6) == 0) {
        return 0.005;
    }
    return item->noisy ? 0.15 : 0.03;
}
#define ROW_TOLERANCES 6

typedef struct errors {
    double whole, worst_row;
    int64_t row;
} errors;

static errors measure(const pass_output *found, const pass_output *expected) {
    double squares = 0;
    for (int64_t i = 0; i < expected->rows * expected->columns; i++) {
        squares += (double)expected->values[i] * expected->values[i];
    }
    errors result = {0};
    for (int64_t row = 0; row < expected->rows; row++) {
        double own = 0;
        double wrong = 0;
        for (int64_t i = row * expected->columns; i < (row + 1) * expected->columns; i++) {
            const double difference = (double)found->values[i] - expected->values[i];
            own += (double)expected->values[i] * expected->values[i];
            wrong += difference * difference;
        }
        result.whole += wrong / squares;
        const double error = sqrt(wrong / fmax(own, squares / (double)expected->rows));
        if (!(error <= result.worst_row) && !isnan(result.worst_row)) {
            result.worst_row = error;
            result.row = row;
        }
    }
    result.whole = sqrt(result.whole);
    return result;
}

static int compare(const pass_case *item, const pass_record *first, const pass_record *second,
                   const pass_record *expected) {
    int faults = 0;
    errors worst = {0};
    for (int i = 0; i < expected->count; i++) {
        const pass_output *output = &first->outputs[i];
        const errors found = measure(output, &expected->outputs[i]);
        const double allowed = tolerance_of(item, output);
        if (!(found.whole <= allowed && found.worst_row <= ROW_TOLERANCES * allowed)) {
            printf("  FAILED %s: off by %.3g, and by %.3g in row %lld of %lld\n", output->name,
                   found.whole, found.worst_row, (long long)found.row, (long long)output->rows);
            faults++;
        }
        faults += !slope_is_one(output->name, output->values, expected->outputs[i].values,
                                output->rows * output->columns);
        if (memcmp(output->values, second->outputs[i].values,
                   (size_t)(output->rows * output->columns) * sizeof(float)) != 0) {
            printf("  FAILED %s: the second run differs\n", output->name);
            faults++;
        }
        worst.whole = fmax(worst.whole, found.whole);
        worst.worst_row = fmax(worst.worst_row, found.worst_row);
    }
    printf("worst error %.4f, of a row %.4f\n", worst.whole, worst.worst_row);
    return faults;
}

static int judge(test_device *gpu, const pass_case *item, const pass_record *expected) {
    const op_device *ops = &gpu->on.ops;
    printf("%-20s %-8s", item->name, ops->backend->info(ops->handle)->kernels);
    pass_record first = pass_run(&gpu->on, item);
    pass_record second = pass_run(&gpu->on, item);
    ablate_error error;
    if (ops->backend->wait(ops->handle, &error) != ABLATE_OK) {
        printf("FAILED: %s\n", error.message);
        exit(EXIT_FAILURE);
    }
    int faults = compare(item, &first, &second, expected);
    overrun stray;
    if (fixture_find_overrun(&gpu->on, &stray)) {
        printf("  FAILED: a write %td bytes outside buffer %zu\n", stray.distance, stray.buffer);
        faults++;
    }
    pass_record_free(&first);
    pass_record_free(&second);
    return faults;
}

static bool is_wanted(const pass_case *item, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], item->name) == 0) {
            return true;
        }
    }
    return argc == 1;
}

int main(int argc, char **argv) {
    (void)setvbuf(stdout, NULL, _IONBF, 0); /* so that a crash or a hang shows its case */
    const char *const paths[] = {"ampere", "hopper"};
    test_device gpus[COUNT_OF(paths)];
    size_t gpu_count = 0;
    ablate_error error;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const device_spec spec = {.name = "cuda", .kernels = paths[i]};
        const ablate_status status = test_device_open(&gpus[gpu_count], spec, &error);
        if (status != ABLATE_OK) {
            printf("%s: %s: %s\n", paths[i], status == ABLATE_BAD_INPUT ? "skipped" : "FAILED",
                   error.message);
        }
        if (status == ABLATE_FAILED) {
            return EXIT_FAILURE;
        }
        gpu_count += status == ABLATE_OK;
    }
    if (gpu_count == 0) {
        return SKIPPED;
    }
    test_device cpu;
    if (test_device_open(&cpu, (device_spec){"cpu"}, &error) != ABLATE_OK) {
        printf("FAILED: %s\n", error.message);
        return EXIT_FAILURE;
    }
    int faults = 0;
    int done = 0;
    for (const pass_case *item = cases; item < cases + COUNT_OF(cases); item++) {
        if (is_wanted(item, argc, argv)) {
            pass_record expected = pass_run(&cpu.on, item);
            for (size_t i = 0; i < gpu_count; i++) {
                faults += judge(&gpus[i], item, &expected);
            }
            pass_record_free(&expected);
            done++;
        }
    }
    for (size_t i = 0; i < gpu_count; i++) {
        test_device_close(&gpus[i]);
    }
    test_device_close(&cpu);
    printf("%d cases, %d faults\n", done, faults);
    return faults == 0 && done > 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
