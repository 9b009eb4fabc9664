/* The data set `draws`, on made-up idx files. */
#include "base/file.h"
#include "base/memory.h"
#include "loader/registry.h"
#include "stats/near.h"

#include <ablate/random.h>

#include <string.h>

/* Class c has 4 (c + 1) images, so its size gives it away under any name. The images of a class
 * differ only by faint noise, so the nine largest components tell the classes apart. */
enum { CLASSES = 10, POOL = 220, HALF = POOL / 2, SIDE = 10, DIMENSIONS = 9 };

static void write_pool(const char *folder, uint32_t noise) {
    uint8_t images[16 + POOL * SIDE * SIDE] = {0, 0, 8, 3,    0, 0, 0, POOL,
                                               0, 0, 0, SIDE, 0, 0, 0, SIDE};
    uint8_t labels[8 + POOL] = {0, 0, 8, 1, 0, 0, 0, POOL};
    size_t image = 0;
    for (uint64_t label = 0; label < CLASSES; label++) {
        for (size_t copy = 0; copy < 4 * (label + 1); copy++, image++) {
            labels[8 + image] = (uint8_t)label;
            for (size_t i = 0; i < SIDE * SIDE; i++) {
                images[16 + image * SIDE * SIDE + i] =
                    (uint8_t)(ablate_random_below(label, i, 240) +
                              ablate_random_below(CLASSES + image, i, noise));
            }
        }
    }
    char *path = string_printf("data/%s/train-images-idx3-ubyte", folder);
    write_bytes(path, images, sizeof images);
    free(path);
    path = string_printf("data/%s/train-labels-idx1-ubyte", folder);
    write_bytes(path, labels, sizeof labels);
    free(path);
}

typedef struct loaded {
    registry *plugins;
    plugin_instance instance;
    ablate_data_shape shape;
    ablate_split train, test;
    ablate_error error;
} loaded;

/* `changes` is a JSON object of options. */
static ablate_status load(loaded *self, const char *changes) {
    *self = (loaded){.plugins = registry_new()};
    assert_int_equal(
        registry_add_folder(self->plugins, ABLATE_BUILD_DIR "/plugins/datasets", &self->error),
        ABLATE_OK);
    const plugin *source = registry_find(self->plugins, ABLATE_KIND_DATASET, "draws");
    json_t *config = json_pack("{s:i, s:i, s:i, s:i}", "side", 7, "dimensions", DIMENSIONS,
                               "train_rows", HALF, "test_rows", HALF);
    assert_int_equal(json_object_update_new(config, json_loads(changes, 0, NULL)), 0);
    const ablate_status status =
        plugin_instantiate(&self->instance, source, config, "", &self->error);
    json_decref(config);
    ablate_data data = {&self->shape, &self->train, &self->test};
    return status == ABLATE_OK
               ? source->hooks.dataset.load(self->instance.state, "data", &data, &self->error)
               : status;
}

static ablate_status draw(loaded *self, uint64_t seed) {
    return self->instance.plugin->hooks.dataset.draw(self->instance.state, seed, &self->error);
}

static void unload(loaded *self) {
    plugin_instance_destroy(&self->instance);
    registry_close(self->plugins);
}

static loaded drawn(const char *changes, uint64_t seed) {
    loaded self;
    assert_int_equal(load(&self, changes), ABLATE_OK);
    assert_int_equal(draw(&self, seed), ABLATE_OK);
    return self;
}

/* The test rows are numbered on from the training rows. */
static const float *row_of(const loaded *self, int row) {
    const float *inputs = row < HALF ? self->train.inputs : self->test.inputs;
    return inputs + (row % HALF) * self->shape.features;
}

static int32_t label_of(const loaded *self, int row) {
    return (row < HALF ? self->train.labels : self->test.labels)[row % HALF];
}

static double distance(const loaded *self, int a, int b) {
    double sum = 0;
    for (int i = 0; i < self->shape.features; i++) {
        sum += pow(row_of(self, a)[i] - row_of(self, b)[i], 2);
    }
    return sqrt(sum);
}

static void training_rows_are_white(void **state) {
    (void)state;
    write_pool("mnist", 16);
    loaded self = drawn("{\"dimensions\": 30, \"train_rows\": 77, \"test_rows\": 5}", 3);
    assert_int_equal(self.shape.kind, ABLATE_DATA_VECTORS);
    assert_int_equal(self.shape.features, 30);
    assert_true(self.shape.test_inputs_are_open);
    assert_int_equal(self.train.count, 77);
    assert_int_equal(self.test.count, 5);
    for (int i = 0; i < 30; i++) {
        for (int j = 0; j <= i; j++) {
            double sum = 0;
            double products = 0;
            for (int row = 0; row < 77; row++) {
                sum += row_of(&self, row)[i];
                products += (double)row_of(&self, row)[i] * row_of(&self, row)[j];
            }
            assert_near(sum / 77, 0, 1e-7);
            assert_near(products / 76, i == j, 1e-6);
        }
    }
    unload(&self);
}

static void no_image_is_drawn_twice_and_each_keeps_its_class(void **state) {
    (void)state;
    write_pool("mnist", 4);
    loaded self = drawn("{}", 301);
    for (int a = 0; a < POOL; a++) {
        for (int b = 0; b < a; b++) {
            assert_true(distance(&self, a, b) > 0);
            assert_int_equal(distance(&self, a, b) < 1, label_of(&self, a) == label_of(&self, b));
        }
    }
    unload(&self);
}

