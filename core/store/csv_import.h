/* Trials from a CSV with the columns `setting`, optionally `seed`, and metrics. */
#ifndef ABLATE_STORE_CSV_IMPORT_H
#define ABLATE_STORE_CSV_IMPORT_H

#include "store/store.h"

#define CSV_MAX_BYTES ((size_t)256 << 20U)
#define CSV_MAX_COLUMNS 1000

/* A CSV says nothing of configurations, so a trial's identity is one of these prefixes and its
 * setting's name. The second is for rows whose `stage` is CSV_FRESH_STAGE. */
#define CSV_IDENTITY "csv:"
#define CSV_FRESH_IDENTITY "csv-fresh:"
#define CSV_FRESH_STAGE "fresh"

/* Adds the rows of `content`, which is decoded text. Messages call it `name`. Without a `seed`
 * column each row gets a seed that no other has. `decimal_mark` is '.', ',' or 0 to find out. What
 * the `headline` columns say is added to the object `rules`, which may be NULL, as a plan's
 * "metric", "goal" and "target". */
ablate_status records_import_csv(records_store *store, json_t *rules, const char *content,
                                 const char *name, char decimal_mark, ablate_error *error);

#endif
