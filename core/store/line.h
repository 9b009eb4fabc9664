/* A trial's record as one line of JSON. A few fields have fixed meanings; every other number is a
 * metric, and readers pass over the rest. */
#ifndef ABLATE_STORE_LINE_H
#define ABLATE_STORE_LINE_H

#include "base/text.h"
#include "store/flat_json.h"
#include "store/trial.h"

/* Adds the record and a line break to `line`. `facts` may be NULL. */
void record_line_print(text *line, const trial_record *trial, json_t *facts);

typedef enum record_line_kind {
    RECORD_LINE_TRIAL,
    RECORD_LINE_DAMAGED,
    RECORD_LINE_TOO_NEW,
} record_line_kind;

/* Starts as `{0}`. `trial` is valid until the next line. */
typedef struct record_line_reader {
    trial_record trial;

    flat_object object;
    trial_metric *metrics;
} record_line_reader;

/* `line` is without its line break. */
record_line_kind record_line_read(record_line_reader *reader, const char *line, size_t length);
void record_line_reader_free(record_line_reader *reader);

#endif
