/* Two passes: the first learns which columns hold numbers and which decimal mark they use, the
 * second makes the trials. */
#include "store/csv_import.h"

#include "base/csv.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/number.h"
#include "store/csv_number.h"

#include <math.h>
#include <string.h>

enum { MOST_TITLE_LINES = 1000, ENOUGH_EVIDENCE = 1000 };

typedef enum column_role {
    COLUMN_SETTING,
    COLUMN_SEED,
    COLUMN_STATUS,
    COLUMN_DEVICE,
    COLUMN_HOST,
    COLUMN_SHARED,
    COLUMN_STAGE,
    COLUMN_CAUSE,
    COLUMN_HEADLINE,
    COLUMN_GOAL,
    COLUMN_TARGET,
    COLUMN_ROLE_COUNT,
} column_role;

static const char *const role_names[COLUMN_ROLE_COUNT] = {
    "setting", "seed",  "status",   "device",        "host",           "shared",
    "stage",   "cause", "headline", "headline_goal", "headline_target"};

typedef struct mark_counts {
    size_t points, commas;
} mark_counts;

typedef struct column {
    char *name;
    bool may_be_metric;
    size_t numbers, words;
    mark_counts marks;
} column;

typedef struct importer {
    const char *name;
    ablate_error *error;
    csv_reader rows;
    column *columns;
    size_t column_count;
    size_t column_of[COLUMN_ROLE_COUNT]; /* SIZE_MAX where there is none */
    char decimal_mark;                   /* as the user gave it */
    mark_counts marks;
    bool any_ok, ends_with_total;
    size_t totals, last_line;
    uint64_t unpaired_seeds; /* the first seed for a file without any */
    trial_metric *metrics;
    records_store *store;
    json_t *rules;
} importer;

__attribute__((format(printf, 2, 3))) static ablate_status refuse(const importer *self,
                                                                  const char *format, ...) {
    text cause = {0};
    TEXT_ADD_ARGUMENTS(&cause, format);
    (void)ablate_fail(self->error, ABLATE_BAD_INPUT, "%s:%zu: %s", self->name, self->rows.row_line,
                      text_string(&cause));
    text_free(&cause);
    return ABLATE_BAD_INPUT;
}

static const char *cell_of(const importer *self, column_role role) {
    return csv_unguard(csv_cell(&self->rows, self->column_of[role]));
}

/* The cells up to the last one that is not empty. */
static size_t filled_width(const csv_reader *rows) {
    size_t width = rows->cell_count;
    while (width > 0 && !*csv_cell(rows, width - 1)) {
        width--;
    }
    return width;
}

/* The number of cells if `line` is a header under this delimiter, else 0. */
static size_t header_width(csv_reader *rows, const char *line, char delimiter) {
    rows->at = line;
    rows->delimiter = delimiter;
    if (!csv_next_row(rows) || line[strspn(line, " \t")] == '#') {
        return 0;
    }
    size_t filled = 0;
    bool names_settings = false;
    for (size_t i = 0; i < rows->cell_count; i++) {
        filled += *csv_cell(rows, i) != '\0';
        names_settings |= string_equal_fold(csv_cell(rows, i), role_names[COLUMN_SETTING]);
    }
    return names_settings && filled >= 2 ? filled : 0;
}

/* The delimiter that makes `line` the widest header, or 0. */
static char find_delimiter(csv_reader *rows, const char *line) {
    char *alone = string_slice(line, strcspn(line, "\n"));
    char best = 0;
    size_t best_width = 0;
    for (const char *delimiter = ",;\t|"; *delimiter; delimiter++) {
        const size_t width = header_width(rows, alone, *delimiter);
        if (width > best_width) {
            best = *delimiter;
            best_width = width;
        }
    }
    free(alone);
    return best;
}

/* Leaves the header as the current row. */
static ablate_status find_header(importer *self, const char *content) {
    const char *line = content;
    for (size_t number = 1; *line && number <= MOST_TITLE_LINES; number++) {
        const char delimiter = find_delimiter(&self->rows, line);
        if (delimiter) {
            self->rows.line = number;
            self->rows.unclosed_quote = false;
            (void)header_width(&self->rows, line, delimiter);
            return ABLATE_OK;
        }
        line += strcspn(line, "\n");
        line += *line == '\n';
    }
    return ablate_fail(self->error, ABLATE_BAD_INPUT,
                       "%s: no header with a column 'setting' and a metric; expected a line such "
                       "as setting,seed,accuracy",
                       self->name);
}

