/* The files that a trial can leave beside its record; see docs/report.md.
 * Each is a stem, which names the trial, and a suffix. None of them changes a result. A
 * command's own folder is the stem alone. */
#ifndef ABLATE_STORE_SAVED_H
#define ABLATE_STORE_SAVED_H

#include <ablate/plugin.h>
#include <jansson.h>

typedef enum saved_kind {
    SAVED_CURVES,
    SAVED_WEIGHTS,
    SAVED_PREDICTIONS,
    SAVED_KIND_COUNT,
} saved_kind;

typedef struct save_request {
    unsigned kinds;      /* a bit for each `saved_kind` */
    double curve_epochs; /* between the points of a curve */
} save_request;

static inline bool save_wanted(save_request request, saved_kind kind) {
    return (request.kinds >> kind) & 1U;
}

/* Reads "curves,weights" into `kinds`. NULL asks for nothing. */
ablate_status save_parse(save_request *request, const char *list, ablate_error *error);

/* The three that follow return a string for the caller to free. */

/* "SETTING-IDENTITY-seedN", safe as a file's name. `identity` may be NULL. */
char *trial_file_name(const char *setting, const char *identity, uint64_t seed);
char *saved_stem(const char *run_folder, const char *setting, const char *identity, uint64_t seed);
char *saved_path(const char *stem, saved_kind kind);

/* `curve` is an object of columns, with "format_version". */
ablate_status saved_write_curve(const char *stem, const json_t *curve, ablate_error *error);

/* Whether every file that is asked for exists. */
bool saved_all(save_request request, const char *stem);

#endif
