/* Findings as grids for people. The caller frees each grid. */
#ifndef ABLATE_RENDER_VIEWS_H
#define ABLATE_RENDER_VIEWS_H

#include "analysis/comparisons.h"
#include "base/grid.h"
#include "analysis/axis_effects.h"

/* A row for each setting of `all`, which is `found->main` or `found->fresh`, up to `most_rows`.
 * `bars` draws each difference too, for a font of fixed width. */
grid *view_settings(const findings *found, const finding_list *all, bool bars);
/* The footnotes of such a table. */
strings view_notes(const findings *found, const finding_list *list);
/* Those among them that tell of failed and missing trials. */
void view_failure_notes(strings *notes, const finding_list *list);
/* And those on devices, for a metric that depends on them. */
void view_device_notes(strings *notes, const finding_list *list);

/* What each value of each axis is worth, and that table's footnotes. */
grid *view_axes(const findings *found, const worth_table *fit);
strings view_axes_notes(const findings *found, const worth_table *fit);

/* These return NULL where the design has no such table. */

/* The means of a two-key grid, in the arm whose contest has that number. */
grid *view_matrix(const findings *found, size_t contest);
grid *view_effects(const findings *found);
grid *view_selection(const findings *found);
/* Each arm at its own best point beside the arm as it came, both on fresh seeds. */
grid *view_retuned(const findings *found);

#endif
