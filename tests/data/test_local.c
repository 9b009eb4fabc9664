/* Importing, listing and verifying, and the stored fingerprints. Nothing here has a host. */
#include "fixture.h"

#include "cifar.h"
#include "data/fingerprint.h"

#include <string.h>
#include <unistd.h>

static void empty_the_data_folder(void) {
    process removed = process_run((const char *const[]){"rm", "-r", "data", NULL});
    assert_status(removed, 0);
    process_free(&removed);
}

static void archives_files_and_folders_are_imported(void **state) {
    (void)state;
    write_toy();
    expect(2, "toy still lacks a sound labels.txt", "data", "import", "toy", "served/toy.tar.gz");
    expect(0, "incomplete", "data", "list");
    expect(0, "toy is ready", "data", "import", "toy", "served/labels.txt.gz", "plain/note.txt");
    assert_toy_is_whole();
    expect(0, "toy is there already", "data", "import", "toy", "served");

    empty_the_data_folder();
    write_file("a/decoy/note.txt", "Four labels, repeated!\n");
    expect(0, "a/decoy/note.txt: note.txt has the checksum", "data", "import", "toy", ".");
    assert_toy_is_whole();

    const char *const archives[] = {"all of it.zip", "all.tar", "all.tgz"};
    for (size_t i = 0; i < COUNT_OF(archives); i++) {
        empty_the_data_folder();
        pack(archives[i], (const char *const[]){"served/toy.tar.gz", "served/labels.txt.gz",
                                                "plain/../plain/note.txt", NULL});
        expect(0, "toy is ready", "data", "import", "toy", archives[i]);
        assert_toy_is_whole();
    }
}

static void local_copies_serve_without_downloads(void **state) {
    (void)state;
    write_toy();
    copy_file("data/toy.tar.gz", "served/toy.tar.gz");
    copy_file("mirror/toy/note.txt", "served/note.txt");
    copy_file("flat/labels.txt.gz", "served/labels.txt.gz");
    char *mirrors = string_printf("mirror,file://%s/flat", (const char *)*state);
    setenv("ABLATE_DATA_MIRROR", mirrors, 1);
    free(mirrors);
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_toy_is_whole();
    assert_true(file_is_regular("data/toy.tar.gz"));
}

static void nothing_unchecked_is_imported(void **state) {
    (void)state;
    write_toy();
    write_file("page.tar.gz", "<html>Not found</html>");
    expect(2, "page.tar.gz: cannot be read as a tar or zip", "data", "import", "toy",
           "page.tar.gz");
    expect(2, "only taken from the published labels.txt.gz", "data", "import", "toy",
           "plain/labels.txt");
    expect(2, "nothing: No such file", "data", "import", "toy", "nothing");
    assert_int_equal(truncate("served/toy.tar.gz", 500000), 0);
    expect(2, "pixels.bin does not unpack", "data", "import", "toy", "served/toy.tar.gz");
    assert_int_equal(truncate("plain/pixels.bin", 1000), 0);
    expect(2, "has 1000 bytes, not 1048576", "data", "import", "toy", "plain/pixels.bin");
    assert_int_equal(truncate("plain/pixels.bin", 1U << 30U), 0);
    expect(2, "has more than the 1048576 bytes", "data", "import", "toy", "plain/pixels.bin");
    assert_listing("data/toy", "");
}

static void other_forms_are_converted_or_named(void **state) {
    (void)state;
    write_toy();
    expect(2, "note.txt", "data", "import", "toy", "served/toy.tar.gz", "served/labels.txt.gz");
    write_file("hub/train-0.parquet", "PAR1");
    pack("hub.zip", (const char *const[]){"hub/train-0.parquet", NULL});
    const char *const ways[] = {"hub", "hub.zip", "hub/train-0.parquet"};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        expect(2, "train-0.parquet is another form (a Parquet table)", "data", "import", "toy",
               ways[i]);
    }
    write_file("other/eton", "?");
    expect(2, "eton is named as in the backward version", "data", "import", "toy", "other");
    text note = bytes_of("plain/note.txt");
    write_bytes("other/eton", note.data, note.length);
    expect(2, "eton has the checksum", "data", "import", "toy", "other");
    for (size_t i = 0; i < note.length / 2; i++) {
        const char first = note.data[i];
        note.data[i] = note.data[note.length - 1 - i];
        note.data[note.length - 1 - i] = first;
    }
    write_bytes("other/eton", note.data, note.length);
    text_free(&note);
    pack("packed/backward.zip", (const char *const[]){"other/eton", NULL});
    const char *const folders[] = {"other", "packed"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        (void)remove("data/toy/note.txt");
        expect(0, "toy is ready", "data", "import", "toy", folders[i]);
        assert_toy_is_whole();
    }
    write_file("idx/train-labels.idx1-ubyte", "short");
    expect(2, "train-labels-idx1-ubyte has 5 bytes, not 60008", "data", "import", "mnist", "idx");
}

