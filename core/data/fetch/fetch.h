/* The part of the program that downloads, unpacks and computes published checksums. It is
 * modules/fetch.so beside the program, and is loaded only when needed. It tells what it does, and
 * why a place was of no use, on standard error. */
#ifndef ABLATE_DATA_FETCH_FETCH_H
#define ABLATE_DATA_FETCH_FETCH_H

#include "base/text.h"

#include <ablate/dataset.h>

/* Files to be put into `folder`, which exists and which no other process is filling. Each appears
 * there whole and checked or not at all, and is then no longer wanted. */
typedef struct fetch_order {
    const ablate_data_source *source;
    const char *folder;
    bool *wanted;         /* for each of the source's files */
    strings *passed_over; /* receives the names of other files that were seen */
} fetch_order;

/* `fetch` and `take` fail only when they cannot write; what they do not find stays wanted. */
typedef struct fetch_module {
    /* Tries the places that are local folders, and then those that start a URL. */
    ablate_status (*fetch)(const fetch_order *order, const strings *places, ablate_error *error);
    /* Looks in an archive, a single file, or a folder and those below it. */
    ablate_status (*take)(const fetch_order *order, const char *path, ablate_error *error);
    /* Whether the file has the row's size and checksum; unpacked, unless it has the row's name. */
    bool (*matches)(const char *path, const ablate_data_file *row);
} fetch_module;

#define FETCH_MODULE_SYMBOL "ablate_fetch_module_1"

#endif
