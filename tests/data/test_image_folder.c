/* The image_folder data set, on whole, damaged and fuzzed pictures. */
#include "fixture.h"

#include <string.h>
#include <unistd.h>

#include <jpeglib.h>
#include <png.h>
#include <zlib.h>

#define IN_ORDER "path=p, shuffle=false, test_share=0.001"

static void write_png(const char *path, uint32_t format, uint32_t height, uint32_t width,
                      const void *pixels) {
    static const uint8_t palette[] = {1, 2, 3, 255, 9, 9, 9, 0};
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = width,
                       .height = height,
                       .format = format,
                       .colormap_entries = 2};
    write_file(path, "");
    assert_true(png_image_write_to_file(&image, path, 0, pixels, 0, palette));
}

static void write_grey(const char *path, uint8_t level) {
    write_png(path, PNG_FORMAT_GRAY, 1, 2, (uint8_t[]){level, level});
}

/* Of one colour. */
static void write_jpeg(const char *path, int channels, unsigned side, const char *color,
                       bool progressive) {
    static const J_COLOR_SPACE spaces[] = {[1] = JCS_GRAYSCALE, [3] = JCS_RGB, [4] = JCS_CMYK};
    write_file(path, "");
    FILE *file = fopen(path, "wbe");
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = jpeg.image_height = side;
    jpeg.input_components = channels;
    jpeg.in_color_space = spaces[channels];
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, 100, TRUE);
    if (progressive) {
        jpeg_simple_progression(&jpeg);
    }
    jpeg_start_compress(&jpeg, TRUE);
    JSAMPROW row = memory_new(side, (size_t)channels);
    for (size_t x = 0; x < side; x++) {
        memcpy(row + x * (size_t)channels, color, (size_t)channels);
    }
    while (jpeg.next_scanline < side) {
        jpeg_write_scanlines(&jpeg, &row, 1);
    }
    free(row);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    assert_int_equal(fclose(file), 0);
}

static void assert_pixels(reading *self, const char *options, const uint8_t *expected, size_t count,
                          int tolerance) {
    assert_int_equal(read_dataset(self, "image_folder", options), ABLATE_OK);
    for (size_t i = 0; i < count; i++) {
        const int found = ((const uint8_t *)self->data.train.inputs)[i];
        assert_in_range(found + tolerance, expected[i], expected[i] + 2 * tolerance);
    }
}

#define assert_starts(self, options, tolerance, ...)                                               \
    assert_pixels(self, options, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}),       \
                  tolerance)

static void assert_refused(reading *self, const char *options, const char *words) {
    assert_int_equal(read_dataset(self, "image_folder", options), ABLATE_BAD_INPUT);
    assert_contains(self->error.message, words);
}

static void grey_colour_and_alpha_are_brought_together(void **state) {
    (void)state;
    reading self = {0};
    write_grey("p/b/last.png", 7);
    write_png("p/a/1.png", PNG_FORMAT_GA, 1, 2, (uint8_t[]){100, 255, 0, 51});
    assert_starts(&self, IN_ORDER, 0, 100, 204);
    assert_starts(&self, IN_ORDER ", background=0, color=rgb", 0, 100, 100, 100, 0, 0, 0);
    write_png("p/a/1.png", PNG_FORMAT_LINEAR_Y, 1, 2, (uint16_t[]){0x4040, 0xffff});
    assert_starts(&self, IN_ORDER, 0, 64, 255);
    write_png("p/a/1.png", PNG_FORMAT_RGBA_COLORMAP, 1, 2, (uint8_t[]){0, 1});
    assert_starts(&self, IN_ORDER, 0, 1, 2, 3, 255, 255, 255);
    assert_memory_equal(self.data.test.inputs, "\7\7\7\7\7\7", 6);
    write_png("p/a/1.png", PNG_FORMAT_RGB, 1, 2, (uint8_t[]){255, 0, 0, 0, 100, 0});
    assert_starts(&self, IN_ORDER ", color=grey", 0, 76, 59);

    write_jpeg("p/a/1.png", 3, 64, "\xc8\x64\x32", true); /* the content decides, not the name */
    assert_starts(&self, IN_ORDER ", size=2", 2, 200, 100, 50);
    write_jpeg("p/a/1.png", 4, 8, "\xc8\x64\x32\x80", false);
    assert_starts(&self, IN_ORDER ", size=2", 2, 100, 50, 25);
    write_jpeg("p/a/1.png", 1, 8, "\x64", false);
    assert_starts(&self, IN_ORDER ", size=1 2", 1, 100, 100);
    assert_int_equal(self.data.shape.channels, 1);
    reading_free(&self);
}

