/* Trials from a table with a row for each: our own export, a typed CSV, or another tool's results.
 * docs/formats.md has the rules. */
#ifndef ABLATE_STORE_IMPORT_H
#define ABLATE_STORE_IMPORT_H

#include "base/text.h"
#include "store/store.h"

#define CSV_MAX_BYTES ((size_t)256 << 20U)
#define CSV_MAX_COLUMNS 1000

/* A table says nothing of configurations, so a trial's identity is its `identity` cell, or else
 * "csv", then a colon and its setting's name. A row whose `stage` is CSV_FRESH_STAGE has
 * CSV_FRESH_PREFIX before that. */
#define CSV_IDENTITY "csv:"
#define CSV_FRESH_PREFIX "fresh:"
#define CSV_FRESH_STAGE "fresh"

/* One for all the files of a command. Set the first two fields, and zero the rest. */
typedef struct import {
    char decimal_mark; /* '.', ',' or 0 to find out */
    strings by;        /* the columns whose values make a setting; none: as the file suggests */

    json_t *objectives; /* {setting: {"metric", "goal", "target"}}, from the `headline` columns */
    json_t *faults;     /* {column: why it cannot serve as a metric}, which matters if it is used */
    strings remarks;    /* for the user: how rows were grouped, and what was left out */
    bool from_tracker;  /* so parameters and counters may stand among the metrics */
} import;

/* Each adds the rows of `content`, which is decoded text. Messages call it `name`. Without a seed,
 * each row gets one that no other has. */
ablate_status import_csv(import *self, records_store *store, const char *content, const char *name,
                         ablate_error *error);
/* An object on each line. Nested objects give columns such as "config.lr". */
ablate_status import_json_lines(import *self, records_store *store, const char *content,
                                const char *name, ablate_error *error);
void import_free(import *self);

/* For those two: `content` starts with its header, and has commas and decimal points. */
ablate_status import_rows(import *self, records_store *store, const char *content, const char *name,
                          ablate_error *error);

#endif
