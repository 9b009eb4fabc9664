/* Small bars that show a table's differences on a terminal, on either side of a line at zero. A
 * resolved difference is solid, and any other is shaded. */
#ifndef ABLATE_RENDER_BARS_H
#define ABLATE_RENDER_BARS_H

#include "analysis/comparisons.h"
#include "base/grid.h"

typedef struct bar_scale {
    double per_cell; /* 0: there is nothing to draw */
    int cells_below; /* left of the line */
} bar_scale;

bar_scale bar_scale_of(const comparison_list *list);
void cell_bar(grid *table, bar_scale scale, const comparison *compared);

#endif
