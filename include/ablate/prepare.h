/* An extension of data sets that are read from a folder which has to be made first. With it,
 * `ablate data prepare` makes such a folder from the user's files, and `ablate data verify` checks
 * its contents. The data set's first PATH option names the folder. */
#ifndef ABLATE_PREPARE_H
#define ABLATE_PREPARE_H

#include <ablate/plugin.h>

#define ABLATE_PREPARER "preparer"
enum { ABLATE_PREPARER_REVISION = 1 };

typedef struct ablate_preparation ablate_preparation;

/* The host fills this in, but for the remarks. */
struct ablate_preparation {
    /* New and empty. The host gives it its final name if all went well, and else removes it. It
     * takes plain files only. */
    const char *folder;
    /* The user's files for each split, ending with NULL. Either list may be empty. */
    const char *const *train_files, *const *test_files;
    /* To be called now and then. False: the user has interrupted, so return a failure. */
    bool (*progress)(ablate_preparation *self, int64_t bytes_done, int64_t bytes_in_all);
    /* What was made, for `ablate data` to show, a line each. */
    char remarks[1024];
};

/* Both get a state with its options, on which `load` has not run. */
typedef struct ablate_preparer {
    ablate_status (*prepare)(const void *state, ablate_preparation *job, ablate_error *error);
    /* Reads each prepared file whole and reports it; none if the options name no such folder.
     * It fails only if it cannot tell which files there should be. */
    ablate_status (*verify)(const void *state,
                            void (*report)(void *listener, const char *path, bool sound),
                            void *listener, ablate_error *error);
} ablate_preparer;

#endif
