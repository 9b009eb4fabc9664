#include "base/csv.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/terminal.h"

#include <string.h>

#define NO_BREAK_SPACE "\u00a0"

static bool starts_formula(const char *string) {
    const char first = string[strspn(string, " ")];
    return first && strchr("=+-@\t\r\n", first);
}

static bool reads_as_value(const char *string) {
    return strpbrk(string, "0123456789") && !string[strspn(string, "0123456789.,-+/:%eE ")];
}

/* Looks past apostrophes, so that a name which starts with one comes back whole. */
static bool may_be_guarded(const char *string) {
    const char *bare = string + strspn(string, "'");
    return starts_formula(bare) || reads_as_value(bare);
}

static void write_cell(FILE *out, const char *string, bool guarded) {
    const size_t length = strlen(string);
    const bool quoted = strpbrk(string, ",;\"\t\r\n") || *string == '#' || *string == ' ' ||
                        strstr(string, NO_BREAK_SPACE) || (length > 0 && string[length - 1] == ' ');
    AUTO(text) cell = {0};
    text_add(&cell, quoted ? "\"" : "");
    text_add(&cell, guarded ? "'" : "");
    /* A CSV is often printed to a terminal, so only line breaks and tabs stay as they are. */
    for (const char *at = string; *at; at += *at != '\0') {
        AUTO_FREE char *part = string_slice(at, strcspn(at, "\"\n\t"));
        AUTO_FREE char *safe = terminal_safe(part);
        at += strlen(part);
        text_add(&cell, safe);
        text_add(&cell, *at == '"' ? "\"" : "");
        text_add_bytes(&cell, at, *at != '\0');
    }
    text_add(&cell, quoted ? "\"" : "");
    (void)fputs(text_string(&cell), out);
}

void csv_write_text(FILE *out, const char *string) {
    double number = 0;
    const bool guarded = *string == '\''
                             ? may_be_guarded(string)
                             : starts_formula(string) && !number_parse_real(string, &number);
    write_cell(out, string, guarded);
}

void csv_write_name(FILE *out, const char *name) {
    write_cell(out, name, may_be_guarded(name));
}

const char *csv_unguard(const char *cell) {
    return *cell == '\'' && may_be_guarded(cell) ? cell + 1 : cell;
}

static void skip_blanks(csv_reader *reader) {
    while ((*reader->at == ' ' || *reader->at == '\t') && *reader->at != reader->delimiter) {
        reader->at++;
    }
}

static void read_quoted(csv_reader *reader) {
    const char *at = reader->at + 1;
    for (; *at && (*at != '"' || at[1] == '"'); at += *at == '"' ? 2 : 1) {
        reader->line += *at == '\n';
        text_add_char(&reader->cells, *at);
    }
    reader->unclosed_quote = !*at;
    reader->at = *at ? at + 1 : at;
}

/* Pasted text brings no-break spaces, which would split one name into two that look the same. */
static void read_bare(csv_reader *reader) {
    const char *end =
        reader->at + strcspn(reader->at, (const char[]){reader->delimiter, '\n', '\0'});
    const size_t size = strlen(NO_BREAK_SPACE);
    const char *space = NULL;
    while ((space = memmem(reader->at, (size_t)(end - reader->at), NO_BREAK_SPACE, size))) {
        text_add_bytes(&reader->cells, reader->at, (size_t)(space - reader->at));
        text_add_char(&reader->cells, ' ');
        reader->at = space + size;
    }
    text_add_bytes(&reader->cells, reader->at, (size_t)(end - reader->at));
    reader->at = end;
}

static void read_cell(csv_reader *reader) {
    const size_t start = reader->cells.length;
    if (reader->cell_count == reader->most_cells) {
        (void)ARRAY_PUSH(reader->starts, reader->most_cells);
    }
    reader->starts[reader->cell_count++] = start;
    skip_blanks(reader);
    if (*reader->at == '"' && !(reader->looks_like_comment && reader->delimiter != ';')) {
        read_quoted(reader);
    }
    read_bare(reader);
    text_add_char(&reader->cells, '\0');
    (void)string_trim(reader->cells.data + start);
}

bool csv_next_row(csv_reader *reader) {
    if (!*reader->at) {
        return false;
    }
    text_clear(&reader->cells);
    reader->cell_count = 0;
    reader->row_line = reader->line;
    skip_blanks(reader);
    reader->looks_like_comment =
        *reader->at == '#' || *reader->at == ';' || string_after(reader->at, "```");
    read_cell(reader);
    while (*reader->at == reader->delimiter) {
        reader->at++;
        read_cell(reader);
    }
    if (*reader->at) {
        reader->at++;
        reader->line++;
    }
    return true;
}

const char *csv_cell(const csv_reader *reader, size_t column) {
    return column < reader->cell_count ? reader->cells.data + reader->starts[column] : "";
}

void csv_reader_free(csv_reader *reader) {
    free(reader->starts);
    text_free(&reader->cells);
}

size_t csv_filled_width(const csv_reader *rows) {
    size_t width = rows->cell_count;
    while (width > 0 && !*csv_cell(rows, width - 1)) {
        width--;
    }
    return width;
}
