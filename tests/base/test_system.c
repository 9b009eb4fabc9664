/* Whole files and child processes. */
#include "base/draft.h"
#include "base/file.h"
#include "base/spawn.h"
#include "support/support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void save(const char *path, const char *content) {
    ablate_error error;
    assert_int_equal(file_write(path, &(text){(char *)content, strlen(content)}, &error),
                     ABLATE_OK);
}

static void assert_holds(const char *path, const char *expected) {
    char *content = read_file(path);
    assert_string_equal(content, expected);
    free(content);
}

static mode_t mode_of(const char *path) {
    struct stat facts;
    assert_int_equal(lstat(path, &facts), 0);
    return facts.st_mode;
}

static void a_file_changes_at_the_commit_or_not_at_all(void **state) {
    (void)state;
    save("folder/file", "old");
    assert_int_equal(chmod("folder/file", 0600), 0);
    file_draft draft = draft_open("folder/file", NULL);
    draft_write(&draft, "lost", 4);
    draft_discard(&draft);
    draft = draft_open("folder/file", NULL);
    draft_write(&draft, "new", 3);
    assert_holds("folder/file", "old");
    assert_true(draft_commit(&draft));
    assert_holds("folder/file", "new");
    assert_int_equal(mode_of("folder/file") & ACCESSPERMS, 0600);

    draft = draft_open("folder", NULL);
    assert_false(draft_commit(&draft));
    assert_int_equal(errno, EISDIR);
    assert_int_equal(unlink("folder/file"), 0);
    assert_int_equal(rmdir("folder"), 0); /* so no draft was left */
}

static void links_and_pipes_are_written_through(void **state) {
    (void)state;
    assert_int_equal(symlink("target", "link"), 0);
    save("link", "while it dangles");
    assert_holds("target", "while it dangles");
    save("link", "again");
    assert_holds("target", "again");
    assert_true(S_ISLNK(mode_of("link")));

    assert_int_equal(mkfifo("pipe", 0600), 0);
    const int reader = open("pipe", O_RDONLY | O_NONBLOCK);
    save("pipe", "piped");
    char received[8] = "";
    assert_int_equal(read(reader, received, sizeof received - 1), 5);
    assert_string_equal(received, "piped");
    assert_true(S_ISFIFO(mode_of("pipe")));
    assert_int_equal(close(reader), 0);
}

static void a_child_gets_its_folder_environment_and_files(void **state) {
    (void)state;
    write_file("there/note", "noted");
    const int extra = open("extra", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    strings variables = string_split("HOME=first HOME=second", " ");
    char *const words[] = {"sh", "-c", "cat note -; echo \" $HOME\"; echo third >&3; exit 7", NULL};
    text output = {0};
    const int ended = spawn_run((spawn_request){words, .folder = "there", .environment = &variables,
                                                .input = SPAWN_NO_FILE, .extra = extra},
                                &output);
    assert_int_equal(WEXITSTATUS(ended), 7);
    assert_string_equal(output.data, "noted second\n");
    assert_holds("extra", "third\n");
    text_free(&output);
    strings_free(&variables);
    assert_int_equal(close(extra), 0);

    assert_int_equal(spawn_start(&(spawn_request){(char *const[]){"./absent", NULL}}), -1);
    assert_int_equal(errno, ENOENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_changes_at_the_commit_or_not_at_all),
        scratch_test(links_and_pipes_are_written_through),
        scratch_test(a_child_gets_its_folder_environment_and_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
