/* A grid as LaTeX for one column of a page. Widths are estimated here, so that the source stays
 * plain enough to edit and needs no package but booktabs. */
#include "base/escape.h"
#include "base/grid_cells.h"
#include "base/memory.h"
#include "base/terminal.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

/* In points, for Computer Modern at 8 points, which is wider than Times. The narrowest usual column
 * has 219. */
#define PAGE_WIDTH 216.0
#define GAP 7.0
#define SPACE 2.9
#define LEAST_NAME_WIDTH 56.0
#define PLUS_MINUS " \u00b1 "

typedef struct paper {
    FILE *out;
    const grid *table;
    size_t rows;    /* with the headings */
    double *widths; /* of the columns */
    bool tight;     /* headings are broken at their spaces */
    bool stacked;   /* in "94.1 ± 0.2", the spread goes below the mean */
} paper;

static const cell *cell_at(const paper *self, size_t row, size_t column) {
    return &self->table->cells[(row * self->table->column_count) + column];
}

static double width_of(const char *string, size_t length) {
    /* A minus sign is as wide as a plus. */
    double width = length > 1 && strchr("-[", *string) ? 3.8 * (1 + (*string == '[')) : 0;
    for (const char *at = string; at < string + length; at++) {
        const unsigned char byte = (unsigned char)*at;
        if (strchr(" .,:;'!()[]ijlft-r/", byte)) {
            width += SPACE;
        } else if (isupper(byte) || strchr("mw%+<>=~@&#", byte) || byte >= 0xc0) {
            width += 6.9;
        } else if (byte < 0x80) {
            width += isdigit(byte) ? 4.26 : 4.6;
        }
    }
    return width;
}

/* The mark that some number of the column ends with, for which the others leave room; or "". */
static const char *mark_in(const paper *self, size_t column) {
    static const char *const marks[] = {"~", "\u2020", "*", "!"};
    for (size_t i = 0; i < COUNT_OF(marks) * self->rows; i++) {
        const cell *entry = cell_at(self, i % self->rows, column);
        if (entry->kind == CELL_NUMBER && string_ends_with(entry->shown, marks[i / self->rows])) {
            return marks[i / self->rows];
        }
    }
    return "";
}

static double measure_column(const paper *self, size_t column) {
    double width = 0;
    for (const char *at = cell_at(self, 0, column)->shown; *at; at += strspn(at, " ")) {
        const size_t length = strcspn(at, self->tight ? " " : "");
        width = fmax(width, width_of(at, length));
        at += length;
    }
    const double room = *mark_in(self, column) ? 6.9 - SPACE : 0;
    for (size_t row = 1; row < self->rows; row++) {
        const char *shown = cell_at(self, row, column)->shown;
        const char *spread = self->stacked && column ? strstr(shown, PLUS_MINUS) : NULL;
        const double own = spread ? fmax(width_of(shown, (size_t)(spread - shown)) + SPACE,
                                         width_of(spread, strlen(spread)) - (2 * SPACE))
                                  : width_of(shown, strlen(shown));
        width = fmax(width, (own * (cell_at(self, row, column)->emphasized ? 1.16 : 1)) + room);
    }
    return width;
}

/* Returns the table's width, with the first column at most `name_width`. */
static double measure(paper *self, double name_width) {
    double total = 0;
    for (size_t column = 0; column < self->table->column_count; column++) {
        self->widths[column] = measure_column(self, column);
        total += column ? self->widths[column] + GAP : fmin(self->widths[0], name_width);
    }
    return total;
}

static void print_text(const paper *self, const char *string, size_t length, bool bold) {
    AUTO_FREE char *part = string_slice(string, length);
    AUTO_FREE char *escaped = escape_latex(part);
    (void)fprintf(self->out, bold ? "\\textbf{%s}" : "%s", escaped);
}

static void print_heading(const paper *self, size_t column) {
    const char *heading = cell_at(self, 0, column)->shown;
    const double width = self->widths[column] + (2 * SPACE);
    const bool broken = strchr(heading, ' ') && width_of(heading, strlen(heading)) > width;
    const char *stack =
        self->table->aligns[column] == GRID_LEFT ? "\\shortstack[l]{" : "\\shortstack[r]{";
    (void)fputs(broken ? stack : "", self->out);
    const char *line = heading;
    for (const char *at = heading; *at; at += strspn(at, " ")) {
        const size_t length = strcspn(at, " ");
        const bool breaks =
            broken && at > line && width_of(line, (size_t)(at - line) + length) > width;
        (void)fputs(at > heading && !breaks ? " " : "", self->out);
        (void)fputs(breaks ? "\\\\" : "", self->out);
        line = breaks ? at : line;
        print_text(self, at, length, false);
        at += length;
    }
    (void)fputs(broken ? "}" : "", self->out);
}

/* A long key may be broken after its punctuation, and a very long word anywhere. */
static void print_breakable(const paper *self, const char *string) {
    enum { LONGEST_PIECE = 9 };
    for (const char *at = string; *at;) {
        size_t length = strcspn(at, " ._=+,/@");
        length += at[length] != '\0';
        while (isdigit((unsigned char)at[length]) && at[length - 1] == '.') {
            length += strspn(at + length, "0123456789");
        }
        for (size_t cut = LONGEST_PIECE; length > LONGEST_PIECE + 2 && cut < length; cut++) {
            length = ((unsigned char)at[cut] & 0xc0U) != 0x80 ? cut : length;
        }
        print_text(self, at, length, false);
        at += length;
        (void)fputs(*at && *at != ' ' && at[-1] != ' ' ? "\\allowbreak{}" : "", self->out);
    }
}

