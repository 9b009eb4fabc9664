/* A table of text cells, and its rendering in each output format. All escaping happens here: give
 * cells as they should be read. */
#ifndef ABLATE_BASE_GRID_H
#define ABLATE_BASE_GRID_H

#include "base/memory.h"
#include "base/text.h"

#include <stddef.h>
#include <stdio.h>

typedef enum grid_format {
    GRID_TEXT,
    GRID_MARKDOWN,
    GRID_LATEX,
    GRID_CSV,  /* header and rows only */
    GRID_JSON, /* {"title", "rows": [{heading: cell}], "notes"} */
} grid_format;

/* The choices of `--format`, in the order above, ending with NULL. */
extern const char *const grid_format_names[];

typedef enum grid_align { GRID_LEFT, GRID_RIGHT } grid_align;

typedef struct grid grid;

/* `title` may be NULL. */
grid *grid_new(const char *title);
/* With its first columns, as in `grid_columns`. */
grid *grid_headed(const char *title, const char *headings);
__attribute__((format(printf, 1, 2))) grid *grid_titled(const char *format, ...);
void grid_free(grid *table);
FREED_BY(grid_free, grid)

/* Add every column first, then cells from left to right; a full row starts the next. */
void grid_column(grid *table, const char *heading, grid_align align);
/* Several, whose headings commas separate. A ">" before one aligns it to the right. */
void grid_columns(grid *table, const char *headings);
__attribute__((format(printf, 2, 3))) void grid_text(grid *table, const char *format, ...);
/* Text that a spreadsheet must not take for a number or a date either. */
void grid_name(grid *table, const char *name);
/* A cell that people see as the formatted text, while CSV and JSON get `value` in full. If `value`
 * is not finite they get an empty cell and null. */
__attribute__((format(printf, 3, 4))) void grid_number(grid *table, double value,
                                                       const char *format, ...);
void grid_blank(grid *table);
/* Sets the last cell in bold, where the format has it. */
void grid_emphasize(grid *table);
/* A footnote. */
__attribute__((format(printf, 2, 3))) void grid_note(grid *table, const char *format, ...);
/* Takes over the list. */
void grid_add_notes(grid *table, strings notes);

void grid_print(FILE *out, const grid *table, grid_format format);
/* Prints and frees it. Accepts NULL. */
void grid_show(FILE *out, grid *table, grid_format format);
/* LaTeX that fits one column of a two-column page at 8 points or more: the first column wraps,
 * spreads go below their means, and columns that still find no room continue in a block below. The
 * notes join the caption, but those that name a flag or a command become comments. `label` has
 * letters, digits and hyphens only. */
void grid_print_paper(FILE *out, const grid *table, const char *label);
/* As a caption, a table and a list of notes. Cells of right-aligned columns have the class "n". */
void grid_print_html(FILE *out, const grid *table);

#endif