static ablate_status read_columns(importer *self) {
    self->column_count = filled_width(&self->rows);
    if (self->column_count > CSV_MAX_COLUMNS) {
        self->column_count = 0;
        return refuse(self, "over %d columns, which is the limit", CSV_MAX_COLUMNS);
    }
    self->columns = memory_new(self->column_count, sizeof *self->columns);
    self->metrics = memory_new(self->column_count, sizeof *self->metrics);
    for (size_t i = 0; i < self->column_count; i++) {
        column *entry = &self->columns[i];
        entry->name = string_copy(csv_unguard(csv_cell(&self->rows, i)));
        entry->may_be_metric = *entry->name != '\0';
        for (size_t earlier = 0; earlier < i && *entry->name; earlier++) {
            if (string_equal(entry->name, self->columns[earlier].name)) {
                return refuse(self, "two columns are named '%s'; rename one", entry->name);
            }
        }
        for (int role = 0; role < COLUMN_ROLE_COUNT; role++) {
            if (string_equal_fold(entry->name, role_names[role])) {
                if (self->column_of[role] != SIZE_MAX) {
                    return refuse(self, "two columns are named '%s'; rename one", role_names[role]);
                }
                self->column_of[role] = i;
                entry->may_be_metric = false;
            }
        }
    }
    return ABLATE_OK;
}

/* Under "Setting", capitals and spaces are a style. Under "setting", they belong to the name: mAP.
 */
static void fold_styled_names(importer *self) {
    if (!string_equal(csv_cell(&self->rows, self->column_of[COLUMN_SETTING]), "setting")) {
        for (size_t i = 0; i < self->column_count; i++) {
            for (char *at = string_lower(self->columns[i].name); *at; at++) {
                *at = (char)(*at == ' ' ? '_' : *at);
            }
        }
    }
}

static bool has_a_number(const importer *self) {
    for (size_t i = 0; i < self->column_count; i++) {
        if (self->columns[i].may_be_metric &&
            csv_number_read(csv_cell(&self->rows, i), '.').kind == CSV_NUMBER) {
            return true;
        }
    }
    return false;
}

/* Joined files repeat the header. */
static bool repeats_header(const importer *self) {
    return string_equal_fold(cell_of(self, COLUMN_SETTING), role_names[COLUMN_SETTING]) &&
           !has_a_number(self);
}

static ablate_status check_row(const importer *self, bool *holds_trial) {
    const csv_reader *rows = &self->rows;
    const size_t width = filled_width(rows);
    const bool fits = rows->cell_count >= self->column_count && width <= self->column_count;
    *holds_trial = false;
    if (rows->unclosed_quote) {
        return refuse(self, "a quote is never closed");
    }
    if (width == 0 || repeats_header(self) ||
        (rows->looks_like_comment && !(fits && has_a_number(self)))) {
        return ABLATE_OK;
    }
    const char first = *csv_cell(rows, 0);
    if (rows->looks_like_comment && first) {
        return refuse(self,
                      "is '%s' a comment or a trial? Delete the line, or put the name in quotes",
                      csv_cell(rows, 0));
    }
    if (!fits) {
        const bool split = width > self->column_count && rows->delimiter == ',';
        return refuse(self, "the header has %zu columns, and this row has %zu%s",
                      self->column_count, width > self->column_count ? width : rows->cell_count,
                      split ? "; a decimal comma or a comma in a name needs quotes" : "");
    }
    if (!*cell_of(self, COLUMN_SETTING)) {
        return refuse(self, "the setting is empty; every row needs one");
    }
    *holds_trial = true;
    return ABLATE_OK;
}

static ablate_status for_each_trial(importer *self, ablate_status (*visit)(importer *)) {
    const char *start = self->rows.at;
    const size_t line = self->rows.line;
    ablate_status status = ABLATE_OK;
    while (!status && csv_next_row(&self->rows)) {
        bool holds_trial = false;
        status = check_row(self, &holds_trial);
        if (holds_trial) {
            status = visit(self);
        }
    }
    self->rows.at = start;
    self->rows.line = line;
    return status;
}

static ablate_status survey_row(importer *self) {
    const char *setting = cell_of(self, COLUMN_SETTING);
    self->ends_with_total =
        string_equal_fold(setting, "total") || string_equal_fold(setting, "average");
    self->totals += self->ends_with_total;
    self->last_line = self->rows.row_line;
    const char *status = cell_of(self, COLUMN_STATUS);
    self->any_ok |= !*status || string_equal_fold(status, trial_status_name(TRIAL_OK));
    for (size_t i = 0; i < self->column_count; i++) {
        column *entry = &self->columns[i];
        if (entry->may_be_metric && entry->marks.points + entry->marks.commas < ENOUGH_EVIDENCE) {
            const csv_number number = csv_number_read(csv_cell(&self->rows, i), 0);
            entry->numbers += number.kind == CSV_NUMBER || number.kind == CSV_AMBIGUOUS;
            entry->words += number.kind == CSV_NOT_NUMBER;
            entry->marks.points += number.proven_mark == '.';
            entry->marks.commas += number.proven_mark == ',';
        }
    }
    return ABLATE_OK;
}

