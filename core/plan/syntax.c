#include "plan/syntax.h"

#include "base/memory.h"

#include <string.h>

/* The length of the quoted text at `at`, with its quotes, or 0. */
static size_t quoted_length(const char *at) {
    if (*at != '"' && *at != '\'') {
        return 0;
    }
    for (size_t i = 1; at[i]; i++) {
        if (at[i] == *at) {
            return i + 1;
        }
        i += *at == '"' && at[i] == '\\' && at[i + 1];
    }
    return 0;
}

/* The next character, or the first one after the quoted text that starts here. */
static const char *advance(const char *line, const char *at) {
    const size_t quoted = at == line || strchr(" \t,=:&", at[-1]) ? quoted_length(at) : 0;
    return at + (quoted ? quoted : 1);
}

bool syntax_has_control_character(const char *line) {
    for (; *line; line++) {
        if (((unsigned char)*line < ' ' && *line != '\t') || *line == '\x7f') {
            return true;
        }
    }
    return false;
}

void syntax_cut_comment(char *line) {
    for (const char *at = line; *at; at = advance(line, at)) {
        if ((*at == ';' || *at == '#') && (at == line || at[-1] == ' ' || at[-1] == '\t')) {
            line[at - line] = '\0';
            return;
        }
    }
}

char *syntax_unquote(const char *value) {
    static const char *const curly[][2] = {{"“", "”"}, {"‘", "’"}};
    const size_t length = strlen(value);
    if (length && quoted_length(value) == length) {
        return string_slice(value + 1, length - 2);
    }
    for (size_t i = 0; i < COUNT_OF(curly); i++) {
        const char *inside = string_after(value, curly[i][0]);
        const char *end = inside ? strstr(inside, curly[i][1]) : NULL;
        if (end && string_equal(end, curly[i][1])) {
            return string_slice(inside, (size_t)(end - inside));
        }
    }
    return string_copy(value);
}

/* Just after the bracket that closes the one at `at`, or NULL. */
static const char *after_brackets(const char *line, const char *at) {
    for (size_t depth = 0; *at; at = advance(line, at)) {
        depth += strchr("([{", *at) != NULL;
        if (strchr(")]}", *at) && --depth == 0) {
            return at + 1;
        }
    }
    return NULL;
}

bool syntax_has_open_bracket(const char *value) {
    const char *at = value;
    while (at && *at) {
        at = strchr("([{", *at) ? after_brackets(value, at) : advance(value, at);
    }
    return at == NULL;
}

strings syntax_split(const char *value, const char *separators) {
    const bool nested = !syntax_has_open_bracket(value);
    strings parts = {0};
    for (const char *start = value; *start;) {
        const char *end = start;
        while (*end && !strchr(separators, *end)) {
            const char *after = nested && strchr("([{", *end) ? after_brackets(start, end) : NULL;
            end = after ? after : advance(start, end);
        }
        AUTO_FREE char *part = string_trim(string_slice(start, (size_t)(end - start)));
        if (*part) {
            strings_add(&parts, part);
        }
        start = end + (*end != '\0');
    }
    return parts;
}

strings syntax_list(const char *value, const char *separators) {
    AUTO_FREE char *bare = syntax_unquote(value);
    return syntax_split(bare, separators);
}

static void add_quoted(text *word, const char *at, size_t length) {
    for (size_t i = 1; i + 1 < length; i++) {
        i += *at == '"' && at[i] == '\\' && strchr("\"\\$`", at[i + 1]);
        text_add_char(word, at[i]);
    }
}

bool syntax_words(strings *words, const char *line) {
    for (line += strspn(line, " \t"); *line; line += strspn(line, " \t")) {
        text word = {0};
        while (*line && *line != ' ' && *line != '\t') {
            const size_t quoted = quoted_length(line);
            if (quoted) {
                add_quoted(&word, line, quoted);
                line += quoted;
            } else if (*line == '"' || *line == '\'') {
                text_free(&word);
                return false;
            } else {
                line += *line == '\\' && line[1];
                text_add_char(&word, *line++);
            }
        }
        strings_adopt(words, text_take(&word));
    }
    return true;
}
