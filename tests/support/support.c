#include "support/support.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Also when it is run by hand, no test downloads unless it has a server of its own and says so. */
__attribute__((constructor)) static void stay_offline(void) {
    (void)setenv("ABLATE_OFFLINE", "1", 1);
    (void)unsetenv("ABLATE_DATA_MIRROR");
}

int scratch_enter(void **state) {
    const char *parent = getenv("TMPDIR");
    char *pattern = path_join(parent ? parent : "/tmp", "ablate-test-XXXXXX");
    const bool entered = mkdtemp(pattern) && chdir(pattern) == 0;
    free(pattern);
    *state = entered ? path_absolute(".") : NULL;
    return entered ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk) {
    (void)facts;
    (void)type;
    (void)walk;
    return remove(path);
}

int scratch_leave(void **state) {
    const bool removed =
        chdir("/") == 0 && nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS) == 0;
    free(*state);
    return removed ? 0 : -1;
}

static void make_parents(const char *path) {
    for (const char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        char *parent = string_slice(path, (size_t)(slash - path));
        assert_true(file_is_folder(parent) || mkdir(parent, 0777) == 0);
        free(parent);
    }
}

void write_bytes(const char *path, const void *bytes, size_t count) {
    make_parents(path);
    FILE *file = fopen(path, "wbe");
    if (!file) {
        fail_msg("%s: %s", path, strerror(errno));
        return;
    }
    const size_t written = count ? fwrite(bytes, 1, count, file) : 0;
    assert_int_equal(fclose(file), 0);
    assert_int_equal(written, count);
}

void write_file(const char *path, const char *content) {
    write_bytes(path, content, strlen(content));
}

static text read_whole(const char *path) {
    text content = {0};
    ablate_error error;
    if (file_read(&content, path, SIZE_MAX, &error) != ABLATE_OK) {
        fail_msg("%s", error.message);
    }
    return content;
}

char *read_file(const char *path) {
    text content = read_whole(path);
    return text_take(&content);
}

void copy_file(const char *to, const char *from) {
    text content = read_whole(from);
    write_bytes(to, content.data, content.length);
    text_free(&content);
    struct stat facts;
    assert_int_equal(stat(from, &facts), 0);
    assert_int_equal(chmod(to, facts.st_mode), 0);
}

static void become(const process *self, const char *const *arguments) {
    /* A shell starts background jobs with SIGINT ignored, which children would inherit. */
    (void)signal(SIGINT, SIG_DFL);
    const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (nothing >= 0 && setpgid(0, 0) == 0 && dup2(nothing, STDIN_FILENO) >= 0 &&
        dup2(fileno(self->out_file), STDOUT_FILENO) >= 0 &&
        dup2(fileno(self->err_file), STDERR_FILENO) >= 0) {
        execvp(arguments[0], (char *const *)arguments);
    }
    perror(arguments[0]);
    _exit(127);
}

process process_start(const char *const *arguments) {
    process self = {.out_file = tmpfile(), .err_file = tmpfile()};
    self.pid = self.out_file && self.err_file ? fork() : -1;
    if (self.pid == 0) {
        become(&self, arguments);
    }
    assert_true(self.pid > 0);
    (void)setpgid(self.pid, self.pid);
    return self;
}

static char *take_output(FILE **file) {
    char *path = string_printf("/proc/self/fd/%d", fileno(*file));
    char *output = read_file(path);
    free(path);
    (void)fclose(*file);
    *file = NULL;
    return output;
}

void process_wait(process *self) {
    int status = 0;
    while (waitpid(self->pid, &status, 0) < 0) {
        assert_int_equal(errno, EINTR);
    }
    self->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    self->out = take_output(&self->out_file);
    self->err = take_output(&self->err_file);
}

process process_run(const char *const *arguments) {
    process self = process_start(arguments);
    process_wait(&self);
    return self;
}

void process_free(process *self) {
    free(self->out);
    free(self->err);
    *self = (process){0};
}

void wait_until(bool (*condition)(void *argument), void *argument) {
    const double deadline = clock_seconds() + 60;
    while (!condition(argument)) {
        assert_true(clock_seconds() < deadline);
        (void)usleep(2000);
    }
}

void check_contains(const char *whole, const char *part, bool expected, const char *file,
                    int line) {
    if (!whole || (strstr(whole, part) != NULL) != expected) {
        (void)fprintf(stderr, "\"%s\" is %s:\n%s\n", part, expected ? "missing from" : "in",
                      whole ? whole : "(null)");
        _fail(file, line);
    }
}

void check_status(const process *ended, int expected, const char *file, int line) {
    if (ended->status != expected) {
        (void)fprintf(stderr, "exit status %d, not %d:\n%s\n", ended->status, expected, ended->err);
        _fail(file, line);
    }
}