/* As Python 2's cPickle wrote it, but for the array's type and shape. */
static text pickle_batch(const uint8_t *pixels, size_t bytes) {
    static const char start[] = "\x80\2}q\1(U\x0b"
                                "fine_labelsq\2]q\3(K\x63K\x65"
                                "eU\4dataq\4T\0\x18\0\0";
    static const char end[] = "tbU\x0d"
                              "coarse_labelsr\5\1\0\0]r\6\1\0\0(K\x13"
                              "eK\0"
                              "aU\x09"
                              "filenames]u.";
    text file = {0};
    text_add_bytes(&file, start, sizeof start - 1);
    text_add_bytes(&file, pixels, bytes);
    text_add_bytes(&file, end, sizeof end - 1);
    return file;
}

static void cifar_pickles_become_records(void **state) {
    (void)state;
    enum { IMAGE = 3072, RECORD = IMAGE + 2 };
    uint8_t pixels[2 * IMAGE];
    for (size_t i = 0; i < sizeof pixels; i++) {
        pixels[i] = (uint8_t)(i % 251);
    }
    text file = pickle_batch(pixels, sizeof pixels);
    uint8_t records[2 * RECORD];
    assert_true(cifar100_from_python(records, sizeof records, (uint8_t *)file.data, file.length));
    assert_memory_equal(records, "\x13\x63", 2);
    assert_memory_equal(records + RECORD, "\0\x65", 2);
    assert_memory_equal(records + 2, pixels, IMAGE);
    assert_memory_equal(records + RECORD + 2, pixels + IMAGE, IMAGE);
    assert_false(
        cifar10_from_python(records, sizeof records - 2, (uint8_t *)file.data, file.length));
    for (size_t length = 1; length < file.length - 20; length++) {
        uint8_t *cut = memcpy(memory_new(length, 1), file.data, length);
        assert_false(cifar100_from_python(records, sizeof records, cut, length));
        free(cut);
    }
    text_free(&file);
}

static void damage_is_found_refused_and_mended(void **state) {
    (void)state;
    write_toy();
    write_study("name = toy");
    expect(1, "missing", "data", "verify", "toy");
    expect(0, "toy is ready", "data", "import", "toy", "served");
    expect(0, "toy: 1024 training and 4 test images of 32 x 32 x 1", "data", "verify", "study.ini");

    flip_byte("data/toy/pixels.bin", 123456);
    flip_byte("data/toy/labels.txt", 0);
    expect(2, "pixels.bin has changed since it was fetched", "run", "study.ini");
    expect(0, "toy,changed", "data", "list", "--format=csv");
    expect(1, "toy,damaged,data/toy/pixels.bin", "data", "verify", "toy", "--format=csv");
    expect(1, "toy,damaged,data/toy/labels.txt", "data", "verify", "toy", "--format=csv");
    setenv("ABLATE_DATA_MIRROR", "served", 1);
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_toy_is_whole();
    expect(0, "toy,ready", "data", "list", "--format=csv");

    assert_int_equal(truncate("data/toy/note.txt", 3), 0);
    expect(0, "toy,wrong size", "data", "list", "--format=csv");

    assert_int_equal(rename("plain", "toy"), 0);
    setenv("ABLATE_DATA", ".", 1);
    expect(0, "toy,unchecked,./toy/labels.txt", "data", "verify", "toy", "--format=csv");
}

static hash stamp_of(const strings *paths) {
    hash stamp = {""};
    (void)files_keep_stamp(&stamp, paths);
    return stamp;
}

