/* `ablate data prepare` and `verify` on tokens, and the shipped recipe from a text file on. */
#include "fixture.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#define PREPARE "data", "prepare", "tokens"
#define TINY_RUN(path_option)                                                                      \
    "run", "recipes/lm-bytes.ini", "--device", "cpu", "--seeds", "1", "--set", path_option,        \
        "--set", "dataset.context=8", "--set", "model.width=8", "--set", "model.depth=1", "--set", \
        "train.steps=3", "--set", "train.batch_size=4"

static const uint16_t narrow[] = {7, 300, 0, 65535, 1, 2};
static const uint32_t wide[] = {7, 300, 0, 65535, 1, 2};

static void write_headed(const char *path, const void *header, size_t header_bytes,
                         const void *values, size_t bytes) {
    text file = {0};
    text_add_bytes(&file, header, header_bytes);
    text_add_bytes(&file, values, bytes);
    write_bytes(path, file.data, file.length);
    text_free(&file);
}

static void write_llmc(const char *path, int32_t magic, int32_t count, const void *values,
                       size_t bytes) {
    const int32_t header[256] = {magic, 1, count};
    write_headed(path, header, sizeof header, values, bytes);
}

static void assert_holds(const char *path, const void *values, size_t bytes) {
    text content = bytes_of(path);
    assert_int_equal(content.length, bytes);
    assert_memory_equal(content.data, values, bytes);
    text_free(&content);
}

static void every_form_gives_the_same_shards(void **state) {
    (void)state;
    write_bytes("raw.bin", narrow, sizeof narrow);
    write_llmc("gpt2.bin", 20240520, 6, narrow, sizeof narrow);
    write_llmc("llama.bin", 20240801, 6, wide, sizeof wide);
    write_npy("narrow.npy", "<u2", "(6,)", narrow, sizeof narrow);
    write_npy("rows.npy", "<i8", "(2, 3)", (int64_t[]){7, 300, 0, 65535, 1, 2}, 48);
    write_npy("big.npy", ">u2", "(6,)", "\0\7\1\x2c\0\0\xff\xff\0\1\0\2", 12);
    expect(0, "30 training and 6 test tokens in 3 shards; a vocabulary of 65536", PREPARE,
           "raw.bin", "gpt2.bin", "llama.bin", "narrow.npy", "rows.npy", "--test", "big.npy",
           "--out", "a/b/", "--set", "dataset.shard_tokens=24");
    assert_listing("a/b", "manifest.json test-00000.bin train-00000.bin train-00001.bin");
    uint16_t repeated[24];
    for (size_t i = 0; i < COUNT_OF(repeated); i++) {
        repeated[i] = narrow[i % COUNT_OF(narrow)];
    }
    assert_holds("a/b/train-00000.bin", repeated, sizeof repeated);
    assert_holds("a/b/train-00001.bin", narrow, sizeof narrow);
    assert_holds("a/b/test-00000.bin", narrow, sizeof narrow);

    write_bytes("wide.bin", wide, sizeof wide);
    expect(0, "warning: wide.bin is in both splits", PREPARE, "wide.bin", "--test", "wide.bin",
           "--out", "c", "--set", "dataset.format=uint32");
    assert_holds("c/train-00000.bin", narrow, sizeof narrow);
    expect(0, "6 training and 6 test", PREPARE, "gpt2.bin", "--test", "narrow.npy", "--out", "d",
           "--set", "dataset.format=uint16");
    assert_holds("d/train-00000.bin", narrow, sizeof narrow);
}

/* The checksums are those of Python's hashlib, and the identity that of its json.dumps with sorted
 * keys and no spaces. */
static void the_manifest_is_as_documented(void **state) {
    (void)state;
    write_file("a.txt", "h\xc3\xa9llo!\r\n");
    expect(0, "a vocabulary of 256", PREPARE, "a.txt", "--out", "c", "--set",
           "dataset.test_share=0.3");
    assert_holds("c/train-00000.bin", (uint16_t[]){'h', 0xc3, 0xa9, 'l', 'l', 'o'}, 12);
    char *manifest = read_file("c/manifest.json");
    assert_contains(manifest, "75c019bae7947f5ba232da85e1ed787f4c47e70a07013d29f397975f01a4013f");
    assert_contains(manifest, "04f88f0c29a5c0a52387ac4c23adc7372866b351fa0830b6184ff6f0685cc301");
    free(manifest);
}