/* A column that is mostly words is a remark; in any other, a word is a mistake. */
static bool is_metric(const column *entry) {
    return entry->numbers > 0 && entry->numbers >= entry->words;
}

/* The mark that the cells agree on, 0 if they disagree, and `otherwise` if none shows it. */
static char agreed_mark(mark_counts marks, char otherwise) {
    if (marks.points && marks.commas) {
        return 0;
    }
    if (marks.points || marks.commas) {
        return marks.points ? '.' : ',';
    }
    return otherwise;
}

static char decimal_mark_for(const importer *self, const column *entry, const char *cell) {
    if (self->decimal_mark) {
        return self->decimal_mark;
    }
    /* Without evidence a point is decimal, and so is a comma in a file with semicolons. */
    char usual = '.';
    if (strchr(cell, ',')) {
        usual = self->rows.delimiter == ';' ? ',' : 0;
    }
    return agreed_mark(entry->marks, agreed_mark(self->marks, usual));
}

static ablate_status read_metrics(importer *self, trial_record *trial) {
    trial->metrics = self->metrics;
    for (size_t i = 0; i < self->column_count; i++) {
        const column *entry = &self->columns[i];
        if (!is_metric(entry)) {
            continue;
        }
        const char *cell = csv_cell(&self->rows, i);
        const csv_number number = csv_number_read(cell, decimal_mark_for(self, entry, cell));
        if (number.kind == CSV_NOT_NUMBER) {
            return refuse(self, "%s is '%s', which is not a number", entry->name, cell);
        }
        if (number.kind == CSV_AMBIGUOUS) {
            return refuse(self,
                          "%s is '%s', which may have decimals or thousands; say which mark is "
                          "decimal with --decimal point or --decimal comma",
                          entry->name, cell);
        }
        if (number.kind == CSV_NUMBER) {
            self->metrics[trial->metric_count++] = (trial_metric){entry->name, number.value};
        }
    }
    return ABLATE_OK;
}

static ablate_status read_seed(const importer *self, uint64_t *seed) {
    if (self->column_of[COLUMN_SEED] == SIZE_MAX) {
        *seed = self->unpaired_seeds + self->rows.row_line;
        return ABLATE_OK;
    }
    const char *cell = cell_of(self, COLUMN_SEED);
    int64_t whole = -1;
    if (!number_parse_int(cell, &whole)) {
        /* 7.0 from pandas, or 1,000 and 7.000 in the file's own style. */
        const csv_number number = csv_number_read(cell, decimal_mark_for(self, &(column){0}, cell));
        if (number.kind == CSV_NUMBER && number.value == floor(number.value) &&
            fabs(number.value) < 0x1p53) {
            whole = (int64_t)number.value;
        }
    }
    *seed = (uint64_t)whole;
    return whole >= 0 ? ABLATE_OK
                      : refuse(self, "the seed is '%s', not a whole number from 0 up", cell);
}

static ablate_status read_facts(const importer *self, trial_record *trial) {
    const char *status = cell_of(self, COLUMN_STATUS);
    if (*status && !trial_status_parse(&trial->status, status)) {
        return refuse(self, "the status is '%s'; choose from ok, diverged, crashed, timeout",
                      status);
    }
    trial->setting = cell_of(self, COLUMN_SETTING);
    trial->device = cell_of(self, COLUMN_DEVICE);
    trial->host = cell_of(self, COLUMN_HOST);
    trial->cause = cell_of(self, COLUMN_CAUSE);
    (void)number_parse_bool(cell_of(self, COLUMN_SHARED), &trial->shared);
    return read_seed(self, &trial->seed);
}

static bool names_a_metric(const importer *self, const char *name) {
    for (size_t i = 0; *name && i < self->column_count; i++) {
        if (is_metric(&self->columns[i]) && string_equal_fold(self->columns[i].name, name)) {
            return true;
        }
    }
    return false;
}

