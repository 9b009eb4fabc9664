#include "data/prepare.h"

#include "base/draft.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/progress.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct preparation {
    ablate_preparation job; /* first, so that `progress` finds the rest */
    progress shown;
    sigset_t held; /* signals that wait until the draft is gone */
} preparation;

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

const ablate_preparer *data_preparer_of(const plugin *source) {
    const ablate_plugin *entry = &source->entry;
    return entry->extension ? entry->extension(ABLATE_PREPARER, ABLATE_PREPARER_REVISION) : NULL;
}

static void hold_signals(preparation *self, sigset_t *before) {
    (void)sigemptyset(&self->held);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        struct sigaction action;
        if (sigaction(stop_signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN) {
            (void)sigaddset(&self->held, stop_signals[i]);
        }
    }
    (void)sigprocmask(SIG_BLOCK, &self->held, before);
}

static bool advance(ablate_preparation *job, int64_t bytes_done, int64_t bytes_in_all) {
    preparation *self = (preparation *)job;
    progress_bytes(&self->shown, bytes_done, bytes_in_all);
    sigset_t pending;
    return sigpending(&pending) != 0 || sigandset(&pending, &pending, &self->held) != 0 ||
           sigisemptyset(&pending);
}

/* Whether `act` succeeds on all that is in the folder. It is 0 if it does. */
static bool for_each_file(const char *folder, int (*act)(const char *path)) {
    DIR *listing = opendir(folder);
    if (!listing) {
        return false;
    }
    bool done = true;
    for (const struct dirent *entry = readdir(listing); entry; entry = readdir(listing)) {
        if (!string_equal(entry->d_name, ".") && !string_equal(entry->d_name, "..")) {
            AUTO_FREE char *path = path_join(folder, entry->d_name);
            done = act(path) == 0 && done;
        }
    }
    (void)closedir(listing);
    return done;
}

static int object_to(const char *path) {
    (void)path;
    return -1;
}

static int flush_to_disk(const char *path) {
    return !file_sync(path);
}

static ablate_status cannot_make(const char *folder, ablate_status status, ablate_error *error) {
    return ablate_fail(error, status, "cannot make %s: %s", folder, strerror(errno));
}

static ablate_status open_draft(const char *draft, const char *folder, ablate_error *error) {
    if (access(folder, F_OK) == 0 && !for_each_file(folder, object_to)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s exists, and is never overwritten; remove it, or name another folder",
                           folder);
    }
    AUTO_FREE char *parent = path_folder(folder);
    return folder_create(parent) && mkdir(draft, 0777) == 0
               ? ABLATE_OK
               : cannot_make(folder, ABLATE_BAD_INPUT, error);
}

/* The rename fails if another process has filled the folder meanwhile. */
static ablate_status fill_and_publish(preparation *self, const data_set *set, const char *folder,
                                      ablate_error *error) {
    const char *draft = self->job.folder;
    ablate_status status =
        data_preparer_of(set->instance.plugin)->prepare(set->instance.state, &self->job, error);
    progress_hide(&self->shown);
    if (status == ABLATE_OK &&
        (!for_each_file(draft, flush_to_disk) || rename(draft, folder) != 0)) {
        status = cannot_make(folder, ABLATE_FAILED, error);
    }
    if (status != ABLATE_OK) {
        (void)for_each_file(draft, unlink);
        (void)rmdir(draft);
    }
    return status;
}

ablate_status data_prepare(strings *lines, const data_set *set, const char *folder,
                           const char *const *train_files, const char *const *test_files,
                           ablate_error *error) {
    AUTO_FREE char *target = path_absolute(folder);
    for (size_t length = strlen(target); length > 1 && target[length - 1] == '/'; length--) {
        target[length - 1] = '\0';
    }
    AUTO_FREE char *draft = string_printf("%s.part-%ld", target, (long)getpid());
    preparation self = {{draft, train_files, test_files, advance}, progress_on(stderr)};
    sigset_t before;
    hold_signals(&self, &before);
    ablate_status status = open_draft(draft, target, error);
    if (status == ABLATE_OK) {
        status = fill_and_publish(&self, set, target, error);
    }
    (void)sigprocmask(SIG_SETMASK, &before, NULL);
    self.job.remarks[sizeof self.job.remarks - 1] = '\0';
    *lines = string_split(self.job.remarks, "\n");
    return status;
}
