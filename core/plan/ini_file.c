/* inih tells keys from values. It has a short line buffer, cuts section names, takes indented lines
 * for continuations and reports neither empty sections nor line numbers, so it gets its lines
 * from a reader that deals with those, and that keeps each whole line for the value. */
#include "plan/ini_file.h"

#include "base/file.h"
#include "base/memory.h"
#include "plan/syntax.h"

#include <ini.h>
#include <string.h>

typedef struct reader {
    ini_file *file;
    char *rest; /* of the file */
    int lines_read;
    text line;
    place at;
    bool unclaimed; /* inih has the line, and has not yet found a key in it */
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

/* inih gets the line up to its separator, which is all that is sure to fit its buffer. */
static ablate_status copy_head(char *buffer, size_t size, reader *self) {
    const char *line = self->line.data;
    const size_t length = strcspn(line, "=:");
    char *key = string_trim(string_slice(line, length));
    const bool too_long = line[length] && strlen(key) > INI_LONGEST_NAME;
    (void)snprintf(buffer, size, "%.*s%.1s", INI_LONGEST_NAME, key, line + length);
    free(key);
    self->unclaimed = !too_long;
    return too_long ? refuse(self->error, self->at, "the key is over the limit of %d bytes",
                             INI_LONGEST_NAME)
                    : ABLATE_OK;
}

static char *feed_line(char *buffer, int size, void *stream) {
    reader *self = stream;
    if (self->unclaimed) {
        self->status =
            refuse(self->error, self->at,
                   "expected 'key = value' or '[section]', not '%.80s' (to continue a line, end it "
                   "with ' \\')",
                   self->line.data);
    }
    while (self->status == ABLATE_OK && self->rest) {
        read_line(self);
        const char *line = text_string(&self->line);
        if (syntax_has_control_character(line)) {
            self->status = refuse(self->error, self->at, "a control character in '%.80s'", line);
        } else if (*line == '[') {
            self->status = open_section(self);
        } else if (*line) {
            self->status = copy_head(buffer, (size_t)size, self);
            return self->status == ABLATE_OK ? buffer : NULL;
        }
    }
    return NULL;
}

static ablate_status add_key(reader *self, const char *key) {
    char *value = string_trim(self->line.data + strcspn(self->line.data, "=:") + 1);
    if (!self->file->count) {
        return refuse(self->error, self->at, "'%s' comes before any [section]", key);
    }
    if (!*value) {
        return refuse(self->error, self->at, "'%s' has no value", key);
    }
    overrides *keys = &self->file->sections[self->file->count - 1].keys;
    return overrides_add(keys, key, value, self->at, self->error);
}

static int take_key(void *user, const char *section, const char *name, const char *no_value) {
    (void)section;
    (void)no_value;
    reader *self = user;
    char *key = string_lower(string_trim(string_copy(name)));
    if (*key) {
        self->unclaimed = false;
        self->status = add_key(self, key);
    }
    free(key);
    return 1;
}

ablate_status ini_file_parse(ini_file *self, const char *path, const char *content,
                             ablate_error *error) {
    *self = (ini_file){0};
    char *lines = string_copy(content); /* the reader cuts them in place */
    reader from = {.file = self, .at.file = path, .error = error, .rest = lines};
    /* The reader sees every fault itself, and knows its true line. */
    (void)ini_parse_stream(feed_line, &from, take_key, &from);
    text_free(&from.line);
    free(lines);
    return from.status;
}

ablate_status ini_file_read(ini_file *self, const char *path, ablate_error *error) {
    *self = (ini_file){0};
    text content = {0};
    ablate_status status = file_read_text(&content, path, INI_MOST_BYTES, error);
    if (status == ABLATE_OK) {
        status = ini_file_parse(self, path, text_string(&content), error);
    }
    text_free(&content);
    return status;
}

void ini_file_free(ini_file *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->sections[i].name);
        overrides_free(&self->sections[i].keys);
    }
    free(self->sections);
    *self = (ini_file){0};
}
