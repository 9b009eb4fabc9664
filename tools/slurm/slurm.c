#include "slurm/slurm.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_ARRAY_LIMIT = 1001, COMMAND_FAILED = -1 };

/* Returns 0, COMMAND_FAILED, or the errno of why the command did not start. */
static int capture(text *output, char *const *words, bool quiet) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return errno;
    }
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    if (quiet) {
        posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    }
    (void)signal(SIGCHLD, SIG_DFL); /* if it is ignored, the exit status is lost */
    pid_t child = 0;
    const int failure = posix_spawnp(&child, words[0], &files, NULL, words, environ);
    posix_spawn_file_actions_destroy(&files);
    (void)close(ends[1]);
    char block[BUFSIZ];
    for (ssize_t count = 0; (count = read(ends[0], block, sizeof block)) > 0;) {
        text_add_bytes(output, block, (size_t)count);
    }
    (void)close(ends[0]);
    if (failure) {
        return failure;
    }
    int wait_status = 0;
    return waitpid(child, &wait_status, 0) == child && wait_status == 0 ? 0 : COMMAND_FAILED;
}

static size_t number_after(const char *report, const char *name, size_t otherwise) {
    const char *found = strstr(report, name);
    if (!found) {
        return otherwise;
    }
    found += strlen(name);
    char *end = NULL;
    const char *digits = found + strspn(found, " =");
    const size_t number = strtoul(digits, &end, 10);
    return end == digits ? otherwise : number;
}

/* MaxArraySize bounds the index, and max_array_tasks the count; indices from 0 meet both. */
size_t slurm_array_limit(void) {
    text report = {0};
    (void)capture(&report, (char *const[]){"scontrol", "show", "config", NULL}, true);
    const size_t size = number_after(text_string(&report), "MaxArraySize", DEFAULT_ARRAY_LIMIT);
    const size_t tasks = number_after(text_string(&report), "max_array_tasks", size);
    text_free(&report);
    return tasks < size ? tasks : size;
}

ablate_status slurm_submit(char **job_id, const char *script_path, ablate_error *error) {
    text answer = {0};
    const int failure =
        capture(&answer, (char *const[]){"sbatch", "--parsable", (char *)script_path, NULL}, false);
    /* "ID" or "ID;CLUSTER", perhaps after lines that the site adds. */
    strings lines = string_split(text_string(&answer), "\n");
    const char *last = lines.count ? lines.items[lines.count - 1] : "";
    *job_id = failure ? NULL : string_slice(last, strcspn(last, ";"));
    strings_free(&lines);
    text_free(&answer);
    if (failure == COMMAND_FAILED) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "sbatch did not accept the job");
    }
    if (failure) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "cannot run sbatch: %s\nsubmit from a machine that has Slurm, or use "
                           "'ablate run --shard I/N'",
                           strerror(failure));
    }
    return ABLATE_OK;
}