static void print_cell(const paper *self, const cell *entry, const char *mark) {
    AUTO_FREE char *shown = string_trim(string_copy(entry->shown));
    AUTO_FREE char *escaped = escape_latex(mark);
    AUTO_FREE char *room = *mark ? string_printf("\\hphantom{%s}", escaped) : string_copy("");
    const bool unmarked = *mark && *shown && isdigit((unsigned char)shown[strlen(shown) - 1]);
    const char *spread = self->stacked ? strstr(shown, PLUS_MINUS) : NULL;
    if (spread) {
        (void)fputs("\\begin{tabular}[t]{@{}r@{}}", self->out);
        print_text(self, shown, (size_t)(spread - shown), entry->emphasized);
        (void)fputs(room, self->out);
        (void)fputs("\\\\$\\pm$", self->out);
    }
    const char *rest = spread ? spread + strlen(PLUS_MINUS) : shown;
    print_text(self, rest, strlen(rest), entry->emphasized && !spread);
    (void)fputs(unmarked ? room : "", self->out);
    (void)fputs(spread ? "\\end{tabular}" : "", self->out);
}

/* The first column, and those from `first` up to `end`. */
static void print_block(const paper *self, size_t first, size_t end) {
    FILE *out = self->out;
    double rest = 0;
    AUTO_FREE const char **marks = (const char **)memory_new(end, sizeof *marks);
    for (size_t column = first; column < end; column++) {
        rest += self->widths[column] + GAP + (SPACE / 2);
        marks[column] = mark_in(self, column);
    }
    const bool wraps = self->widths[0] + rest > PAGE_WIDTH && first < end;
    (void)fprintf(out,
                  wraps ? "\\def\\wrap{\\raggedright\\hangindent=0.7em\\relax}\n"
                          "\\begin{tabular}{@{}p{\\dimexpr\\linewidth-%.0fpt\\relax}"
                        : "\\begin{tabular}{@{}l",
                  ceil(rest));
    for (size_t column = first; column < end; column++) {
        (void)fputc(self->table->aligns[column] == GRID_RIGHT ? 'r' : 'l', out);
    }
    (void)fputs("@{}}\n\\toprule\n", out);
    for (size_t row = 0; row < self->rows; row++) {
        (void)fputs(wraps ? "\\wrap " : "", out);
        if (wraps) {
            print_breakable(self, cell_at(self, row, 0)->shown);
        } else {
            print_cell(self, cell_at(self, row, 0), "");
        }
        for (size_t column = first; column < end; column++) {
            (void)fputs(" & ", out);
            if (row == 0) {
                print_heading(self, column);
            } else {
                print_cell(self, cell_at(self, row, column), marks[column]);
            }
        }
        (void)fputs(row == 0 ? " \\\\\n\\midrule\n" : " \\\\\n", out);
    }
    (void)fputs("\\bottomrule\n\\end{tabular}\n", out);
}

/* A note that names a flag or a command is for the author. What it says before a semicolon may
 * still be news to a reader. */
static void print_caption(const paper *self) {
    const grid *table = self->table;
    AUTO(text) caption = {0};
    text_printf(&caption, "%s%s", table->title ? table->title : "", table->title ? "." : "");
    for (size_t i = 0; i < table->notes.count; i++) {
        const char *note = table->notes.items[i];
        const bool advises = strstr(note, " --") || strstr(note, "'ablate ");
        const char *end = advises ? strchr(note, ';') : note + strlen(note);
        if (advises) {
            AUTO_FREE char *safe = terminal_safe(note);
            (void)fprintf(self->out, "%% %s\n", safe);
        }
        if (end) {
            text_printf(&caption, " %.*s%s", (int)(end - note), note, *end ? "." : "");
        }
    }
    (void)fputs("\\caption{", self->out);
    print_text(self, text_string(&caption), caption.length, false);
    (void)fputs("}\n", self->out);
}

void grid_print_paper(FILE *out, const grid *table, const char *label) {
    const size_t columns = table->column_count;
    paper self = {out, table, table->cell_count / columns, memory_new(columns, sizeof(double))};
    const bool roomy = measure(&self, INFINITY) * 9 / 8 <= PAGE_WIDTH - (SPACE * (double)columns);
    self.tight = measure(&self, INFINITY) > PAGE_WIDTH - (SPACE * (double)columns);
    self.stacked = measure(&self, LEAST_NAME_WIDTH) > PAGE_WIDTH;
    (void)measure(&self, LEAST_NAME_WIDTH);
    (void)fputs("% Needs \\usepackage{booktabs}.\n\\begin{table}\n\\centering\n", out);
    print_caption(&self);
    (void)fprintf(out, "\\label{tab:%s}\n\\smallskip%s\n\\setlength{\\tabcolsep}{%gpt}\n", label,
                  roomy ? "\\fontsize{9}{11}\\selectfont" : "\\fontsize{8}{9.5}\\selectfont",
                  GAP / 2);
    size_t end = 1;
    do {
        const size_t first = end;
        double used = fmin(self.widths[0], LEAST_NAME_WIDTH);
        while (end < columns && (end == first || used + self.widths[end] + GAP <= PAGE_WIDTH)) {
            used += self.widths[end++] + GAP;
        }
        (void)fputs(first > 1 ? "\\par\\medskip\n" : "", out);
        print_block(&self, first, end);
    } while (end < columns);
    free(self.widths);
    (void)fputs("\\end{table}\n", out);
}
