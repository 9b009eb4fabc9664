#include "base/grid.h"
#include "base/members.h"

#include "base/csv.h"
#include "base/escape.h"
#include "base/grid_cells.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/terminal.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { NOTE_WIDTH = 100, COLUMN_GAP = 2, SHORTEST_MARKDOWN_RULE = 3, MOST_HTML_ROWS = 2000 };

const char *const grid_format_names[] = {"text", "markdown", "latex", "csv", "json", NULL};

grid *grid_new(const char *title) {
    grid *table = memory_new(1, sizeof *table);
    table->title = title ? string_copy(title) : NULL;
    return table;
}

grid *grid_titled(const char *format, ...) {
    text title = {0};
    TEXT_ADD_ARGUMENTS(&title, format);
    grid *table = grid_new(NULL);
    table->title = text_take(&title);
    return table;
}

void grid_free(grid *table) {
    if (!table) {
        return;
    }
    for (size_t i = 0; i < table->cell_count; i++) {
        free(table->cells[i].shown);
    }
    free(table->cells);
    free(table->aligns);
    free(table->title);
    strings_free(&table->notes);
    free(table);
}

static void add_cell(grid *table, cell added) {
    *ARRAY_PUSH(table->cells, table->cell_count) = added;
}

void grid_column(grid *table, const char *heading, grid_align align) {
    assert(table->cell_count == table->column_count);
    *ARRAY_PUSH(table->aligns, table->column_count) = align;
    add_cell(table, (cell){.shown = string_copy(heading)});
}

void grid_columns(grid *table, const char *headings) {
    AUTO(strings) names = string_split(headings, ",");
    for (size_t i = 0; i < names.count; i++) {
        const char *right = string_after(names.items[i], ">");
        grid_column(table, right ? right : names.items[i], right ? GRID_RIGHT : GRID_LEFT);
    }
}

grid *grid_headed(const char *title, const char *headings) {
    grid *table = grid_new(title);
    grid_columns(table, headings);
    return table;
}

void grid_text(grid *table, const char *format, ...) {
    text shown = {0};
    TEXT_ADD_ARGUMENTS(&shown, format);
    add_cell(table, (cell){.shown = text_take(&shown)});
}

void grid_name(grid *table, const char *name) {
    add_cell(table, (cell){.shown = string_copy(name), .kind = CELL_NAME});
}

void grid_number(grid *table, double value, const char *format, ...) {
    text shown = {0};
    TEXT_ADD_ARGUMENTS(&shown, format);
    add_cell(table, (cell){.shown = text_take(&shown), .value = value, .kind = CELL_NUMBER});
}

void grid_blank(grid *table) {
    add_cell(table, (cell){.shown = string_copy(""), .value = NAN, .kind = CELL_NUMBER});
}

void grid_emphasize(grid *table) {
    assert(table->cell_count > 0);
    table->cells[table->cell_count - 1].emphasized = true;
}

void grid_note(grid *table, const char *format, ...) {
    text note = {0};
    TEXT_ADD_ARGUMENTS(&note, format);
    strings_adopt(&table->notes, text_take(&note));
}

void grid_add_notes(grid *table, strings notes) {
    strings_extend(&table->notes, &notes);
    strings_free(&notes);
}

/* How one of the formats for people draws a row. */
typedef struct style {
    char *(*escape)(const char *string);
    const char *row_start, *between, *row_end;
    const char *bold_start, *bold_end;
    size_t least_width;
} style;

/* The escaped cells, and the width of each column. */
typedef struct layout {
    const grid *table;
    const style *style;
    strings cells;
    size_t *widths;
} layout;

static layout lay_out(const grid *table, const style *look) {
    layout laid = {table, look, .widths = memory_new(table->column_count, sizeof(size_t))};
    for (size_t i = 0; i < table->cell_count; i++) {
        char *escaped = look->escape(table->cells[i].shown);
        if (table->cells[i].emphasized && *look->bold_start && *escaped) {
            AUTO_FREE char *plain = string_trim(escaped);
            escaped = string_printf("%s%s%s", look->bold_start, plain, look->bold_end);
        }
        size_t *width = &laid.widths[i % table->column_count];
        const size_t own = terminal_width(escaped);
        *width = own > *width ? own : *width;
        *width = look->least_width > *width ? look->least_width : *width;
        strings_adopt(&laid.cells, escaped);
    }
    return laid;
}

static void layout_free(layout *laid) {
    strings_free(&laid->cells);
    free(laid->widths);
}

static void add_repeated(text *line, char character, size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_add_char(line, character);
    }
}

