/* inih parses the keys and values. It cuts section names at 49 bytes, reports neither empty
 * sections nor line numbers, and takes a `;` in quotes for a comment, so its reader sees to those.
 */
#include "plan/ini_file.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "plan/syntax.h"

#include <ini.h>
#include <string.h>

typedef struct reader {
    ini_file *file;
    char *rest; /* of the file */
    int lines_read;
    text line;
    place at;
    ablate_status status;
    ablate_error *error;
} reader;

/* Text that was copied from a web page or a PDF has them between its words. */
static char *replace_no_break_spaces(char *line) {
    char *to = line;
    for (const char *from = line; *from; from++) {
        const bool no_break = from[0] == '\xc2' && from[1] == '\xa0';
        from += no_break;
        *to++ = (char)(no_break ? ' ' : *from);
    }
    *to = '\0';
    return line;
}

static char *next_physical_line(reader *self) {
    self->lines_read++;
    char *line = string_trim(replace_no_break_spaces(strsep(&self->rest, "\n")));
    syntax_cut_comment(line);
    return string_trim(line);
}

/* Joins lines that end in a space and a backslash. */
static void read_line(reader *self) {
    text_clear(&self->line);
    self->at.line = self->lines_read + 1;
    text_add(&self->line, next_physical_line(self));
    while (self->rest && self->line.length >= 2 &&
           string_equal(self->line.data + self->line.length - 2, " \\")) {
        self->line.length--;
        text_add(&self->line, next_physical_line(self));
    }
}

static ablate_status open_section(reader *self) {
    char *line = self->line.data;
    if (!string_ends_with(line, "]")) {
        return refuse(self->error, self->at, "%s: '%.80s'",
                      strchr(line, ']') ? "text after the section's ']'" : "missing ']'", line);
    }
    line[self->line.length - 1] = '\0';
    char *tail = line + 1;
    const char *head = string_trim(strsep(&tail, "."));
    ini_section *section = ARRAY_PUSH(self->file->sections, self->file->count);
    section->name = tail ? string_printf("%s.%s", head, string_trim(tail)) : string_copy(head);
    section->at = self->at;
    if (strlen(section->name) > INI_LONGEST_NAME) {
        return refuse(self->error, self->at, "the section's name is over the limit of %d bytes",
                      INI_LONGEST_NAME);
    }
    return ABLATE_OK;
}

static char *feed_line(char *buffer, int size, void *stream) {
    reader *self = stream;
    while (self->status == ABLATE_OK && self->rest) {
        read_line(self);
        const char *line = text_string(&self->line);
        if (syntax_has_control_character(line)) {
            self->status = refuse(self->error, self->at, "a control character in '%.80s'", line);
        } else if (*line == '[') {
            self->status = open_section(self);
        } else {
            (void)snprintf(buffer, (size_t)size, "%s", line);
            return buffer;
        }
    }
    return NULL;
}

static int take_key(void *user, const char *section, const char *name, const char *value) {
    (void)section;
    reader *self = user;
    AUTO_FREE char *key = string_lower(string_copy(name));
    if (strlen(key) > INI_LONGEST_NAME) {
        self->status = refuse(self->error, self->at, "the key is over the limit of %d bytes",
                              INI_LONGEST_NAME);
    } else if (!self->file->count) {
        self->status = refuse(self->error, self->at, "'%s' comes before any [section]", key);
    } else if (*key && !*value) {
        self->status = refuse(self->error, self->at, "'%s' has no value", key);
    } else if (*key) {
        self->status = overrides_add(&self->file->sections[self->file->count - 1].keys, key, value,
                                     self->at, self->error);
    }
    return *name != '\0';
}

ablate_status ini_file_parse(ini_file *self, const char *path, const char *content,
                             ablate_error *error) {
    *self = (ini_file){0};
    AUTO_FREE char *lines = string_copy(content); /* the reader cuts them in place */
    reader from = {.file = self, .at.file = path, .error = error, .rest = lines};
    ini_use_stack = ini_allow_inline_comments = ini_allow_multiline = false;
    ini_stop_on_first_error = true;
    ini_initial_alloc = ini_max_line = (int)strlen(content) + 3;
    if (ini_parse_stream(feed_line, &from, take_key, &from) != 0 && from.status == ABLATE_OK) {
        from.status = refuse(error, from.at,
                             "expected 'key = value' or '[section]', not '%.80s' (to continue a "
                             "line, end it with ' \\')",
                             text_string(&from.line));
    }
    text_free(&from.line);
    return from.status;
}

ablate_status ini_file_read(ini_file *self, const char *path, ablate_error *error) {
    *self = (ini_file){0};
    AUTO(text) content = {0};
    TRY(file_read_text(&content, path, INI_MOST_BYTES, error));
    return ini_file_parse(self, path, text_string(&content), error);
}

void ini_file_free(ini_file *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->sections[i].name);
        overrides_free(&self->sections[i].keys);
    }
    free(self->sections);
    *self = (ini_file){0};
}
