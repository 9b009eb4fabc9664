/* From a local file to checked files in a data set's folder. Names inside archives only pick among
 * the source's files: nothing is ever written to a path that an archive gives. */
#ifndef ABLATE_DATA_FETCH_UNPACK_H
#define ABLATE_DATA_FETCH_UNPACK_H

#include "data/fetch/fetch.h"

/* A wanted file, plain or compressed; or a tar or zip archive with some, or with their downloads.
 */
typedef struct parcel {
    const char *path;
    const char *name;  /* which tells what it should be */
    const char *label; /* for messages */
    bool nested;       /* it came out of an archive itself */
} parcel;

/* Installs the wanted files that it holds, and says why any is refused. It fails only when it
 * cannot write. */
ablate_status unpack_parcel(const fetch_order *order, parcel given, ablate_error *error);
/* Whether a file of this name could hold something that is wanted. */
bool unpack_wants(const fetch_order *order, const char *name);
/* As `fetch_module.matches`. */
bool unpack_matches(const char *path, const ablate_data_file *row);
/* Removes what a killed process was unpacking. */
void unpack_tidy(const fetch_order *order);

#endif