static void classes_are_renamed_by_a_permutation_for_each_seed(void **state) {
    (void)state;
    write_pool("mnist", 4);
    loaded self = drawn("{}", 0);
    bool seen[CLASSES][CLASSES] = {0};
    for (uint64_t seed = 0; seed < 100; seed++) {
        assert_int_equal(draw(&self, seed), ABLATE_OK);
        int sizes[CLASSES] = {0};
        for (int row = 0; row < POOL; row++) {
            assert_in_range(label_of(&self, row), 0, CLASSES - 1);
            sizes[label_of(&self, row)]++;
        }
        unsigned classes = 0;
        for (int name = 0; name < CLASSES; name++) {
            const int original = sizes[name] / 4 - 1;
            assert_in_range(original, 0, CLASSES - 1);
            classes |= 1U << (unsigned)original;
            seen[original][name] = true;
        }
        assert_int_equal(classes, (1U << CLASSES) - 1);
    }
    assert_null(memchr(seen, false, sizeof seen));
    unload(&self);
}

static bool same_rows(const loaded *a, const loaded *b) {
    bool same = true;
    for (int row = 0; row < POOL; row++) {
        same = same && label_of(a, row) == label_of(b, row);
        for (int i = 0; i < DIMENSIONS; i++) {
            same = same && row_of(a, row)[i] == row_of(b, row)[i];
        }
    }
    return same;
}

static void a_draw_depends_on_its_seed_alone(void **state) {
    (void)state;
    write_pool("mnist", 4);
    loaded first = drawn("{}", 7);
    loaded second = drawn("{}", 8);
    assert_false(same_rows(&first, &second));
    assert_int_equal(draw(&second, 7), ABLATE_OK);
    assert_true(same_rows(&first, &second));
    unload(&first);
    unload(&second);
}

static void collect(void *paths, const char *path) {
    strings_add(paths, path);
}

static void the_source_decides_the_files_and_where_they_are_fetched(void **state) {
    (void)state;
    const char *const cases[][2] = {{"{\"source\": \"fashion_mnist\"}", "fashion-mnist"},
                                    {"{\"source\": \"kmnist\"}", "kmnist"},
                                    {"{}", "mnist"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_pool(cases[i][1], 4);
        loaded self = drawn(cases[i][0], 0);
        const ablate_dataset *hooks = &self.instance.plugin->hooks.dataset;
        assert_string_equal(hooks->source(self.instance.state)->folder, cases[i][1]);
        strings paths = {0};
        hooks->files(self.instance.state, "data", collect, &paths);
        assert_int_equal(paths.count, 2);
        char *expected = string_printf("data/%s/train-labels-idx1-ubyte", cases[i][1]);
        assert_string_equal(paths.items[1], expected);
        free(expected);
        strings_free(&paths);
        unload(&self);
    }
}

static void impossible_draws_are_refused(void **state) {
    (void)state;
    write_pool("mnist", 1); /* ten different images */
    write_file("data/kmnist/train-images-idx3-ubyte", "<html>");
    const char *const cases[][2] = {
        {"{\"side\": 2}", "a side of 2 gives only 4 pixels"},
        {"{\"train_rows\": 9}", "whitening needs more than the 9 dimensions"},
        {"{\"train_rows\": 111}", "train_rows is 111, but a half of data/mnist/train-images"},
        {"{\"test_rows\": 111}", "test_rows is 111"},
        {"{\"source\": \"kmnist\"}", "kmnist/train-images-idx3-ubyte is not an idx file"},
    };
    loaded self;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(load(&self, cases[i][0]), ABLATE_BAD_INPUT);
        assert_contains(self.error.message, cases[i][1]);
        unload(&self);
    }
    assert_int_equal(load(&self, "{\"dimensions\": 10}"), ABLATE_OK);
    assert_int_equal(draw(&self, 1), ABLATE_BAD_INPUT);
    assert_contains(self.error.message, "vary in only 9 directions");
    unload(&self);
}

static void advice_on_missing_files_names_the_source(void **state) {
    (void)state;
    assert_int_equal(setenv("ABLATE_DATA", "data", 1), 0);
    process ended = run_ablate("data", "fetch", "draws", "--set", "dataset.source=kmnist");
    assert_status(ended, 2);
    assert_contains(ended.err, "'ablate data import draws --set dataset.source=kmnist FILE'");
    process_free(&ended);
    ended = run_ablate("data", "import", "draws", "--set", "dataset.source=kmnist", ".");
    assert_status(ended, 2);
    assert_true(file_is_folder("data/kmnist"));
    assert_false(file_is_folder("data/mnist"));
    process_free(&ended);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(training_rows_are_white),
        scratch_test(no_image_is_drawn_twice_and_each_keeps_its_class),
        scratch_test(classes_are_renamed_by_a_permutation_for_each_seed),
        scratch_test(a_draw_depends_on_its_seed_alone),
        scratch_test(the_source_decides_the_files_and_where_they_are_fetched),
        scratch_test(impossible_draws_are_refused),
        scratch_test(advice_on_missing_files_names_the_source),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
