#include "run/built_in.h"

enum { SIDE = 12, EXAMPLES = 16 };

void write_images(const char *path, unsigned shade) {
    uint8_t bytes[16 + (EXAMPLES * SIDE * SIDE)] = {
        [2] = 8, 3, [7] = EXAMPLES, [11] = SIDE, [15] = SIDE};
    for (size_t i = 16; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)((i * i / 7) + shade);
    }
    write_bytes(path, bytes, sizeof bytes);
}

void write_experiment(const char *more) {
    static const char *const groups[] = {"filters", "head", "biases", "stem_bias"};
    text content = {0};
    text_add(&content,
             "[experiment]\nseeds = 3\nmetric = loss\n[dataset]\nname = mnist\n"
             "[model]\nname = airbench\nwidths = 8\n[train]\nsteps = 2\nbatch_size = 8\n");
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        text_printf(&content, "[optimizer.%s]\nname = sgd\nlr = 0.001\n", groups[i]);
    }
    text_printf(&content, "[trick.fault]\n%s", more);
    write_file("study.ini", content.data);
    text_free(&content);
}

int built_in_enter(void **state) {
    int failed = scratch_enter(state);
    static const uint8_t labels[8 + EXAMPLES] = {[2] = 8, 1, [7] = EXAMPLES, 1, 2, 3, 4, 5};
    write_images(IMAGES, 0);
    write_images("data/mnist/t10k-images-idx3-ubyte", 1);
    write_bytes("data/mnist/train-labels-idx1-ubyte", labels, sizeof labels);
    write_bytes("data/mnist/t10k-labels-idx1-ubyte", labels, sizeof labels);
    copy_file("mine/fault.so", FAULT_PLUGIN);
    copy_file("mine/late_fault.so", LATE_FAULT_PLUGIN);
    setenv("ABLATE_DATA", "data", 1);
    setenv("ABLATE_PLUGIN_PATH", "mine", 1);
    return failed;
}

void rebuild(const char *plugin) {
    copy_file("rebuilt", plugin);
    FILE *file = fopen("rebuilt", "ae");
    fputc('x', file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(rename("rebuilt", plugin), 0);
}