/* Prints the line without trailing spaces, and frees it. */
static void finish_line(FILE *out, text *line) {
    size_t length = line->length;
    while (length > 0 && line->data[length - 1] == ' ') {
        length--;
    }
    (void)fprintf(out, "%.*s\n", (int)length, text_string(line));
    text_free(line);
}

static void print_rows(FILE *out, const layout *laid, size_t first, size_t end) {
    const size_t columns = laid->table->column_count;
    assert(laid->cells.items);
    for (size_t row = first; row < end; row++) {
        text line = {0};
        for (size_t column = 0; column < columns; column++) {
            const char *shown = laid->cells.items[(row * columns) + column];
            const size_t padding = laid->widths[column] - terminal_width(shown);
            const bool right = laid->table->aligns[column] == GRID_RIGHT;
            text_add(&line, column == 0 ? laid->style->row_start : laid->style->between);
            add_repeated(&line, ' ', right ? padding : 0);
            text_add(&line, shown);
            add_repeated(&line, ' ', right ? 0 : padding);
        }
        text_add(&line, laid->style->row_end);
        finish_line(out, &line);
    }
}

/* With the headings. */
static size_t row_count(const grid *table) {
    assert(table->column_count > 0);
    return table->cell_count / table->column_count;
}

static void print_escaped(FILE *out, const style *look, const char *before, const char *string,
                          const char *after) {
    if (string) {
        AUTO_FREE char *escaped = look->escape(string);
        (void)fprintf(out, "%s%s%s", before, escaped, after);
    }
}

static void print_wrapped(FILE *out, const char *note) {
    AUTO_FREE char *safe = terminal_safe(note);
    AUTO(strings) words = string_split(safe, " ");
    size_t width = 0;
    for (size_t i = 0; i < words.count; i++) {
        const size_t own = terminal_width(words.items[i]);
        const bool breaks = i > 0 && width + 1 + own > NOTE_WIDTH;
        const char *gap = i > 0 ? " " : "";
        (void)fprintf(out, "%s%s", breaks ? "\n  " : gap, words.items[i]);
        width = (breaks ? 2 : width + strlen(gap)) + own;
    }
    (void)fputc('\n', out);
}

static void print_text(FILE *out, const grid *table) {
    static const style look = {terminal_safe, "", "  ", "", "", "", 0};
    AUTO(layout) laid = lay_out(table, &look);
    print_escaped(out, &look, "", table->title, "\n\n");
    print_rows(out, &laid, 0, 1);
    text rule = {0};
    for (size_t column = 0; column < table->column_count; column++) {
        add_repeated(&rule, *table->cells[column].shown ? '-' : ' ', laid.widths[column]);
        add_repeated(&rule, ' ', COLUMN_GAP);
    }
    finish_line(out, &rule);
    print_rows(out, &laid, 1, row_count(table));
    (void)fputs(table->notes.count ? "\n" : "", out);
    for (size_t i = 0; i < table->notes.count; i++) {
        print_wrapped(out, table->notes.items[i]);
    }
}

static void print_markdown(FILE *out, const grid *table) {
    static const style look = {escape_markdown,       "| ", " | ", " |", "**", "**",
                               SHORTEST_MARKDOWN_RULE};
    AUTO(layout) laid = lay_out(table, &look);
    print_escaped(out, &look, "**", table->title, "**\n\n");
    print_rows(out, &laid, 0, 1);
    text rule = {0};
    for (size_t column = 0; column < table->column_count; column++) {
        const bool right = table->aligns[column] == GRID_RIGHT;
        text_add(&rule, right ? "| " : "| :");
        add_repeated(&rule, '-', laid.widths[column] - 1);
        text_add(&rule, right ? ": " : " ");
    }
    text_add_char(&rule, '|');
    finish_line(out, &rule);
    print_rows(out, &laid, 1, row_count(table));
    (void)fputs(table->notes.count ? "\n" : "", out);
    for (size_t i = 0; i < table->notes.count; i++) {
        print_escaped(out, &look, "- ", table->notes.items[i], "\n");
    }
}

