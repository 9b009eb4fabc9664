/* One file over HTTP or HTTPS. */
#ifndef ABLATE_DATA_FETCH_DOWNLOAD_H
#define ABLATE_DATA_FETCH_DOWNLOAD_H

#include <ablate/dataset.h>

typedef struct download_pace {
    bool impatient; /* give up on a host that would take over five minutes more */
    bool gave_way;  /* these two are set if that happens */
    double bytes_per_s;
} download_pace;

/* Continues the file at `path`, following redirects and reconnecting for as long as that gains
 * anything. A reply that is plainly not the row's file is never written; the checksum is for the
 * caller. A host's failure is ABLATE_BAD_INPUT, with a message that does not name the URL, and
 * leaves what has arrived. */
ablate_status download_file(const char *path, const char *url, const ablate_data_file *row,
                            download_pace *pace, ablate_error *error);

/* Without user name and password; for the caller to free. */
char *download_label(const char *url);

#endif
