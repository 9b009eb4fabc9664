/* Downloads, from a server of the test's own. Only the toy data set is ever fetched. */
#include "fixture.h"
#include "server.h"

#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#define PART "data/toy/toy.tar.gz.part"

typedef struct site {
    void *scratch;
    server host;
} site;

static int enter(void **state) {
    site *self = *state = memory_new(1, sizeof *self);
    const int failed = data_enter(&self->scratch);
    write_toy();
    self->host = server_start();
    setenv("no_proxy", "*", 1);
    unsetenv("ABLATE_OFFLINE");
    return failed;
}

static int leave(void **state) {
    site *self = *state;
    server_stop(&self->host);
    const int failed = scratch_leave(&self->scratch);
    free(self);
    return failed;
}

#define fetch_test(function) cmocka_unit_test_setup_teardown(function, enter, leave)

/* Gives the toy data set a host for each of the server's manners that are listed. */
static void use_hosts(void **state, const char *manners) {
    const site *self = *state;
    strings names = string_split(manners, " ");
    text urls = {0};
    for (size_t i = 0; i < names.count; i++) {
        text_printf(&urls, "http://127.0.0.1:%d/%s/ ", self->host.port, names.items[i]);
    }
    setenv("TOY_URLS", text_string(&urls), 1);
    text_free(&urls);
    strings_free(&names);
    write_file("requests", "");
}

static size_t count_requests(const char *part) {
    char *log = read_file("requests");
    size_t count = 0;
    for (const char *at = strstr(log, part); at; at = strstr(at + 1, part)) {
        count++;
    }
    free(log);
    return count;
}

static long size_of(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? facts.st_size : -1;
}

static void run_and_trial_fetch_what_they_lack(void **state) {
    use_hosts(state, "moved");
    write_study("name = toy");
    expect(0, "Fetching toy (the tests; 1.0 MB) into data/toy.", "run", "study.ini",
           "--device=cpu");
    assert_toy_is_whole();
    assert_int_equal(count_requests("/good/"), 3);

    use_hosts(state, "good");
    expect(0, "Nothing to run", "run", "study.ini", "--device=cpu");
    expect(0, "toy is there already", "data", "fetch", "study.ini");
    assert_int_equal(count_requests("\n"), 0);
    assert_int_equal(remove("data/toy/note.txt"), 0);
    expect(0, "toy is ready", "trial", "study.ini", "--device=cpu");
    assert_int_equal(count_requests("\n"), 1);
    assert_toy_is_whole();
}

static void downloads_can_be_forbidden(void **state) {
    use_hosts(state, "good");
    write_study("name = toy");
    expect(0, "baseline", "check", "study.ini");
    expect(2, "downloads are forbidden", "run", "study.ini", "--offline");
    expect(2, "ablate data import toy FILE", "trial", "study.ini", "--offline");
    const char *const spellings[] = {"1", "true", "please"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        setenv("ABLATE_OFFLINE", spellings[i], 1);
        expect(2, "downloads are forbidden", "data", "fetch", "toy");
    }
    char *mirror = string_printf("http://127.0.0.1:%d/good", ((site *)*state)->host.port);
    setenv("ABLATE_DATA_MIRROR", mirror, 1);
    free(mirror);
    expect(2, "downloads are forbidden", "run", "study.ini");
    assert_int_equal(count_requests("\n"), 0);
    assert_false(file_is_folder("runs"));
    setenv("ABLATE_OFFLINE", "0", 1);
    expect(0, "toy is ready", "data", "fetch", "toy");
}

