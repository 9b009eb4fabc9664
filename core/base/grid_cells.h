/* What a grid holds, for its printers alone. */
#ifndef ABLATE_BASE_GRID_CELLS_H
#define ABLATE_BASE_GRID_CELLS_H

#include "base/grid.h"

typedef enum cell_kind { CELL_TEXT, CELL_NAME, CELL_NUMBER } cell_kind;

typedef struct cell {
    char *shown;
    double value;
    cell_kind kind;
    bool emphasized;
} cell;

struct grid {
    char *title;
    grid_align *aligns;
    size_t column_count;
    cell *cells; /* row by row, starting with the headings */
    size_t cell_count;
    strings notes;
};

#endif
