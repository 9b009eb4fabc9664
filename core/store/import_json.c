/* JSON lines become a CSV with a row for each line, so that the rules for trials exist once. */
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "store/import.h"

#include <string.h>

static void add_cell(text *csv, const char *string) {
    text_add_char(csv, '"');
    for (; *string; string++) {
        text_add(csv, *string == '"' ? "\"" : "");
        text_add_char(csv, (char)(*string == '\n' ? ' ' : *string));
    }
    text_add_char(csv, '"');
}

static void add_value(text *csv, const json_t *value) {
    if (json_is_string(value)) {
        add_cell(csv, json_string_value(value));
    } else if (json_is_real(value)) {
        text_add(csv, number_print(json_real_value(value)).string);
    } else if (value && !json_is_null(value)) {
        AUTO(text) printed = {0};
        text_add_json(&printed, value, JSON_COMPACT);
        add_cell(csv, printed.data);
    }
}

/* Level by level, as pandas.json_normalize names them. */
static void flatten(json_t *row) {
    for (void *at = json_object_iter(row); at;) {
        json_t *inner = json_object_iter_value(at);
        FOR_EACH_MEMBER (key, value, inner) {
            AUTO_FREE char *name = string_printf("%s.%s", json_object_iter_key(at), key);
            if (!json_object_get(row, name)) {
                (void)json_object_set(row, name, value);
            }
        }
        void *next = json_object_iter_next(row, at);
        if (json_is_object(inner)) {
            (void)json_object_del(row, json_object_iter_key(at));
        }
        at = next;
    }
}

static ablate_status read_line(json_t *rows, json_t *columns, const char *line, const char *name,
                               ablate_error *error) {
    json_error_t problem = {0};
    json_auto_t *row = *line ? json_loads(line, 0, &problem) : json_object();
    if (!row) {
        AUTO_FREE char *quoted = quote_non_finite(line);
        row = json_loads(quoted, 0, &problem);
    }
    if (!json_is_object(row)) {

        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s:%zu: each line must be one JSON object, such as {\"setting\": "
                           "\"sgd\", \"seed\": 0, \"accuracy\": 94.1}: %s",
                           name, json_array_size(rows) + 1, row ? "it is an array" : problem.text);
    }
    flatten(row);
    (void)json_object_update_missing(columns, row);
    (void)json_array_append(rows, row);
    return json_object_size(columns) <= CSV_MAX_COLUMNS
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "%s:%zu: over %d fields, which is the limit",
                             name, json_array_size(rows), CSV_MAX_COLUMNS);
}

/* The header, for a NULL `row`. */
static void add_row(text *csv, json_t *columns, const json_t *row) {
    const char *separator = "";
    FOR_EACH_MEMBER (key, value, columns) {
        text_add(csv, separator);
        if (row) {
            add_value(csv, json_object_get(row, key));
        } else {
            add_cell(csv, key);
        }
        separator = ",";
    }
    text_add_char(csv, '\n');
}

ablate_status import_json_lines(import *self, records_store *store, const char *content,
                                const char *name, ablate_error *error) {
    json_auto_t *rows = json_array();
    json_auto_t *columns = json_object();
    for (const char *at = content; *at; at += *at == '\n') {
        AUTO_FREE char *line = string_trim(string_slice(at, strcspn(at, "\n")));
        TRY(read_line(rows, columns, line, name, error));
        at += strcspn(at, "\n");
    }
    AUTO(text) csv = {0};
    add_row(&csv, columns, NULL);
    FOR_EACH_ELEMENT (row, rows) {
        add_row(&csv, columns, row);
    }
    (void)json_array_clear(rows);
    return import_rows(self, store, text_string(&csv), name, error);
}
