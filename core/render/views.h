/* Comparisons as grids for people. The caller frees each grid. */
#ifndef ABLATE_RENDER_VIEWS_H
#define ABLATE_RENDER_VIEWS_H

#include "analysis/axis_effects.h"
#include "analysis/comparisons.h"
#include "analysis/results.h"
#include "analysis/workloads.h"
#include "base/grid.h"
#include "base/number.h"

#define GENERAL_MARK "\u2020"
#define GENERAL_NOTE                                                                               \
    GENERAL_MARK                                                                                   \
    " Some layers ran on a general GPU kernel, not a tuned one, so this time reflects a "          \
    "slower kernel rather than the trick's own cost; 'ablate bench FILE' shows which."

/* `subject`, and which workload or folder it is of where there are several. The caller frees it. */
char *view_title(const comparisons *found, const char *subject);
/* The part of a setting's label that all its group has: its arm, data set and so on. */
char *view_group_label(const results *subject, const results_setting *setting);

typedef struct settings_style {
    bool bars;       /* each difference is drawn too, for a font of fixed width */
    bool paper;      /* few columns, and notes that suit a caption */
    strings columns; /* of --columns; none: those that the rows need */
    strings metrics; /* to show beside the first */
} settings_style;

/* Refuses a name that is no column, no metric and no varied key. */
ablate_status view_check_columns(const results *subject, const strings *columns,
                                 ablate_error *error);
/* A row for each setting of `all`, which is `found->main` or `found->fresh`, up to `most_rows`. */
grid *view_settings(const comparisons *found, const comparison_list *all,
                    const settings_style *style);
/* The footnotes of such a table. */
strings view_notes(const comparisons *found, const comparison_list *list);
/* Those that a reader of a paper needs, who sees a `diff` or a p only if that says so. */
strings view_caption_notes(const comparisons *found, const comparison_list *list, bool diff,
                           bool p);
/* The one that tells of a goal which was guessed. */
void view_goal_note(strings *notes, metric measure);
/* Those among them that tell of failed and missing trials. */
void view_failure_notes(strings *notes, const comparison_list *list);
/* And those on devices, for a metric that depends on them. */
void view_device_notes(strings *notes, const comparison_list *list);

/* What each value of each axis is worth, and that table's footnotes. */
grid *view_axes(const comparisons *found, const axis_effect_table *fit);
strings view_axes_notes(const comparisons *found, const axis_effect_table *fit);

/* These return NULL where the design has no such table. */

/* The means of a two-key grid, in the arm whose group has that number. */
grid *view_matrix(const comparisons *found, size_t group);
grid *view_effects(const comparisons *found);
grid *view_selection(const comparisons *found);
/* Each arm at its own best point beside the arm as it came, both on fresh seeds. */
grid *view_retuned(const comparisons *found);
grid *view_speedup(const workload_result *own, bool paper);
/* `name` may be NULL. Without `starred`, only bold type marks the best. */
grid *view_workloads(const workload_list *all, const char *name, bool starred, bool paper);

/* Parts of those two, which the figures and the JSON have too. The caller frees the title. */
char *view_speedup_title(const workload_result *own);
strings view_speedup_notes(const workload_result *own);
strings view_workloads_notes(const workload_list *all, bool starred);
int decimals_of_arms(const workload_result *own);
number_text show_ratio(double ratio);

/* What was run, where, and what failed, as grids for the caller to free. Those that would be empty
 * are NULL. */

/* Those of both stages. The caller frees `items`. */
trial_list all_trials(const results *subject);

/* A row for each setting, status and cause. */
grid *view_failures(const results *subject);
/* A row for each host and type of device. */
grid *view_machines(const results *subject);
/* The keys that each setting varies, and its identity. */
grid *view_changes(const results *subject);
/* The keys on which all settings agree. */
grid *view_common_keys(const results *subject);
/* The digests of the programs, plugins and data. */
grid *view_sources(const results *subject);

/* The values of the winning points, which their labels do not show. */

/* Whether the row has a label, and is the best of its arm or the selection rule's pick. */
bool winner_needs_values(const comparisons *found, const comparison_row *row);

grid *winner_grid(const comparisons *found, const comparison_row *row);
/* In text and Markdown, as the sections of an experiment file; in other formats, as the grid. */
void winner_print(FILE *out, const comparisons *found, const comparison_row *row,
                  grid_format format);

#endif
