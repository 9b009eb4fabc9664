/* CSV as spreadsheets and scripts write it. */
#ifndef ABLATE_BASE_CSV_H
#define ABLATE_BASE_CSV_H

#include "base/text.h"

#include <stdio.h>

/* Writes one cell, quoted if need be. What a spreadsheet would run as a formula gets an apostrophe
 * in front; `csv_unguard` takes it off again. */
void csv_write_text(FILE *out, const char *string);
/* The same, also guarding what a spreadsheet would turn into a number or a date. */
void csv_write_name(FILE *out, const char *name);
const char *csv_unguard(const char *cell);

/* Goes through decoded text row by row. Set the first three fields, and zero the rest. */
typedef struct csv_reader {
    const char *at;
    char delimiter;
    size_t line; /* of `at`, from 1 */

    /* The row last read. */
    size_t row_line;
    bool looks_like_comment; /* it starts with an unquoted #, ; or a Markdown fence */
    bool unclosed_quote;
    size_t cell_count;
    size_t *starts;
    text cells;
    size_t most_cells; /* the length of `starts` */
} csv_reader;

/* Returns false at the end of the text. */
bool csv_next_row(csv_reader *reader);
/* Without its quotes and the spaces around it; "" beyond the row's end. */
const char *csv_cell(const csv_reader *reader, size_t column);
/* The cells up to the last one that is not empty. */
size_t csv_filled_width(const csv_reader *rows);
void csv_reader_free(csv_reader *reader);

#endif
