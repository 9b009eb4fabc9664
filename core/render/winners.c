#include "render/views.h"

#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/terminal.h"
#include "loader/option.h"
#include "render/cells.h"

#include <string.h>

static bool is_picked(const comparisons *found, const comparison_row *row) {
    return found->rule && found->rule->pick == (size_t)(row->setting - found->results->settings);
}

bool winner_needs_values(const comparisons *found, const comparison_row *row) {
    return found->results->short_labels && row->setting->point &&
           found->results->plan->axis_count > 0 && (row->rank.best || is_picked(found, row));
}

static char *title_of(const comparisons *found, const comparison_row *row) {
    return string_printf("%s, the %s", row->setting->label,
                         is_picked(found, row) ? "selection rule's pick" : "best");
}

/* {full key: value}, in the order of the sweep. */
static json_t *values_of(const comparisons *found, const comparison_row *row) {
    json_t *values = json_object();
    for (size_t a = 0; a < found->results->plan->axis_count; a++) {
        const plan_axis *axis = &found->results->plan->axes[a];
        const json_t *value = json_array_get(row->setting->point, a);
        for (size_t k = 0; k < axis_key_count(axis) && !json_is_null(value); k++) {
            (void)json_object_set(values, axis_key(axis, k), (json_t *)axis_part(axis, value, k));
        }
    }
    return values;
}

grid *winner_grid(const comparisons *found, const comparison_row *row) {
    AUTO_FREE char *title = title_of(found, row);
    json_auto_t *values = values_of(found, row);
    return grid_of_members(values, title, "key,value");
}

/* 0 for a key without a section, as a CSV may have. */
static size_t section_length(const char *key) {
    const char *dot = strchr(key, '.');
    if (dot && (string_after(key, "optimizer.") || string_after(key, "trick."))) {
        dot = strchr(dot + 1, '.') ? strchr(dot + 1, '.') : dot;
    }
    return dot ? (size_t)(dot - key) : 0;
}

/* Quotes keep text from being read as a comment, a truth value or an unfinished line. */
static char *line_of(const char *key, const json_t *value) {
    AUTO_FREE char *spelling = option_value_text(value);
    const size_t length = strlen(spelling);
    bool truth = false;
    const bool plain =
        !json_is_string(value) || (length > 0 && !strpbrk(spelling, ";#\"'") && *spelling != ' ' &&
                                   !strchr(" \\", spelling[length - 1]) &&
                                   (!number_parse_bool(spelling, &truth) || length == 1));
    const char *quote = strchr(spelling, '"') ? "'" : "\"";
    return string_printf("%s = %s%s%s", key, plain ? "" : quote, spelling, plain ? "" : quote);
}

/* {section: [line]} */
static json_t *sections_of(json_t *values) {
    json_t *sections = json_object();
    FOR_EACH_MEMBER (key, value, values) {
        const size_t length = section_length(key);
        AUTO_FREE char *section = string_slice(key, length);
        AUTO_FREE char *line = line_of(length ? key + length + 1 : key, value);
        members_append(sections, section, json_string(line));
    }
    return sections;
}

static void print_line(FILE *out, const char *indent, const char *before, const char *string,
                       const char *after) {
    AUTO_FREE char *safe = terminal_safe(string);
    (void)fprintf(out, "%s%s%s%s\n", indent, before, safe, after);
}

static void print_sections(FILE *out, const comparisons *found, const comparison_row *row,
                           const char *indent) {
    AUTO_FREE char *title = title_of(found, row);
    print_line(out, indent, "; ", title, "");
    json_auto_t *values = values_of(found, row);
    json_auto_t *sections = sections_of(values);
    FOR_EACH_MEMBER (section, lines, sections) {
        if (*section) {
            print_line(out, indent, "[", section, "]");
        }
        for (size_t i = 0; i < json_array_size(lines); i++) {
            print_line(out, indent, "", json_string_value(json_array_get(lines, i)), "");
        }
    }
}

void winner_print(FILE *out, const comparisons *found, const comparison_row *row,
                  grid_format format) {
    if (format == GRID_TEXT) {
        print_sections(out, found, row, "");
    } else if (format == GRID_MARKDOWN) {
        /* An indented block, unlike a fenced one, cannot be ended by its content. */
        (void)fputs("**Values**\n\n", out);
        print_sections(out, found, row, "    ");
    } else {
        grid_show(out, winner_grid(found, row), format);
    }
}