/* The first row with a headline decides, as the first folder's plan does. */
static ablate_status read_rules(const importer *self) {
    const char *headline = cell_of(self, COLUMN_HEADLINE);
    if (!self->rules || json_object_size(self->rules) > 0 || !names_a_metric(self, headline)) {
        return ABLATE_OK;
    }
    const char *goal = cell_of(self, COLUMN_GOAL);
    const bool lowest = string_equal_fold(goal, "min");
    if (*goal && !lowest && !string_equal_fold(goal, "max")) {
        return refuse(self, "headline_goal is '%s'; choose min or max", goal);
    }
    const char *cell = cell_of(self, COLUMN_TARGET);
    const csv_number target = csv_number_read(cell, decimal_mark_for(self, &(column){0}, cell));
    if (target.kind == CSV_NOT_NUMBER || target.kind == CSV_AMBIGUOUS) {
        return refuse(self, "headline_target is '%s', not a number such as 94.5", cell);
    }
    (void)json_object_set_new(self->rules, "metric", json_string(headline));
    if (*goal) {
        (void)json_object_set_new(self->rules, "goal", json_string(lowest ? "min" : "max"));
    }
    if (target.kind == CSV_NUMBER) {
        (void)json_object_set_new(self->rules, "target", json_real(target.value));
    }
    return ABLATE_OK;
}

/* A repeated row counts once and a retry replaces a failure, but two results are a question. */
static bool contradicts(const trial_record *trial, const trial_record *held) {
    if (!held || held->status != TRIAL_OK || trial->status != TRIAL_OK) {
        return false;
    }
    for (size_t i = 0; i < trial->metric_count; i++) {
        const trial_metric metric = trial->metrics[i];
        const double other = trial_metric_value(held, metric.name);
        if (metric.value != other && !(isnan(metric.value) && isnan(other))) {
            return true;
        }
    }
    return false;
}

static ablate_status add_row(importer *self) {
    trial_record trial = {0};
    if (read_facts(self, &trial) || read_metrics(self, &trial) || read_rules(self)) {
        return ABLATE_BAD_INPUT;
    }
    const bool fresh = string_equal_fold(cell_of(self, COLUMN_STAGE), CSV_FRESH_STAGE);
    char *identity =
        string_printf("%s%s", fresh ? CSV_FRESH_IDENTITY : CSV_IDENTITY, trial.setting);
    trial.identity = identity;
    ablate_status status = ABLATE_OK;
    if (contradicts(&trial, records_find(self->store, identity, trial.seed))) {
        status = refuse(self,
                        "a second, different result for '%s' with seed %llu; remove one, or give "
                        "each run its own seed",
                        trial.setting, (unsigned long long)trial.seed);
    } else {
        records_add(self->store, &trial);
    }
    free(identity);
    return status;
}

static ablate_status read_rows(importer *self) {
    if (for_each_trial(self, survey_row)) {
        return ABLATE_BAD_INPUT;
    }
    self->rows.row_line = self->last_line;
    if (self->ends_with_total && self->totals == 1) {
        return refuse(self, "the last row looks like a summary, not a trial; delete or rename it");
    }
    bool any_metric = false;
    for (size_t i = 0; i < self->column_count; i++) {
        if (is_metric(&self->columns[i])) {
            any_metric = true;
            self->marks.points += self->columns[i].marks.points;
            self->marks.commas += self->columns[i].marks.commas;
        }
    }
    if (self->any_ok && !any_metric) {
        return ablate_fail(
            self->error, ABLATE_BAD_INPUT,
            "%s: no column holds a metric, which is a plain number such as 94.1 in each row",
            self->name);
    }
    return for_each_trial(self, add_row);
}

/* Far from anyone's seeds, and the same for the same content, so a file given twice counts once. */
static uint64_t first_unpaired_seed(const char *content) {
    hash digest = hash_bytes(content, strlen(content));
    digest.hex[15] = '\0';
    return (UINT64_C(1) << 62U) + strtoull(digest.hex, NULL, 16);
}

ablate_status records_import_csv(records_store *store, json_t *rules, const char *content,
                                 const char *name, char decimal_mark, ablate_error *error) {
    importer self = {.name = name,
                     .error = error,
                     .decimal_mark = decimal_mark,
                     .unpaired_seeds = first_unpaired_seed(content),
                     .store = store,
                     .rules = rules};
    for (int role = 0; role < COLUMN_ROLE_COUNT; role++) {
        self.column_of[role] = SIZE_MAX;
    }
    ablate_status status = find_header(&self, content);
    if (!status) {
        status = read_columns(&self);
    }
    if (!status) {
        fold_styled_names(&self);
        status = read_rows(&self);
    }
    for (size_t i = 0; i < self.column_count; i++) {
        free(self.columns[i].name);
    }
    free(self.columns);
    free(self.metrics);
    csv_reader_free(&self.rows);
    return status;
}
