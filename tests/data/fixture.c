#include "fixture.h"

#include "loader/option.h"
#include "toy.h"

#include <archive.h>
#include <archive_entry.h>
#include <string.h>

int data_enter(void **state) {
    const int failed = scratch_enter(state);
    setenv("ABLATE_DATA", "data", 1);
    setenv("ABLATE_OFFLINE", "1", 1);
    setenv("ABLATE_PLUGIN_PATH", TOY_FOLDER, 1);
    unsetenv("ABLATE_DATA_MIRROR");
    unsetenv("TOY_URLS");
    return failed;
}

void check_end(process started, int status, const char *words, const char *file, int line) {
    process_wait(&started);
    check_status(&started, status, file, line);
    char *all = string_printf("%s%s", started.out, started.err);
    check_contains(all, words, true, file, line);
    free(all);
    process_free(&started);
}

text bytes_of(const char *path) {
    text content = {0};
    ablate_error error;
    assert_int_equal(file_read(&content, path, SIZE_MAX, &error), ABLATE_OK);
    return content;
}

void pack(const char *archive, const char *const *paths) {
    write_file(archive, "");
    struct archive *writer = archive_write_new();
    assert_int_equal(archive_write_set_format_filter_by_ext(writer, archive), ARCHIVE_OK);
    assert_int_equal(archive_write_open_filename(writer, archive), ARCHIVE_OK);
    for (; *paths; paths++) {
        text content = bytes_of(*paths);
        struct archive_entry *entry = archive_entry_new();
        archive_entry_set_pathname(entry, *paths);
        archive_entry_set_filetype(entry, AE_IFREG);
        archive_entry_set_size(entry, (la_int64_t)content.length);
        assert_int_equal(archive_write_header(writer, entry), ARCHIVE_OK);
        assert_int_equal(archive_write_data(writer, content.data, content.length), content.length);
        archive_entry_free(entry);
        text_free(&content);
    }
    assert_int_equal(archive_write_free(writer), ARCHIVE_OK);
}

void write_toy(void) {
    uint8_t *pixels = memory_new(TOY_BYTES, 1);
    for (size_t i = 0; i < TOY_BYTES; i++) {
        pixels[i] = toy_pixel(i);
    }
    write_bytes("plain/pixels.bin", pixels, TOY_BYTES);
    free(pixels);
    write_file("plain/labels.txt", TOY_LABELS);
    write_file("plain/note.txt", TOY_NOTE);
    write_file("plain/readme.html", "not wanted");
    pack("served/toy.tar.gz", (const char *const[]){"plain/readme.html", "plain/pixels.bin", NULL});
    write_bytes("served/labels.txt.gz", TOY_LABELS_GZIPPED, sizeof TOY_LABELS_GZIPPED - 1);
    write_file("served/note.txt", TOY_NOTE);
}

void assert_listing(const char *folder, const char *expected) {
    strings names = file_list(folder);
    char *found = strings_join(&names, " ");
    assert_string_equal(found, expected);
    free(found);
    strings_free(&names);
}

void assert_toy_is_whole(void) {
    assert_listing("data/toy", "labels.txt note.txt pixels.bin");
    process compared = process_run((const char *const[]){"diff", "-r", "-x", ".lock", "-x",
                                                         "readme.html", "plain", "data/toy", NULL});
    assert_status(compared, 0);
    process_free(&compared);
}

void write_study(const char *dataset_section) {
    char *content = string_printf("[experiment]\nseeds = 1\n[dataset]\n%s\n[model]\nname = mlp\n"
                                  "widths = 4\n[train]\nsteps = 2\nbatch_size = 2\n"
                                  "[optimizer.hidden]\nname = sgd\nlr = 0.001\n"
                                  "[optimizer.head]\nname = sgd\nlr = 0.001\n"
                                  "[optimizer.biases]\nname = sgd\nlr = 0.001\n",
                                  dataset_section);
    write_file("study.ini", content);
    free(content);
}

text make_npy(const char *type, const char *shape, const void *values, size_t bytes) {
    text file = {0};
    text_add_bytes(&file, "\x93NUMPY\1\0\x56\0", 10);
    char *header = string_printf("{'descr': '%.3s', 'fortran_order': %s, 'shape': %s, }", type,
                                 string_ends_with(type, "F") ? "True" : "False", shape);
    text_printf(&file, "%-85s\n", header);
    text_add_bytes(&file, values, bytes);
    free(header);
    return file;
}

void write_npy(const char *path, const char *type, const char *shape, const void *values,
               size_t bytes) {
    text file = make_npy(type, shape, values, bytes);
    write_bytes(path, file.data, file.length);
    text_free(&file);
}

void flip_byte(const char *path, long offset) {
    text content = bytes_of(path);
    content.data[offset]++;
    write_bytes(path, content.data, content.length);
    text_free(&content);
}

void write_mutant(const char *path, const void *bytes, size_t count, ablate_key key) {
    uint8_t *mutant = memcpy(memory_new(count, 1), bytes, count);
    const uint8_t telling[] = {0, 1, '9', ',', 0x7f, 0xff, (uint8_t)ablate_random_bits(key, 0)};
    for (uint32_t i = 1 + ablate_random_below(key, 1, 3); i > 0; i--) {
        mutant[ablate_random_below(key, 10 + i, (uint32_t)count)] =
            telling[ablate_random_below(key, 20 + i, sizeof telling)];
    }
    const bool cut = ablate_random_below(key, 2, 5) == 0;
    write_bytes(path, mutant, cut ? ablate_random_below(key, 3, (uint32_t)count) : count);
    free(mutant);
}

ablate_status read_dataset(reading *self, const char *name, const char *options) {
    if (!self->plugins) {
        self->plugins = registry_new();
        assert_int_equal(
            registry_add_folder(self->plugins, ABLATE_BUILD_DIR "/plugins/datasets", &self->error),
            ABLATE_OK);
    }
    const plugin *source = registry_find(self->plugins, ABLATE_KIND_DATASET, name);
    json_t *config = json_object();
    strings words = string_split(options, ",=");
    for (size_t i = 0; i + 1 < words.count; i += 2) {
        json_t *value = NULL;
        assert_int_equal(option_parse(&value, option_find(source->entry.options, words.items[i]),
                                      words.items[i + 1], NULL, &self->error),
                         ABLATE_OK);
        json_object_set_new(config, words.items[i], value);
    }
    strings_free(&words);
    dataset_free(&self->data);
    const ablate_status status =
        plugin_instantiate(&self->data.source, source, config, "", &self->error);
    json_decref(config);
    return status == ABLATE_OK ? dataset_read(&self->data, "data", &self->error) : status;
}

void reading_free(reading *self) {
    dataset_free(&self->data);
    registry_close(self->plugins);
}

bool read_or_refuse(reading *self, const char *name, const char *options, const char *path) {
    const ablate_status status = read_dataset(self, name, options);
    if (status != ABLATE_OK) {
        assert_int_equal(status, ABLATE_BAD_INPUT);
        assert_contains(self->error.message, path);
        return false;
    }
    const ablate_data_shape *shape = &self->data.shape;
    const int64_t bytes = self->data.test.count * shape->height * shape->width * shape->channels;
    (void)((const volatile uint8_t *)self->data.test.inputs)[bytes - 1];
    return true;
}
