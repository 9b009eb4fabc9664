/* Numbers as they stand in a spreadsheet's cells: 94.1, 94,1, 94.1%, 1 200, 1.234,5. */
#ifndef ABLATE_STORE_CSV_NUMBER_H
#define ABLATE_STORE_CSV_NUMBER_H

#include <stddef.h>

typedef enum csv_number_kind {
    CSV_NUMBER,    /* also nan and inf */
    CSV_MISSING,   /* empty, NA, n/a, null, a dash */
    CSV_AMBIGUOUS, /* 1,234 or 1.234, and `decimal_mark` does not say which */
    CSV_NOT_NUMBER,
} csv_number_kind;

typedef struct csv_number {
    csv_number_kind kind;
    double value;
    char proven_mark; /* '.' or ',' if the cell itself shows the decimal mark, else 0 */
} csv_number;

/* `decimal_mark` is '.', ',' or 0 for unknown. It decides ambiguous cells only. */
csv_number csv_number_read(const char *cell, char decimal_mark);

/* How many cells prove each decimal mark. */
typedef struct csv_marks {
    size_t points, commas;
} csv_marks;

/* The decimal mark of `cell`, by the evidence of its column, or else of its file; 0 for unknown. */
char csv_infer_mark(const char *cell, csv_marks column, csv_marks file, char delimiter);

#endif