static void doubtful_input_is_refused_and_leaves_nothing(void **state) {
    (void)state;
    write_file("a.txt", "Some text, and some more of it, and more.\n");
    write_file("text.bin", "Some text.");
    write_bytes("raw.bin", narrow, sizeof narrow);
    write_bytes("raw.dat", narrow, sizeof narrow);
    write_bytes("odd.bin", narrow, sizeof narrow - 1);
    write_bytes("wide.bin", wide, sizeof wide);
    write_bytes("utf16.txt", "\xff\xfeh\0i\0", 6);
    write_bytes("a.txt.gz", "\x1f\x8b\x08\0", 4);
    write_llmc("cut.bin", 20240520, 7, narrow, sizeof narrow);
    write_npy("floats.npy", "<f4", "(6,)", wide, sizeof wide);
    write_npy("columns.npy", "<u2F", "(2, 3)", narrow, sizeof narrow);
    write_npy("negative.npy", "<i2", "(6,)", narrow, sizeof narrow);
    write_npy("large.npy", "<u4", "(2,)", (uint32_t[]){1, 65536}, 8);
    static const char *const cases[][2] = {
        {"absent", "absent: No such file"},
        {".", ". is not a plain file"},
        {"a.txt", "raw.bin holds tokens, unlike"},
        {"text.bin", "text.bin could be read in more than one way"},
        {"raw.dat", "raw.dat could be read in more than one way"},
        {"wide.bin", "wide.bin could be read in more than one way"},
        {"odd.bin", "odd.bin ends within a token"},
        {"utf16.txt", "utf16.txt looks like UTF-16"},
        {"a.txt.gz", "a.txt.gz is compressed"},
        {"cut.bin", "cut.bin does not have as many tokens"},
        {"floats.npy", "floats.npy holds no integers"},
        {"columns.npy", "columns.npy is in Fortran's order"},
        {"negative.npy", "negative.npy has -1 at index 3"},
        {"large.npy", "large.npy has 65536 at index 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        expect(2, cases[i][1], PREPARE, cases[i][0], "--test", "raw.bin", "--out", "out/c");
    }
    expect(2, "raw.bin has 65535 at index 3, but tokens are 0 to 300", PREPARE, "raw.bin", "--test",
           "raw.bin", "--out", "out/c", "--set", "dataset.vocabulary=301", "--set",
           "dataset.shard_tokens=1");
    expect(2, "0 test tokens are too few", PREPARE, "raw.bin", "--out", "out/c");
    expect(2, "name files", PREPARE, "--out", "out/c", "--set", "dataset.random_tokens=100");
    assert_listing("out", "");

    expect(2, "--out must name", PREPARE, "a.txt");
    expect(2, "npy needs no preparing", "data", "prepare", "npy", "--out", "c");
    expect(2, "belong to 'ablate data prepare'", "data", "import", "tokens", "a.txt", "--out", "c");
    expect(2, "is never overwritten", PREPARE, "a.txt", "--out", "raw.bin");
    expect(0, "out is ready", PREPARE, "a.txt", "--out", "out");
    expect(2, "is never overwritten", PREPARE, "a.txt", "--out", "out");
}

static bool has_begun(void *folder) {
    strings names = file_list(folder);
    const bool any = names.count > 0;
    strings_free(&names);
    return any;
}

static void an_interruption_leaves_nothing(void **state) {
    (void)state;
    const process started = start_ablate(PREPARE, "--out", "out/c", "--set", "dataset.vocabulary=9",
                                         "--set", "dataset.random_tokens=1000000000");
    wait_until(has_begun, "out");
    assert_int_equal(kill(started.pid, SIGTERM), 0);
    check_end(started, 128 + SIGTERM, "", __FILE__, __LINE__);
    assert_listing("out", "");
}

static void shards_count_by_their_bytes_and_are_verified(void **state) {
    (void)state;
    expect(0, "950 training and 50 test tokens in 3 shards; a vocabulary of 600", PREPARE, "--out",
           "c", "--set", "dataset.random_tokens=1000", "--set", "dataset.vocabulary=600", "--set",
           "dataset.shard_tokens=500");
    expect(0, "ok", "data", "verify", "tokens", "--set", "dataset.path=c");
    expect(0, "Ran 1 trial", TINY_RUN("dataset.path=c"));

    /* The shards' bytes are part of a trial's identity, and their place is not. */
    assert_int_equal(rename("c", "moved"), 0);
    process again = run_ablate(TINY_RUN("dataset.path=moved"));
    assert_status(again, 0);
    assert_lacks(again.err, "Ran 1 trial");
    process_free(&again);
    flip_byte("moved/train-00001.bin", 0);
    expect(0, "train-00001.bin changed", TINY_RUN("dataset.path=moved"));
    expect(1, "damaged", "data", "verify", "tokens", "--set", "dataset.path=moved");
    assert_int_equal(unlink("moved/test-00000.bin"), 0);
    expect(1, "missing", "data", "verify", "tokens", "--set", "dataset.path=moved");

    write_file("a.txt",
               "Other data must be trained on anew, and never pooled with what was there.\n");
    expect(0, "Ran 1 trial", TINY_RUN("dataset.path=a.txt"));
    expect(0, "sequences of 8 targets", "data", "import", "tokens", "a.txt", "--set",
           "dataset.context=8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(every_form_gives_the_same_shards),
        data_test(the_manifest_is_as_documented),
        data_test(doubtful_input_is_refused_and_leaves_nothing),
        data_test(an_interruption_leaves_nothing),
        data_test(shards_count_by_their_bytes_and_are_verified),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
