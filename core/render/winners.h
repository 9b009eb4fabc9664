/* The values of the winning points, which their labels do not show. */
#ifndef ABLATE_RENDER_WINNERS_H
#define ABLATE_RENDER_WINNERS_H

#include "analysis/comparisons.h"
#include "base/grid.h"

/* Whether the row has a label, and is the best of its arm or the selection rule's pick. */
bool winner_needs_values(const comparisons *found, const comparison_row *row);

grid *winner_grid(const comparisons *found, const comparison_row *row);
/* In text and Markdown, as the sections of an experiment file; in other formats, as the grid. */
void winner_print(FILE *out, const comparisons *found, const comparison_row *row,
                  grid_format format);

#endif