static void other_sizes_are_cropped_and_scaled_on_request(void **state) {
    (void)state;
    reading self = {0};
    write_grey("p/b/last.png", 7);
    write_png("p/a/1.png", PNG_FORMAT_GRAY, 2, 4, "abcdefgh");
    assert_refused(&self, IN_ORDER, "p/b/last.png has 1 x 2 pixels, but p/a/1.png has 2 x 4; set");
    assert_starts(&self, IN_ORDER ", size=2", 0, 'b', 'c', 'f', 'g');
    assert_contains(self.data.remarks, "cropped and scaled: 2");
    /* Weights of 3, 3 and 1 sevenths; stripes must not alias. */
    write_png("p/a/1.png", PNG_FORMAT_GRAY, 2, 4, (uint8_t[]){0, 70, 0, 70, 0, 70, 0, 70});
    assert_starts(&self, IN_ORDER ", size=1 2", 0, 30, 40);
    write_png("p/a/1.png", PNG_FORMAT_GRAY, 1, 2, (uint8_t[]){0, 100});
    assert_starts(&self, IN_ORDER ", size=2 4", 0, 0, 25, 75, 100, 0, 25, 75, 100);
    assert_refused(&self, IN_ORDER ", size=2 2 2", "size takes a side");
    reading_free(&self);
}

static void splits_classes_and_strays_are_told_apart(void **state) {
    (void)state;
    reading self = {0};
    write_grey("p/car/1.png", 1);
    write_grey("p/car/more/2.PNG", 2);
    write_grey("p/train/3.png", 3);
    write_grey("p/train/4.png", 4);
    write_grey("p/cover.png", 9);
    write_file("p/car/Thumbs.db", "");
    write_file("p/car/._1.png", "");
    write_file("p/notes/readme.txt", "");
    assert_starts(&self, IN_ORDER, 0, 1, 1, 2, 2, 3, 3);
    assert_memory_equal(self.data.train.labels, ((int32_t[]){0, 0, 1}), 3 * sizeof(int32_t));
    assert_contains(self.data.remarks, "from 'car' to 'train'");
    assert_contains(self.data.remarks, "passed over: 3, such as p/car/Thumbs.db");

    assert_int_equal(rename("p", "train"), 0);
    write_grey("test/unlabelled.png", 9);
    write_grey("val/train/5.png", 5);
    assert_starts(&self, "path=., shuffle=false", 0, 1, 1, 2, 2, 3, 3, 4, 4);
    assert_int_equal(self.data.test.count, 1);
    assert_int_equal(self.data.test.labels[0], 1);
    assert_memory_equal(self.data.test.inputs, "\5\5", 2);
    write_grey("val/ship/6.png", 6);
    assert_refused(&self, "path=.", "val/ship: this class has no training pictures");
    assert_refused(&self, "path=train/car", "train/car needs two folders or more");
    assert_refused(&self, "path=absent", "absent: No such file");
    assert_int_equal(symlink("..", "train/car/up"), 0);
    assert_refused(&self, "path=train", "a loop of links");
    reading_free(&self);
}

/* Two classes in each of the folders; the level of a picture is its folder's place. */
static void write_splits(const char *root, const char *folders) {
    strings names = string_split(folders, " ");
    for (size_t i = 0; i < 2 * names.count; i++) {
        char *path = string_printf("%s/%s/%c/1.png", root, names.items[i / 2], 'a' + (int)(i % 2));
        write_grey(path, (uint8_t)(i / 2));
        free(path);
    }
    strings_free(&names);
}

