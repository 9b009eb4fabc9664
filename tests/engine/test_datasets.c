/* The data sets' readers, on whole, missing, damaged and fuzzed files. */
#include "rig.h"

#include "data/reader.h"
#include "data/set.h"

#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

typedef struct reading {
    registry *plugins;
    dataset data;
    ablate_error error;
} reading;

static ablate_status read_again(reading *self, const char *name) {
    self->plugins = self->plugins ? self->plugins : rig_registry();
    dataset_free(&self->data);
    const plugin *source = registry_find(self->plugins, ABLATE_KIND_DATASET, name);
    assert_non_null(source);
    assert_int_equal(plugin_instantiate(&self->data.source, source, NULL, "", &self->error),
                     ABLATE_OK);
    return dataset_read(&self->data, "data", &self->error);
}

static void assert_refused(reading *self, const char *name, const char *file, const char *words) {
    assert_int_equal(read_again(self, name), ABLATE_BAD_INPUT);
    assert_contains(self->error.message, file);
    assert_contains(self->error.message, words);
}

static void finish(reading *self) {
    dataset_free(&self->data);
    registry_close(self->plugins);
}

static const uint8_t idx_images[] = {0, 0, 8, 3, 0, 0, 0, 2, 0, 0, 0, 2,  0,  0,
                                     0, 3, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
static const uint8_t idx_labels[] = {0, 0, 8, 1, 0, 0, 0, 2, 9, 4};
static const char *const idx_names[] = {"train-images-idx3-ubyte", "train-labels-idx1-ubyte",
                                        "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"};

static void write_idx(const char *folder, bool gzipped) {
    for (size_t i = 0; i < COUNT_OF(idx_names); i++) {
        char *path = string_printf("%s/%s%s", folder, idx_names[i], gzipped ? ".gz" : "");
        const uint8_t *bytes = i % 2 ? idx_labels : idx_images;
        const size_t count = i % 2 ? sizeof idx_labels : sizeof idx_images;
        (void)unlink(path); /* some file systems wait for the disk when a file is overwritten */
        write_bytes(path, bytes, gzipped ? 0 : count);
        if (gzipped) {
            gzFile stream = gzopen(path, "ab");
            assert_int_equal(gzwrite(stream, bytes, (unsigned)count), count);
            assert_int_equal(gzclose(stream), Z_OK);
        }
        free(path);
    }
}

static void poke(const char *path, long offset, uint8_t byte) {
    FILE *file = fopen(path, "r+be");
    assert_non_null(file);
    assert_int_equal(fseek(file, offset, SEEK_SET), 0);
    assert_int_equal(fputc(byte, file), byte);
    assert_int_equal(fclose(file), 0);
}

static long size_of(const char *path) {
    struct stat facts;
    assert_int_equal(stat(path, &facts), 0);
    return facts.st_size;
}

static void idx_files_are_read_plain_or_gzipped(void **state) {
    (void)state;
    write_idx("data/mnist", false);
    write_idx("data/fashion-mnist", true);
    reading self = {0};
    const char *const names[] = {"mnist", "fashion_mnist"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_int_equal(read_again(&self, names[i]), ABLATE_OK);
        assert_int_equal(self.data.shape.height, 2);
        assert_int_equal(self.data.shape.width, 3);
        assert_int_equal(self.data.train.count, 2);
        assert_memory_equal(self.data.train.inputs, idx_images + 16, 12);
        assert_memory_equal(self.data.test.labels, ((int32_t[]){9, 4}), 2 * sizeof(int32_t));
    }
    finish(&self);
}

static void damaged_idx_files_are_named(void **state) {
    (void)state;
    reading self = {0};
    assert_refused(&self, "mnist", "data/mnist/train-images-idx3-ubyte", "No such file");
    const char *const images = "data/mnist/t10k-images-idx3-ubyte";
    const char *const labels = "data/mnist/train-labels-idx1-ubyte";
    const struct {
        const char *path;
        long offset; /* of a byte to change */
        uint8_t byte;
        long size; /* to cut the file to; 0: none */
        const char *words;
    } cases[] = {
        {images, 0, '<', 0, "not an idx file of images"},
        {images, 0, 0, 10, "truncated"},
        {images, 0, 0, 27, "truncated"},
        {images, 4, 0x7f, 0, "truncated"},
        {images, 28, 0, 0, "longer than its header says"},
        {images, 11, 0, 0, "axis 1 has the size 0"},
        {images, 11, 1, 22, "but the training images have 2 x 3"},
        {labels, 9, 10, 0, "image 1 has the label 10"},
        {labels, 7, 1, 9, "1 labels for the 2 images"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_idx("data/mnist", false);
        poke(cases[i].path, cases[i].offset, cases[i].byte);
        assert_true(!cases[i].size || truncate(cases[i].path, cases[i].size) == 0);
        assert_refused(&self, "mnist", cases[i].path, cases[i].words);
    }

    const char *const packed = "data/fashion-mnist/train-images-idx3-ubyte.gz";
    write_idx("data/fashion-mnist", true);
    poke(packed, size_of(packed) - 8, 0); /* the checksum */
    assert_refused(&self, "fashion_mnist", packed, "does not unpack");
    write_idx("data/fashion-mnist", true);
    assert_int_equal(truncate(packed, size_of(packed) - 4), 0);
    assert_refused(&self, "fashion_mnist", packed, "truncated");
    finish(&self);
}

/* Changes a few bytes of a file, and sometimes its length. */
static void mutate(const char *path, ablate_key key) {
    const uint32_t size = (uint32_t)size_of(path);
    const uint8_t telling[] = {0, 1, 0x7f, 0xff, (uint8_t)ablate_random_bits(key, 0)};
    for (uint32_t i = ablate_random_below(key, 1, 4); i > 0; i--) {
        poke(path, ablate_random_below(key, 10 + i, size),
             telling[ablate_random_below(key, 20 + i, sizeof telling)]);
    }
    if (ablate_random_below(key, 2, 4) == 0) {
        assert_int_equal(truncate(path, ablate_random_below(key, 3, size + 8)), 0);
    }
}

/* What is accepted must be whole: the sanitizers watch its last byte being read. */
static bool read_or_refuse(reading *self, const char *name) {
    const ablate_status status = read_again(self, name);
    if (status != ABLATE_OK) {
        assert_int_equal(status, ABLATE_BAD_INPUT);
        assert_contains(self->error.message, "data/");
        return false;
    }
    const ablate_data_shape *shape = &self->data.shape;
    const int64_t bytes = self->data.test.count * shape->height * shape->width * shape->channels;
    (void)((const volatile uint8_t *)self->data.test.inputs)[bytes - 1];
    return true;
}

static void fuzzed_idx_files_are_read_or_refused(void **state) {
    (void)state;
    reading self = {0};
    enum { ROUNDS = 1000 };
    int accepted = 0;
    for (uint64_t round = 0; round < ROUNDS; round++) {
        const bool gzipped = round % 2;
        const char *folder = gzipped ? "data/fashion-mnist" : "data/mnist";
        char *path =
            string_printf("%s/%s%s", folder, idx_names[round / 2 % 4], gzipped ? ".gz" : "");
        write_idx(folder, gzipped);
        mutate(path, ablate_random_key(round, "fuzz"));
        accepted += read_or_refuse(&self, gzipped ? "fashion_mnist" : "mnist");
        free(path);
    }
    assert_in_range(accepted, ROUNDS / 10, ROUNDS / 2);
    finish(&self);
}

enum { CIFAR_RECORD = 3073, CIFAR_FILE = 10000 * CIFAR_RECORD };
#define CIFAR_FOLDER "data/cifar-10-batches-bin/"

/* Files that are all holes: black images of class 0. */
static void write_cifar(void) {
    for (int i = 0; i < 6; i++) {
        char *path = i ? string_printf(CIFAR_FOLDER "data_batch_%d.bin", i)
                       : string_copy(CIFAR_FOLDER "test_batch.bin");
        write_file(path, "");
        assert_int_equal(truncate(path, CIFAR_FILE), 0);
        free(path);
    }
}

static void cifar10_is_read_and_interleaved(void **state) {
    (void)state;
    write_cifar();
    poke(CIFAR_FOLDER "data_batch_3.bin", 77L * CIFAR_RECORD, 6);
    poke(CIFAR_FOLDER "data_batch_3.bin", 77L * CIFAR_RECORD + 1 + 1024 + 5 * 32 + 9, 200);
    poke(CIFAR_FOLDER "test_batch.bin", CIFAR_FILE - 1, 100);
    reading self = {0};
    assert_int_equal(read_again(&self, "cifar10"), ABLATE_OK);
    const uint8_t *train = self.data.train.inputs;
    const uint8_t *test = self.data.test.inputs;
    assert_int_equal(self.data.train.count, 50000);
    assert_int_equal(self.data.train.labels[20077], 6);
    assert_memory_equal(train + ((20077 * 32 + 5) * 32 + 9) * 3, ((uint8_t[]){0, 200, 0}), 3);
    assert_memory_equal(test + 10000 * 3072 - 3, ((uint8_t[]){0, 0, 100}), 3);
    finish(&self);
}

static ablate_status read_cifar100(reading *self, const char *labels) {
    json_t *config = json_pack("{s:s}", "labels", labels);
    const plugin *source = registry_find(self->plugins, ABLATE_KIND_DATASET, "cifar100");
    dataset_free(&self->data);
    assert_int_equal(plugin_instantiate(&self->data.source, source, config, "", &self->error),
                     ABLATE_OK);
    json_decref(config);
    return dataset_read(&self->data, "data", &self->error);
}

static void cifar100_has_fine_and_coarse_labels(void **state) {
    (void)state;
    const char *const train = "data/cifar-100-binary/train.bin";
    const char *const test = "data/cifar-100-binary/test.bin";
    const long record = CIFAR_RECORD + 1;
    write_file(train, "");
    write_file(test, "");
    assert_int_equal(truncate(train, 50000 * record), 0);
    assert_int_equal(truncate(test, 10000 * record), 0);
    poke(train, 43210 * record, 19);
    poke(train, 43210 * record + 1, 99);
    poke(test, 2 + 1024, 200);
    reading self = {.plugins = rig_registry()};
    assert_int_equal(read_cifar100(&self, "fine"), ABLATE_OK);
    assert_int_equal(self.data.shape.classes, 100);
    assert_int_equal(self.data.train.labels[43210], 99);
    assert_memory_equal(self.data.test.inputs, ((uint8_t[]){0, 200, 0}), 3);
    poke(train, 43211 * record, 20);
    assert_int_equal(read_cifar100(&self, "coarse"), ABLATE_BAD_INPUT);
    assert_contains(self.error.message, "image 43211 has the label 20, not 0 to 19");
    finish(&self);
}

/* The format has only a length and labels to get wrong. One whole file keeps the rounds short. */
static void damaged_cifar10_files_are_named(void **state) {
    (void)state;
    reading self = {0};
    const char *const first = CIFAR_FOLDER "data_batch_1.bin";
    assert_refused(&self, "cifar10", first, "No such file");
    for (uint64_t round = 0; round < 6; round++) {
        const ablate_key key = ablate_random_key(round, "fuzz");
        const long offset = ablate_random_below(key, 0, 10000) * (long)CIFAR_RECORD;
        write_file(first, "");
        assert_int_equal(truncate(first, round % 2 ? offset : CIFAR_FILE), 0);
        if (round % 2 == 0) {
            poke(first, offset, (uint8_t)(10 + ablate_random_below(key, 1, 246)));
        }
        assert_refused(&self, "cifar10", first, round % 2 ? "truncated" : "has the label");
    }
    finish(&self);
}

static void the_data_folder_and_its_files_are_known_without_reading(void **state) {
    (void)state;
    const struct {
        const char *data, *cache, *expected;
    } cases[] = {{"", "", "/home/ada/.cache/ablate"},
                 {"", "relative", "/home/ada/.cache/ablate"},
                 {"", "/cache", "/cache/ablate"},
                 {"data", "/cache", "data"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("HOME", "/home/ada", 1);
        setenv("ABLATE_DATA", cases[i].data, 1);
        setenv("XDG_CACHE_HOME", cases[i].cache, 1);
        char *folder = data_folder();
        assert_string_equal(folder, cases[i].expected);
        free(folder);
    }
    write_idx("data/mnist", true);
    write_file("data/mnist/t10k-labels-idx1-ubyte", "a plain file comes first");
    registry *plugins = rig_registry();
    data_sets sets = {0};
    data_set *set = NULL;
    ablate_error error;
    const plugin *mnist = registry_find(plugins, ABLATE_KIND_DATASET, "mnist");
    assert_int_equal(data_sets_open(&set, &sets, mnist, NULL, &error), ABLATE_OK);
    assert_int_equal(set->paths.count, 4);
    assert_string_equal(set->paths.items[0], "data/mnist/train-images-idx3-ubyte.gz");
    assert_string_equal(set->paths.items[3], "data/mnist/t10k-labels-idx1-ubyte");
    data_sets_free(&sets);
    registry_close(plugins);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(idx_files_are_read_plain_or_gzipped),
        scratch_test(damaged_idx_files_are_named),
        scratch_test(fuzzed_idx_files_are_read_or_refused),
        scratch_test(cifar10_is_read_and_interleaved),
        scratch_test(cifar100_has_fine_and_coarse_labels),
        scratch_test(damaged_cifar10_files_are_named),
        scratch_test(the_data_folder_and_its_files_are_known_without_reading),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