static void no_bad_reply_is_kept(void **state) {
    const struct {
        const char *manner, *words;
    } cases[] = {
        {"gone", "HTTP status 404"},
        {"page", "a web page, not the file"},
        {"bare", "a web page, not the file"},
        {"short", "offers 14 bytes, not 1048576"},
        {"endless", "far more than"},
        {"loop", "redirects"},
        {"local", "\"file\""},
        {"wrong", "pixels.bin has the checksum"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        use_hosts(state, cases[i].manner);
        expect(2, cases[i].words, "data", "fetch", "toy");
        assert_listing("data/toy", "");
    }
    use_hosts(state, "gone page wrong good");
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_toy_is_whole();
    assert_int_equal(count_requests("/gone/"), 1);
}

static void passing_trouble_is_outlasted(void **state) {
    use_hosts(state, "busy");
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_int_equal(remove("data/toy/pixels.bin"), 0);
    use_hosts(state, "flaky");
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_in_range(count_requests("toy.tar.gz"), 5, 6);
    assert_int_equal(count_requests("toy.tar.gz 0\n"), 1);
    assert_toy_is_whole();
}

static void a_crawling_host_gives_way_and_is_the_last_resort(void **state) {
    use_hosts(state, "crawling gone");
    expect(0, "trying the other hosts first", "data", "fetch", "toy");
    char *log = read_file("requests");
    assert_contains(log, "/crawling/toy.tar.gz 0\n/gone/toy.tar.gz ");
    free(log);
    assert_int_equal(count_requests("/crawling/toy.tar.gz"), 2);
    assert_toy_is_whole();
}

static void the_users_certificates_are_used(void **state) {
    char *mirror = string_printf("https://127.0.0.1:%d/good", ((site *)*state)->host.port);
    setenv("ABLATE_DATA_MIRROR", mirror, 1);
    free(mirror);
    setenv("CURL_CA_BUNDLE", "our-own.pem", 1);
    expect(2, "our-own.pem", "data", "fetch", "toy");
    unsetenv("CURL_CA_BUNDLE");
}

static void leave_half(void **state) {
    (void)remove("data/toy/pixels.bin");
    use_hosts(state, "dying page short");
    expect(2, "a new try resumes", "data", "fetch", "toy");
    assert_int_equal(size_of(PART), size_of("served/toy.tar.gz") / 2);
}

static void half_a_download_is_resumed(void **state) {
    leave_half(state);
    use_hosts(state, "good");
    expect(0, "Resuming", "data", "fetch", "toy");
    assert_int_equal(count_requests("toy.tar.gz 0\n"), 0);
    assert_toy_is_whole();

    leave_half(state);
    use_hosts(state, "whole");
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_int_equal(count_requests("\n"), 1);
    assert_toy_is_whole();

    leave_half(state);
    flip_byte(PART, 5000);
    use_hosts(state, "good");
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_int_equal(count_requests("toy.tar.gz 0\n"), 1);
    assert_toy_is_whole();

    assert_int_equal(remove("data/toy/pixels.bin"), 0);
    copy_file(PART, "served/toy.tar.gz");
    write_file("data/toy/pixels.bin.1.unpacking", "left by a killed process");
    use_hosts(state, "good");
    expect(0, "toy is ready", "data", "fetch", "toy");
    assert_int_equal(count_requests("toy.tar.gz 0\n"), 0);
    assert_toy_is_whole();
}

static bool half_has_arrived(void *unused) {
    (void)unused;
    return size_of(PART) >= size_of("served/toy.tar.gz") / 2;
}

static bool is_waiting(void *second) {
    char *path = string_printf("/proc/self/fd/%d", fileno(((process *)second)->err_file));
    char *said = read_file(path);
    const bool waiting = strstr(said, "Waiting for another process");
    free(said);
    free(path);
    return waiting;
}

static void two_processes_download_once(void **state) {
    use_hosts(state, "stalled");
    process first = start_ablate("data", "fetch", "toy");
    wait_until(half_has_arrived, NULL);
    process second = start_ablate("data", "fetch", "toy");
    wait_until(is_waiting, &second);
    assert_listing("data/toy", "toy.tar.gz.part");
    write_file("go", "");
    check_end(first, 0, "toy is ready", __FILE__, __LINE__);
    check_end(second, 0, "toy is ready", __FILE__, __LINE__);
    assert_int_equal(count_requests("\n"), 3);
    assert_toy_is_whole();
}

static void a_waiting_process_takes_over_from_a_killed_one(void **state) {
    use_hosts(state, "stalled");
    process first = start_ablate("data", "fetch", "toy");
    wait_until(half_has_arrived, NULL);
    process second = start_ablate("data", "fetch", "toy");
    wait_until(is_waiting, &second);
    assert_int_equal(kill(first.pid, SIGKILL), 0);
    check_end(first, 128 + SIGKILL, "Downloading", __FILE__, __LINE__);
    write_file("go", "");
    check_end(second, 0, "Resuming", __FILE__, __LINE__);
    assert_toy_is_whole();
}

static void a_mirror_replaces_the_hosts(void **state) {
    const site *self = *state;
    use_hosts(state, "gone");
    char *mirrors = string_printf("nowhere, http://ada:secret@127.0.0.1:%d/good", self->host.port);
    setenv("ABLATE_DATA_MIRROR", mirrors, 1);
    free(mirrors);
    process fetched = run_ablate("data", "fetch", "toy");
    assert_status(fetched, 0);
    assert_lacks(fetched.err, "secret");
    process_free(&fetched);
    assert_int_equal(count_requests("/good/toy/"), 1);
    assert_int_equal(count_requests("/gone/"), 0);
    assert_toy_is_whole();
}

static void a_folder_that_takes_no_more_is_named(void **state) {
    use_hosts(state, "good");
    const char *const limited[] = {"sh", "-c",
                                   "trap '' XFSZ; ulimit -f 100; exec \"$0\" data fetch toy",
                                   ABLATE_PROGRAM, NULL};
    check_end(process_start(limited), 1, "cannot write " PART, __FILE__, __LINE__);
    assert_listing("data/toy", "toy.tar.gz.part");
    setenv("ABLATE_DATA", "requests/data", 1);
    expect(2, "cannot store toy in requests/data/toy: Not a directory", "data", "fetch", "toy");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        fetch_test(run_and_trial_fetch_what_they_lack),
        fetch_test(downloads_can_be_forbidden),
        fetch_test(no_bad_reply_is_kept),
        fetch_test(passing_trouble_is_outlasted),
        fetch_test(a_crawling_host_gives_way_and_is_the_last_resort),
        fetch_test(the_users_certificates_are_used),
        fetch_test(half_a_download_is_resumed),
        fetch_test(two_processes_download_once),
        fetch_test(a_waiting_process_takes_over_from_a_killed_one),
        fetch_test(a_mirror_replaces_the_hosts),
        fetch_test(a_folder_that_takes_no_more_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
