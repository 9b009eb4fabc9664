#include "store/run_folder.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char *const part_names[] = {"plans", "trials",      "journals", "logs",
                                         "saved", "checkpoints", "slurm"};

char *run_folder_path(const char *folder, run_folder_part part, const char *format, ...) {
    text path = {0};
    text_printf(&path, "%s%s%s/", folder, *folder ? "/" : "", part_names[part]);
    TEXT_ADD_ARGUMENTS(&path, format);
    return text_take(&path);
}

ablate_status run_folder_list(strings *paths, const char *folder, run_folder_part part,
                              const char *ending, ablate_error *error) {
    AUTO_FREE char *inner = path_join(folder, part_names[part]);
    AUTO_FREE struct dirent **entries = NULL;
    const int count = scandir(inner, &entries, NULL, NULL);
    int failure = count < 0 && errno != ENOENT && errno != ENOTDIR ? errno : 0;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = path_join(inner, entries[i]->d_name);
        struct stat facts;
        if (entries[i]->d_name[0] != '.' && string_ends_with(path, ending)) {
            if (stat(path, &facts) != 0) {
                failure = errno == ENOENT ? failure : errno;
            } else if (S_ISREG(facts.st_mode)) {
                strings_add(paths, path);
            }
        }
        free(entries[i]);
    }
    strings_sort(paths);
    return failure ? ablate_fail(error, ABLATE_FAILED, "%s: cannot list it: %s", inner,
                                 strerror(failure))
                   : ABLATE_OK;
}

/* A copy may have lost an empty part. But then the other must hold a file of its kind, since these
 * are ordinary names for a project's own folders too. */
bool run_folder_exists(const char *folder) {
    size_t signs = 0;
    for (run_folder_part part = RUN_PLANS; part <= RUN_TRIALS; part++) {
        AUTO_FREE char *inner = path_join(folder, part_names[part]);
        AUTO(strings) files = {0};
        ablate_error ignored;
        if (file_is_folder(inner)) {
            const bool hidden =
                run_folder_list(&files, folder, part, part == RUN_PLANS ? ".json" : ".jsonl",
                                &ignored) != ABLATE_OK;
            signs += hidden || files.count > 0 ? 2 : 1;
        }
    }
    return signs >= 2;
}

ablate_status run_folder_create(const char *folder, ablate_error *error) {
    if (!*folder) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "the run folder's name is empty");
    }
    for (run_folder_part part = RUN_PLANS; part <= RUN_TRIALS; part++) {
        AUTO_FREE char *inner = path_join(folder, part_names[part]);
        if (!folder_create(inner)) {
            return ablate_fail(error, ABLATE_FAILED, "%s: cannot save results: %s", inner,
                               strerror(errno));
        }
    }
    return ABLATE_OK;
}

bool run_folder_keep(const char *folder, const char *path) {
    AUTO_FREE char *whole = path_join(folder, path);
    struct stat facts;
    return stat(whole, &facts) == 0 &&
           ((S_ISREG(facts.st_mode) && facts.st_size > 0) || remove(whole) != 0);
}

/* Containers can share a host name and a process id, so the digest takes in both clocks. */
char *run_folder_new_writer(void) {
    char host[64] = "";
    (void)gethostname(host, sizeof host - 1);
    for (char *at = host; *at; at++) {
        *at = isalnum((unsigned char)*at) ? *at : '_';
    }
    const double facts[] = {clock_since_1970(), clock_seconds(), getpid()};
    return string_printf("%s-%s-%.8s", clock_print(facts[0], true).string, host,
                         hash_bytes(facts, sizeof facts).hex);
}