static void the_usual_layouts_are_understood(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"training_set test_set", "", "those in test_set/"},
        {"seg_train/seg_train seg_test/seg_test seg_pred", "", "passed over: seg_pred/"},
        {"archive/Train archive/Validation", "", "those in Validation/"},
        {"train2017 val2017", "", "those in val2017/"},
        {"TrainSet TestSet val_set", "", "passed over: val_set/"},
        {"train val", "test/images/1.png", "test/ (no classes)"},
        {"train valid", "test/1.png", "test/ (no classes)"},
        {"train test", "train/c/1.bmp", "c/ (no PNG or JPEG)"},
    };
    reading self = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *options = string_printf("path=%zu", i);
        char *extra = string_printf("%zu/%s", i, cases[i][1][0] ? cases[i][1] : ".hidden");
        write_splits(options + strlen("path="), cases[i][0]);
        write_grey(extra, 9);
        assert_starts(&self, options, 0, 0, 0, 0, 0);
        assert_int_equal(self.data.shape.classes, 2);
        assert_int_equal(self.data.test.count, 2);
        assert_memory_equal(self.data.test.inputs, "\1\1\1\1", 4);
        assert_contains(self.data.remarks, cases[i][2]);
        free(extra);
        free(options);
    }
    write_splits("p", "lernen pruefen");
    assert_starts(&self, IN_ORDER, 0, 0);
    assert_contains(self.data.remarks, "such as p/lernen/b; if they are classes or splits");
    assert_starts(&self, "path=p/lernen, test_path=p/pruefen", 0, 0, 0, 0, 0);
    assert_memory_equal(self.data.test.inputs, "\1\1\1\1", 4);
    write_grey("flat/train/cat.0.png", 1);
    write_grey("flat/test1/0.png", 2);
    assert_refused(&self, "path=flat", "flat/train has no folders of pictures");
    assert_refused(&self, "path=p/lernen, test_path=flat/test1", "flat/test1 has no folder");
    write_grey("things/bullet_train/1.png", 1);
    write_grey("things/test_tube/1.png", 1);
    write_grey("things/valley/1.png", 1);
    assert_starts(&self, "path=things", 0, 1);
    assert_int_equal(self.data.shape.classes, 3);
    reading_free(&self);
}

/* Without right checksums, a changed chunk would never reach the decoder. */
static void mend_checksums(const char *path) {
    text file = bytes_of(path);
    uint8_t *bytes = (uint8_t *)file.data;
    for (size_t at = 8; at + 12 <= file.length;) {
        const size_t length = png_get_uint_32(bytes + at);
        if (length <= file.length - at - 12) {
            png_save_uint_32(bytes + at + 8 + length,
                             (png_uint_32)crc32(0, bytes + at + 4, (unsigned)length + 4));
        }
        at += length + 12;
    }
    write_bytes(path, bytes, file.length);
    text_free(&file);
}

/* Puts an EXIF block with nothing but an orientation after the file's first segment or chunk. */
static void tag_orientation(const char *path, char orientation) {
    text file = bytes_of(path);
    const bool png = file.data[1] == 'P';
    const size_t start = png ? 33 : 2;
    char tiff[26] = "MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1";
    tiff[19] = orientation;
    text tagged = {0};
    text_add_bytes(&tagged, file.data, start);
    text_add_bytes(&tagged, png ? "\0\0\0\032eXIf" : "\xff\xe1\0\042Exif\0", png ? 8 : 10);
    text_add_bytes(&tagged, tiff, sizeof tiff);
    text_add_bytes(&tagged, "crc?", png ? 4 : 0);
    text_add_bytes(&tagged, file.data + start, file.length - start);
    write_bytes(path, tagged.data, tagged.length);
    if (png) {
        mend_checksums(path);
    }
    text_free(&tagged);
    text_free(&file);
}

/* The expected pixels are those of Pillow's exif_transpose. */
static void pictures_are_turned_upright(void **state) {
    (void)state;
    static const char *const upright[] = {"abcdef", "cbafed", "fedcba", "defabc",
                                          "adbecf", "daebfc", "fcebda", "cfbead"};
    reading self = {0};
    for (char tag = 1; tag <= 8; tag++) {
        write_png("p/a/1.png", PNG_FORMAT_GRAY, 2, 3, "abcdef");
        tag_orientation("p/a/1.png", tag);
        copy_file("p/b/1.png", "p/a/1.png");
        assert_pixels(&self, IN_ORDER, (const uint8_t *)upright[tag - 1], 6, 0);
        assert_int_equal(self.data.shape.height, tag < 5 ? 2 : 3);
    }
    write_jpeg("p/a/1.png", 1, 8, "\x64", false);
    tag_orientation("p/a/1.png", 6);
    assert_starts(&self, IN_ORDER ", size=2", 1, 100);
    assert_contains(self.data.remarks, "by their EXIF orientation: 2");
    reading_free(&self);
}

static void damaged_pictures_are_named(void **state) {
    (void)state;
    reading self = {0};
    write_grey("p/a/1.png", 1);
    write_file("p/b/2.jpg", "");
    assert_refused(&self, "path=p, size=2", "p/b/2.jpg is empty");
    write_file("p/b/2.jpg", "<html>");
    assert_refused(&self, "path=p, size=2", "p/b/2.jpg is neither a PNG nor a JPEG");
    write_jpeg("p/b/2.jpg", 1, 256, "\x64", false);
    assert_int_equal(truncate("p/b/2.jpg", 600), 0);
    assert_refused(&self, "path=p, size=2", "p/b/2.jpg cannot be read as a JPEG: it is truncated");
    assert_int_equal(truncate("p/a/1.png", 60), 0);
    assert_refused(&self, "path=p, size=2", "p/a/1.png cannot be read as a PNG: it is truncated");
    reading_free(&self);
}

