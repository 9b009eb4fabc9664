/* A trial's record as one line of JSON. A few fields have fixed meanings; every other number is a
 * metric, and readers pass over the rest. */
#ifndef ABLATE_STORE_LINE_H
#define ABLATE_STORE_LINE_H

#include "base/text.h"
#include "store/trial.h"

#include <jansson.h>

/* Adds the record and a line break to `line`. `facts` may be NULL. */
void record_line_print(text *line, const trial_record *trial, json_t *facts);

typedef enum record_line_kind {
    RECORD_LINE_TRIAL,
    RECORD_LINE_DAMAGED,
    RECORD_LINE_TOO_NEW,
} record_line_kind;

/* NULL if the line, which ends with a NUL, is no JSON. `recent` is an array, empty at first, that
 * keeps the last few results. So each lasts only until the next call. */
json_t *record_line_parse(json_t *recent, const char *line, size_t length);
/* `trial` borrows its texts from the parsed line; its `metrics` are the caller's to free. */
record_line_kind record_line_read(trial_record *trial, json_t *line);

#endif