static void print_latex(FILE *out, const grid *table) {
    static const style look = {escape_latex, "", " & ", " \\\\", "\\textbf{", "}", 0};
    AUTO(layout) laid = lay_out(table, &look);
    (void)fputs("% Needs \\usepackage{booktabs}; with graphicx, a wide table shrinks to fit.\n"
                "\\begin{table}\n\\centering\\small\n",
                out);
    print_escaped(out, &look, "\\caption{", table->title, "}\n");
    (void)fputs("\\providecommand{\\resizebox}[3]{#3}\n"
                "\\resizebox{\\ifdim\\width>\\linewidth\\linewidth\\else\\width\\fi}{!}{%\n"
                "\\begin{tabular}{",
                out);
    for (size_t column = 0; column < table->column_count; column++) {
        (void)fputc(table->aligns[column] == GRID_RIGHT ? 'r' : 'l', out);
    }
    (void)fputs("}\n\\toprule\n", out);
    print_rows(out, &laid, 0, 1);
    (void)fputs("\\midrule\n", out);
    print_rows(out, &laid, 1, row_count(table));
    (void)fputs("\\bottomrule\n\\end{tabular}}\n", out);
    (void)fputs(table->notes.count ? "\\par\\smallskip\\footnotesize\\raggedright\n" : "", out);
    for (size_t i = 0; i < table->notes.count; i++) {
        print_escaped(out, &look, "", table->notes.items[i], "\\par\n");
    }
    (void)fputs("\\end{table}\n", out);
}

static void print_csv(FILE *out, const grid *table) {
    for (size_t i = 0; i < table->cell_count; i++) {
        const cell *entry = &table->cells[i];
        if (entry->kind == CELL_NAME) {
            csv_write_name(out, entry->shown);
        } else if (entry->kind == CELL_TEXT) {
            csv_write_text(out, entry->shown);
        } else if (isfinite(entry->value)) {
            (void)fputs(number_print(entry->value).string, out);
        }
        (void)fputc((i + 1) % table->column_count ? ',' : '\n', out);
    }
}

static json_t *cell_to_json(const cell *entry) {
    return entry->kind == CELL_NUMBER ? json_number_or_null(entry->value)
                                      : json_of_text(entry->shown);
}

static void print_json(FILE *out, const grid *table) {
    json_t *rows = json_array();
    for (size_t row = 1; row < row_count(table); row++) {
        json_t *object = json_object();
        for (size_t column = 0; column < table->column_count; column++) {
            const cell *entry = &table->cells[(row * table->column_count) + column];
            (void)json_object_set_new(object, table->cells[column].shown, cell_to_json(entry));
        }
        (void)json_array_append_new(rows, object);
    }
    json_t *notes = json_array();
    for (size_t i = 0; i < table->notes.count; i++) {
        (void)json_array_append_new(notes, json_of_text(table->notes.items[i]));
    }
    json_t *title = json_of_text(table->title);
    json_auto_t *all = json_pack("{s:o?, s:o, s:o}", "title", title, "rows", rows, "notes", notes);
    json_print(out, all, DBL_DECIMAL_DIG);
}

void grid_print_html(FILE *out, const grid *table) {
    static const style look = {escape_html};
    print_escaped(out, &look, "<h3>", table->title, "</h3>\n");
    (void)fputs("<div class='scroll' tabindex='0'><table>\n", out);
    const size_t rows = row_count(table) <= MOST_HTML_ROWS ? row_count(table) : MOST_HTML_ROWS + 1;
    for (size_t i = 0; i < rows * table->column_count; i++) {
        const cell *entry = &table->cells[i];
        const size_t column = i % table->column_count;
        (void)fprintf(out, "%s<%s%s>", column == 0 ? "<tr>" : "",
                      i < table->column_count ? "th" : "td",
                      table->aligns[column] == GRID_RIGHT ? " class='n'" : "");
        print_escaped(out, &look, entry->emphasized ? "<b>" : "", entry->shown,
                      entry->emphasized ? "</b>" : "");
        (void)fputs(column + 1 == table->column_count ? "\n" : "", out);
    }
    (void)fputs("</table></div>\n", out);
    if (rows < row_count(table)) {
        (void)fprintf(out, "<p class='note'>These are the first %zu of %zu rows.</p>\n", rows - 1,
                      row_count(table) - 1);
    }
    for (size_t i = 0; i < table->notes.count; i++) {
        print_escaped(out, &look, "<p class='note'>", table->notes.items[i], "</p>\n");
    }
}

void grid_print(FILE *out, const grid *table, grid_format format) {
    static void (*const printers[])(FILE *, const grid *) = {
        [GRID_TEXT] = print_text, [GRID_MARKDOWN] = print_markdown, [GRID_LATEX] = print_latex,
        [GRID_CSV] = print_csv,   [GRID_JSON] = print_json,
    };
    assert(table->column_count > 0 && table->cell_count % table->column_count == 0);
    printers[format](out, table);
}

void grid_show(FILE *out, grid *table, grid_format format) {
    if (table) {
        grid_print(out, table, format);
    }
    grid_free(table);
}
