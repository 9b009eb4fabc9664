/* Two passes: the first learns what the columns hold and which decimal mark they use, the second
 * makes the trials. */
#include "store/import.h"

#include "base/hash.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "store/importer.h"
#include "store/trackers.h"

#include <math.h>
#include <string.h>

enum { IDENTITY_DIGITS = 32 };

ablate_status importer_refuse(const importer *self, const char *format, ...) {
    AUTO(text) cause = {0};
    TEXT_ADD_ARGUMENTS(&cause, format);
    return ablate_fail(self->error, ABLATE_BAD_INPUT, "%s:%zu: %s", self->name, self->rows.row_line,
                       text_string(&cause));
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
    const size_t sign =
        has_role(self, COLUMN_SETTING) ? self->column_of[COLUMN_SETTING] : self->column_count - 1;
    return string_equal_fold(csv_cell(&self->rows, sign), self->columns[sign].name) &&
           !has_a_number(self);
}

static ablate_status check_row(const importer *self, bool *holds_trial) {
    const csv_reader *rows = &self->rows;
    const size_t width = csv_filled_width(rows);
    const bool fits = rows->cell_count >= self->column_count && width <= self->column_count;
    *holds_trial = false;
    if (rows->unclosed_quote) {
        return importer_refuse(self, "a quote is never closed");
    }
    if (width == 0 || repeats_header(self) ||
        (rows->looks_like_comment && !(fits && has_a_number(self)))) {
        return ABLATE_OK;
    }
    const char first = *csv_cell(rows, 0);
    if (rows->looks_like_comment && first) {
        return importer_refuse(
            self, "is '%s' a comment or a trial? Delete the line, or put the name in quotes",
            csv_cell(rows, 0));
    }
    if (!fits) {
        const bool split = width > self->column_count && rows->delimiter == ',';
        return importer_refuse(self, "the header has %zu columns, and this row has %zu%s",
                               self->column_count,
                               width > self->column_count ? width : rows->cell_count,
                               split ? "; a decimal comma or a comma in a name needs quotes" : "");
    }
    if (has_role(self, COLUMN_SETTING) && !self->by_count && !*cell_of(self, COLUMN_SETTING)) {
        return importer_refuse(self, "the setting is empty; every row needs one");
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
    self->row_count++;
    trial_status status = TRIAL_OK;
    const tracker_state own = tracker_read_state(&status, cell_of(self, COLUMN_STATUS));
    const tracker_state other = tracker_read_state(&status, cell_of(self, COLUMN_STATE));
    self->any_ok |= status == TRIAL_OK && own != STATE_UNDER_WAY && other != STATE_UNDER_WAY;
    self->any_state |= own != STATE_UNKNOWN || other != STATE_UNKNOWN;
    self->state_counts |= other != STATE_UNKNOWN;
    importer_survey_run(self);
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

static char decimal_mark_for(const importer *self, const column *entry, const char *cell) {
    if (self->decimal_mark) {
        return self->decimal_mark;
    }
    return csv_infer_mark(cell, entry->marks, self->marks, self->rows.delimiter);
}

/* The first fault of a column is kept for whoever uses that column. */
static void keep_fault(const importer *self, const char *column_name) {
    if (!json_object_get(self->shared->faults, column_name)) {
        (void)json_object_set_new_nocheck(self->shared->faults, column_name,
                                          json_string_nocheck(self->error->message));
    }
}

static void read_metrics(importer *self, trial_record *trial) {
    trial->metrics = self->metrics;
    for (size_t i = 0; i < self->column_count; i++) {
        const column *entry = &self->columns[i];
        if (!is_metric(entry)) {
            continue;
        }
        const char *cell = csv_cell(&self->rows, i);
        const csv_number number = csv_number_read(cell, decimal_mark_for(self, entry, cell));
        if (number.kind == CSV_NUMBER) {
            self->metrics[trial->metric_count++] = (trial_metric){entry->name, number.value};
        } else if (number.kind != CSV_MISSING) {
            (void)importer_refuse(
                self, "%s is '%s', which %s", entry->name, cell,
                number.kind == CSV_NOT_NUMBER
                    ? "is not a number"
                    : "may have decimals or thousands; say which mark is decimal with "
                      "--decimal point or --decimal comma");
            keep_fault(self, entry->name);
        }
    }
}

static ablate_status read_seed(const importer *self, uint64_t *seed) {
    const char *cell = cell_of(self, COLUMN_SEED);
    /* A tracker also has runs that logged no seed. */
    if (!has_role(self, COLUMN_SEED) ||
        (self->by_count && csv_number_read(cell, '.').kind == CSV_MISSING)) {
        *seed = self->unpaired_seeds + self->rows.row_line;
        return ABLATE_OK;
    }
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
    return whole >= 0
               ? ABLATE_OK
               : importer_refuse(self, "the seed is '%s', not a whole number from 0 up", cell);
}

/* Of the two columns, the one that is not ok counts. */
static ablate_status read_state(const importer *self, trial_record *trial, const char **word,
                                bool *under_way) {
    const char *cells[] = {cell_of(self, COLUMN_STATUS),
                           self->state_counts ? cell_of(self, COLUMN_STATE) : ""};
    for (size_t i = 0; i < COUNT_OF(cells) && trial->status == TRIAL_OK; i++) {
        const tracker_state state = tracker_read_state(&trial->status, cells[i]);
        if (*cells[i] && state == STATE_UNKNOWN) {
            return importer_refuse(
                self,
                "the %s is '%s'; choose from ok, diverged, crashed, timeout, or a state "
                "of W&B, MLflow, Optuna or Ray",
                i ? "state" : "status", cells[i]);
        }
        *under_way |= state == STATE_UNDER_WAY;
        *word = cells[i];
    }
    return ABLATE_OK;
}

static char *make_identity(const importer *self, const char *setting) {
    const char *cell = cell_of(self, COLUMN_IDENTITY);
    const bool digest = strspn(cell, "0123456789abcdef") == IDENTITY_DIGITS;
    const bool fresh = string_equal_fold(cell_of(self, COLUMN_STAGE), CSV_FRESH_STAGE);
    return string_printf("%s%s%s%s", fresh ? CSV_FRESH_PREFIX : "", digest ? cell : "",
                         digest ? ":" : CSV_IDENTITY, setting);
}

static bool names_a_metric(const importer *self, const char *name) {
    for (size_t i = 0; *name && i < self->column_count; i++) {
        if (is_metric(&self->columns[i]) && string_equal_fold(self->columns[i].name, name)) {
            return true;
        }
    }
    return false;
}

/* A setting's first row with a headline decides. */
static ablate_status read_objective(const importer *self, const char *setting) {
    const char *headline = cell_of(self, COLUMN_HEADLINE);
    if (!*headline || json_object_get(self->shared->objectives, setting) ||
        !names_a_metric(self, headline)) {
        return ABLATE_OK;
    }
    const char *goal = cell_of(self, COLUMN_GOAL);
    const bool lowest = string_equal_fold(goal, "min");
    if (*goal && !lowest && !string_equal_fold(goal, "max")) {
        return importer_refuse(self, "headline_goal is '%s'; choose min or max", goal);
    }
    const char *cell = cell_of(self, COLUMN_TARGET);
    const csv_number target = csv_number_read(cell, decimal_mark_for(self, &(column){0}, cell));
    if (target.kind == CSV_NOT_NUMBER || target.kind == CSV_AMBIGUOUS) {
        return importer_refuse(self, "headline_target is '%s', not a number such as 94.5", cell);
    }
    const char *spelled = lowest ? "min" : "max";
    (void)json_object_set_new(
        self->shared->objectives, setting,
        json_pack("{s:s, s:s*, s:o*}", "metric", headline, "goal", *goal ? spelled : NULL, "target",
                  target.kind == CSV_NUMBER ? json_real(target.value) : NULL));
    return ABLATE_OK;
}

/* A repeated row counts once and a retry replaces a failure, but two results are a question. */
static void check_repeat(const importer *self, const trial_record *trial) {
    const trial_record *held = records_find(self->store, trial->identity, trial->seed);
    if (!held || held->status != TRIAL_OK || trial->status != TRIAL_OK) {
        return;
    }
    for (size_t i = 0; i < trial->metric_count; i++) {
        const trial_metric metric = trial->metrics[i];
        const double other = trial_metric_value(held, metric.name);
        if (metric.value != other && !(isnan(metric.value) && isnan(other))) {
            (void)importer_refuse(
                self, "a second, different result for '%s' with seed %llu; remove one, %s",
                trial->setting, (unsigned long long)trial->seed,
                self->by_count ? "or add the column that tells them apart to --by"
                               : "or give each run its own seed");
            keep_fault(self, metric.name);
        }
    }
}

static ablate_status add_row(importer *self) {
    trial_record trial = {.device = cell_of(self, COLUMN_DEVICE),
                          .host = cell_of(self, COLUMN_HOST),
                          .cause = cell_of(self, COLUMN_CAUSE)};
    const char *state = "";
    bool under_way = false;
    const ablate_status status = read_state(self, &trial, &state, &under_way);
    if (status || under_way) {
        self->under_way++;
        return status;
    }
    (void)number_parse_bool(cell_of(self, COLUMN_SHARED), &trial.shared);
    const bool foreign_failure =
        trial.status != TRIAL_OK && !*trial.cause && !trial_status_parse(&(trial_status){0}, state);
    AUTO_FREE char *cause = foreign_failure ? string_printf(TRACKER_CAUSE "%s", state) : NULL;
    AUTO_FREE char *setting = importer_name_setting(self);
    AUTO_FREE char *identity = make_identity(self, setting);
    trial.cause = cause ? cause : trial.cause;
    trial.setting = setting;
    trial.identity = identity;
    TRY(read_seed(self, &trial.seed));
    TRY(read_objective(self, setting));
    read_metrics(self, &trial);
    check_repeat(self, &trial);
    records_add(self->store, &trial);
    return ABLATE_OK;
}

static ablate_status read_rows(importer *self) {
    TRY(importer_find_tracker_columns(self));
    TRY(for_each_trial(self, survey_row));
    TRY(importer_group_runs(self));
    self->rows.row_line = self->last_line;
    if (self->ends_with_total && self->totals == 1) {
        return importer_refuse(
            self, "the last row looks like a summary, not a trial; delete or rename it");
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
    const ablate_status status = for_each_trial(self, add_row);
    importer_remark_on_runs(self);
    return status;
}

/* Far from anyone's seeds, and the same for the same content, so a file given twice counts once. */
static uint64_t first_unpaired_seed(const char *content) {
    hash digest = hash_bytes(content, strlen(content));
    digest.hex[15] = '\0';
    return (UINT64_C(1) << 62U) + strtoull(digest.hex, NULL, 16);
}

/* The header is the current row. Frees what the importer holds. */
static ablate_status read_table(importer *self, const char *content) {
    import *shared = self->shared;
    shared->objectives = shared->objectives ? shared->objectives : json_object();
    shared->faults = shared->faults ? shared->faults : json_object();
    self->unpaired_seeds = first_unpaired_seed(content);
    self->steps = (step_survey){NO_COLUMN, NO_COLUMN, json_object(), .low = NAN, .high = NAN};

    ablate_status status = importer_read_columns(self);
    status = status ? status : read_rows(self);
    for (size_t i = 0; i < self->column_count; i++) {
        free(self->columns[i].name);
        json_decref(self->columns[i].values);
    }
    free(self->columns);
    free(self->metrics);
    free(self->by);
    json_decref(self->steps.last);
    csv_reader_free(&self->rows);
    return status;
}

ablate_status import_csv(import *self, records_store *store, const char *content, const char *name,
                         ablate_error *error) {
    importer reader = {self, name, error, .decimal_mark = self->decimal_mark, .store = store};
    if (importer_find_header(&reader.rows, content)) {
        return read_table(&reader, content);
    }
    csv_reader_free(&reader.rows);
    return importer_refuse_header(&reader, "");
}

ablate_status import_rows(import *self, records_store *store, const char *content, const char *name,
                          ablate_error *error) {
    importer reader = {self, name, error, {content, ','}, .decimal_mark = '.', .store = store};
    (void)csv_next_row(&reader.rows);
    reader.rows.row_line = 1;
    return read_table(&reader, content);
}

void import_free(import *self) {
    strings_free(&self->by);
    strings_free(&self->remarks);
    json_decref(self->objectives);
    json_decref(self->faults);
}