static void fuzzed_pictures_are_read_or_refused(void **state) {
    (void)state;
    enum { ROUNDS = 2000, PNGS = 2, SAMPLES = 5 };
    write_png("0", PNG_FORMAT_RGBA, 2, 2, "abcdefghijklmnop");
    write_png("1", PNG_FORMAT_RGBA_COLORMAP, 2, 2, "\0\1\1\0");
    write_jpeg("2", 1, 9, "a", false);
    write_jpeg("3", 3, 17, "abc", true);
    write_jpeg("4", 4, 8, "abcd", false);
    tag_orientation("0", 6);
    tag_orientation("2", 7);
    write_grey("p/b/sound.png", 1);
    reading self = {0};
    for (int sample = 0; sample < SAMPLES; sample++) {
        text file = bytes_of((char[]){(char)('0' + sample), 0});
        int accepted = 0;
        for (uint64_t round = 0; round < ROUNDS / SAMPLES; round++) {
            write_mutant("p/a/x.png", file.data, file.length, ablate_random_key(round, "picture"));
            if (sample < PNGS) {
                mend_checksums("p/a/x.png");
            }
            accepted += read_or_refuse(&self, "image_folder", "path=p, size=3 5", "p/a/x.png");
        }
        assert_in_range(accepted, 20, ROUNDS / SAMPLES - 20);
        text_free(&file);
    }
    reading_free(&self);
}

static void a_run_says_once_what_is_passed_over_or_tested_twice(void **state) {
    (void)state;
    write_splits("p", "train/1 test");
    for (int i = 0; i < 40; i++) {
        char *path = string_printf("p/train/1/%c/%d.png", 'a' + i % 2, i + 2);
        write_grey(path, (uint8_t)(i + 2));
        free(path);
    }
    write_file("p/val/1.bmp", "");
    write_study("name = image_folder\npath = p");
    process ran = run_ablate("run", "study.ini", "--device=cpu", "--jobs=2", "--seeds=2");
    assert_status(ran, 0);
    assert_contains(ran.err, "image_folder: folders passed over: val/");
    assert_lacks(strstr(ran.err, "val/") + 1, "val/");
    assert_lacks(ran.err, "warning");
    process_free(&ran);
    copy_file("p/test/a/2.png", "p/train/1/a/2.png");
    expect(0, "warning: 1 of the 3 test examples are the same as training", "trial", "study.ini",
           "--device=cpu");
}

static void results_follow_the_pictures_and_not_their_place(void **state) {
    (void)state;
    for (int i = 0; i < 40; i++) {
        char *path = string_printf("p/%c/%d.png", 'a' + i % 2, i);
        write_grey(path, (uint8_t)i);
        free(path);
    }
    process imported = run_ablate("data", "import", "image_folder", "p", "--set", "dataset.size=4");
    assert_status(imported, 0);
    assert_contains(imported.out, "; 32 training and 8 test images of 4 x 4 x 1, in 2 classes");
    write_study(strstr(imported.out, "name = "));
    process_free(&imported);
    expect(0, "Ran 1 trial", "run", "study.ini", "--device=cpu");

    assert_int_equal(rename("p", "moved"), 0);
    write_file("moved/a/notes.txt", "");
    write_study("name = image_folder\npath = moved\nsize = 4");
    expect(0, "Nothing to run", "run", "study.ini", "--device=cpu");
    assert_int_equal(rename("moved/a/8.png", "moved/b/0.png"), 0);
    expect(0, "data image_folder changed", "run", "study.ini", "--device=cpu");
    write_file("moved/b/0.png", "");
    expect(1, "moved/b/0.png is empty", "data", "verify", "study.ini");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(grey_colour_and_alpha_are_brought_together),
        data_test(other_sizes_are_cropped_and_scaled_on_request),
        data_test(splits_classes_and_strays_are_told_apart),
        data_test(the_usual_layouts_are_understood),
        data_test(pictures_are_turned_upright),
        data_test(damaged_pictures_are_named),
        data_test(fuzzed_pictures_are_read_or_refused),
        data_test(a_run_says_once_what_is_passed_over_or_tested_twice),
        data_test(results_follow_the_pictures_and_not_their_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
