#include "render/bars.h"

#include <math.h>

enum { BAR_CELLS = 7 };

bar_scale bar_scale_of(const comparison_list *list) {
    double low = 0;
    double high = 0;
    for (size_t i = 0; i < list->count; i++) {
        const double value = list->rows[i].comparison.difference.value;
        low = isfinite(value) ? fmin(low, value) : low;
        high = isfinite(value) ? fmax(high, value) : high;
    }
    const double per_cell = (high / BAR_CELLS) - (low / BAR_CELLS);
    return isnormal(per_cell) ? (bar_scale){per_cell, (int)ceil(round(-2 * low / per_cell) / 2)}
                              : (bar_scale){0};
}

void cell_bar(grid *table, bar_scale scale, const comparison *compared) {
    const double value = isfinite(compared->difference.value) ? compared->difference.value : 0;
    const bool solid = comparison_resolved(compared);
    const int halves = (int)round(2 * (fabs(value) / scale.per_cell));
    const bool has_tip = solid && halves % 2 == 1;
    const int whole = halves / 2;
    text bar = {0};
    text_add(&bar, has_tip && value < 0 ? "\u2590" : "");
    for (int i = 0; i < (solid ? whole : (halves + 1) / 2); i++) {
        text_add(&bar, solid ? "\u2588" : "\u2591");
    }
    text_add(&bar, has_tip && value > 0 ? "\u258c" : "");
    if (value < 0) {
        grid_text(table, "%*s%s\u2502", scale.cells_below - ((halves + 1) / 2), "", bar.data);
    } else {
        grid_text(table, "%*s\u2502%s", scale.cells_below, "", bar.data);
    }
    text_free(&bar);
}
