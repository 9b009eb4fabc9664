/* The values of the winning points, which their labels do not show. */
#ifndef ABLATE_RENDER_WINNERS_H
#define ABLATE_RENDER_WINNERS_H

#include "analysis/comparisons.h"
#include "base/grid.h"

/* Whether the row has a label, and is the best of its arm or the selection rule's pick. */
bool winner_needs_values(const findings *found, const finding *row);

grid *winner_grid(const findings *found, const finding *row);
/* In text and Markdown, as the sections of an experiment file; in other formats, as the grid. */
void winner_print(FILE *out, const findings *found, const finding *row, grid_format format);

#endif
