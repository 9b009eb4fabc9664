#include "base/memory.h"
#include "store/importer.h"

#include <string.h>

enum { MOST_TITLE_LINES = 1000 };

static const char *const role_names[COLUMN_ROLE_COUNT] = {
    "setting", "seed",     "status",        "device",          "host",  "shared",  "stage",
    "cause",   "headline", "headline_goal", "headline_target", "state", "identity"};

/* The number of cells if `line` is a header under this delimiter, else 0. */
static size_t header_width(csv_reader *rows, const char *line, char delimiter, bool any) {
    rows->at = line;
    rows->delimiter = delimiter;
    if (!csv_next_row(rows) || line[strspn(line, " \t")] == '#') {
        return 0;
    }
    size_t filled = 0;
    for (size_t i = 0; i < rows->cell_count; i++) {
        filled += *csv_cell(rows, i) != '\0';
        any |= string_equal_fold(csv_cell(rows, i), role_names[COLUMN_SETTING]);
    }
    return any && filled >= 2 ? filled : 0;
}

/* The delimiter that makes `line` the widest header, or 0. */
static char find_delimiter(csv_reader *rows, const char *line, bool any) {
    AUTO_FREE char *alone = string_slice(line, strcspn(line, "\n"));
    char best = 0;
    size_t best_width = 0;
    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        const size_t width = header_width(rows, alone, *delimiter, any);
        if (width > best_width) {
            best = *delimiter;
            best_width = width;
        }
    }
    return best;
}

/* The first line with a column `setting`, or with `any` columns. */
static bool find_header(csv_reader *rows, const char *content, bool any) {
    const char *line = content;
    for (size_t number = 1; *line && number <= MOST_TITLE_LINES; number++) {
        const char delimiter = find_delimiter(rows, line, any);
        if (delimiter) {
            rows->line = number;
            rows->unclosed_quote = false;
            (void)header_width(rows, line, delimiter, any);
            return true;
        }
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    return false;
}

bool importer_find_header(csv_reader *rows, const char *content) {
    return find_header(rows, content, false) || find_header(rows, content, true);
}

ablate_status importer_refuse_header(const importer *self, const char *hint) {
    return ablate_fail(self->error, ABLATE_BAD_INPUT,
                       "%s: no header with a column 'setting' and a metric, such as "
                       "setting,seed,accuracy; --by COLUMN[,COLUMN] groups the rows into settings "
                       "by other columns%s",
                       self->name, hint);
}

/* Under "Setting", capitals and spaces are a style. Under "setting", they belong to names: mAP. */
static void fold_styled_names(importer *self) {
    if (has_role(self, COLUMN_SETTING) && !string_equal(cell_of(self, COLUMN_SETTING), "setting")) {
        for (size_t i = 0; i < self->column_count; i++) {
            for (char *at = string_lower(self->columns[i].name); *at; at++) {
                *at = (char)(*at == ' ' ? '_' : *at);
            }
        }
    }
}

ablate_status importer_read_columns(importer *self) {
    for (int role = 0; role < COLUMN_ROLE_COUNT; role++) {
        self->column_of[role] = NO_COLUMN;
    }
    self->column_count = csv_filled_width(&self->rows);
    if (self->column_count > CSV_MAX_COLUMNS) {
        self->column_count = 0;
        return importer_refuse(self, "over %d columns, which is the limit", CSV_MAX_COLUMNS);
    }
    self->columns = memory_new(self->column_count, sizeof *self->columns);
    self->metrics = memory_new(self->column_count, sizeof *self->metrics);
    bool from_mlflow = false;
    for (size_t i = 0; i < self->column_count; i++) {
        from_mlflow |= string_equal(csv_cell(&self->rows, i), "Run ID");
    }
    for (size_t i = 0; i < self->column_count; i++) {
        column *entry = &self->columns[i];
        entry->name = string_copy(csv_unguard(csv_cell(&self->rows, i)));
        entry->may_be_metric = *entry->name != '\0';
        for (size_t earlier = 0; earlier < i && *entry->name; earlier++) {
            if (string_equal(entry->name, self->columns[earlier].name)) {
                if (!from_mlflow) {
                    return importer_refuse(self, "two columns are named '%s'; rename one",
                                           entry->name);
                }
                /* MLflow's page has a parameter and a metric of the same name, in that order. */
                free(self->columns[earlier].name);
                self->columns[earlier].name = string_printf("params.%s", entry->name);
                self->some_parameters_only = true;
            }
        }
        for (int role = 0; role < COLUMN_ROLE_COUNT; role++) {
            if (string_equal_fold(entry->name, role_names[role])) {
                if (has_role(self, role)) {
                    return importer_refuse(self, "two columns are named '%s'; rename one",
                                           role_names[role]);
                }
                self->column_of[role] = i;
                entry->may_be_metric = role >= COLUMN_STATE;
            }
        }
    }
    fold_styled_names(self);
    return ABLATE_OK;
}