static bool has_a_current_record(void *paths) {
    const hash stamp = stamp_of(paths);
    (void)data_fingerprint(paths);
    process found =
        process_run((const char *const[]){"grep", "-rq", stamp.hex, "data/.fingerprints", NULL});
    const bool current = *stamp.hex && found.status == 0;
    process_free(&found);
    return current;
}

/* A record is made to lie, which shows whether the file or the record is read. */
static void a_stored_fingerprint_holds_until_the_file_is_written(void **state) {
    (void)state;
    write_toy();
    strings paths = string_split("plain/pixels.bin", " ");
    wait_until(has_a_current_record, &paths);
    strings records = file_list("data/.fingerprints");
    assert_int_equal(records.count, 1);
    char *record = path_join("data/.fingerprints", records.items[0]);
    char *lie = string_printf("{\"stamp\": \"%s\", \"content\": \"lie\"}", stamp_of(&paths).hex);
    const hash truth = files_content(&paths);

    write_file(record, lie);
    assert_string_equal(data_fingerprint(&paths).hex, "lie");
    data_fingerprints_renew(&paths);
    assert_string_equal(data_fingerprint(&paths).hex, truth.hex);
    write_file(record, "{\"stamp\": ");
    assert_string_equal(data_fingerprint(&paths).hex, truth.hex);
    write_file(record, lie);
    flip_byte("plain/pixels.bin", 0);
    assert_string_equal(data_fingerprint(&paths).hex, files_content(&paths).hex);
    assert_string_not_equal(data_fingerprint(&paths).hex, truth.hex);

    setenv("ABLATE_DATA", "plain/note.txt", 1); /* where nothing can be stored */
    assert_string_equal(data_fingerprint(&paths).hex, files_content(&paths).hex);
    free(lie);
    free(record);
    strings_free(&records);
    strings_free(&paths);
}

static void mistakes_are_explained(void **state) {
    (void)state;
    expect(0, "cifar100,missing,168513733", "data", "--format=csv");
    expect(2, "did you mean 'fetch'", "data", "fecth", "toy");
    expect(2, "did you mean 'kmnist'", "data", "verify", "kminst");
    expect(2, "ablate data import NAME PATH...", "data", "import", "toy");
    expect(2, "did you mean 'unsound'", "data", "verify", "toy", "--set", "dataset.unsond=1");
    expect(2, "a download that .downloads lacks", "data", "fetch", "toy", "--set",
           "dataset.unsound=true");
    expect(2, "absent.ini", "data", "fetch", "absent.ini");
}

static void missing_libraries_stop_only_what_needs_them(void **state) {
    (void)state;
    write_toy();
    expect(0, "toy is ready", "data", "import", "toy", "served");
    copy_file("mine/toy.so", TOY_FOLDER "/toy.so");
    copy_file("mine/needy.so", NEEDY_PLUGIN);
    setenv("ABLATE_PLUGIN_PATH", "mine", 1);
    write_study("name = needy");
    expect(2, "libabsent.so", "run", "study.ini");
    expect(0, "libabsent.so", "data", "list");

    copy_file("bin/ablate", ABLATE_PROGRAM); /* with no module beside it */
    assert_int_equal(symlink(ABLATE_BUILD_DIR "/plugins", "bin/plugins"), 0);
    write_study("name = toy");
    const char *const words[] = {"bin/ablate", "run", "study.ini", "--device=cpu", NULL};
    check_end(process_start(words), 0, "Ran 1 trial", __FILE__, __LINE__);
    assert_int_equal(remove("data/toy/note.txt"), 0);
    check_end(process_start(words), 2, "cannot fetch or check data", __FILE__, __LINE__);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        data_test(archives_files_and_folders_are_imported),
        data_test(local_copies_serve_without_downloads),
        data_test(nothing_unchecked_is_imported),
        data_test(other_forms_are_converted_or_named),
        data_test(cifar_pickles_become_records),
        data_test(damage_is_found_refused_and_mended),
        data_test(a_stored_fingerprint_holds_until_the_file_is_written),
        data_test(mistakes_are_explained),
        data_test(missing_libraries_stop_only_what_needs_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
