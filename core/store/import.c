/* Two passes: the first learns what the columns hold and which decimal mark they use, the second
 * makes the trials. */
#include "store/import.h"

#include "base/csv.h"
#include "base/hash.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/suggest.h"
#include "store/csv_number.h"
#include "store/trackers.h"

#include <math.h>
#include <string.h>

#define NO_COLUMN SIZE_MAX

enum { MOST_TITLE_LINES = 1000, ENOUGH_EVIDENCE = 1000, IDENTITY_DIGITS = 32 };
/* Steps that rise so often, and never fall, do not do so by chance. */
enum { TELLING_RISES = 8 };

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
    /* Other files may use these names for metrics, so the cells decide. */
    COLUMN_STATE,
    COLUMN_IDENTITY,
    COLUMN_ROLE_COUNT,
} column_role;

static const char *const role_names[COLUMN_ROLE_COUNT] = {
    "setting", "seed",     "status",        "device",          "host",  "shared",  "stage",
    "cause",   "headline", "headline_goal", "headline_target", "state", "identity"};

typedef struct mark_counts {
    size_t points, commas;
} mark_counts;

typedef struct column {
    char *name;
    bool may_be_metric;
    size_t numbers, words;
    mark_counts marks;
    json_t *values; /* the set of its cells, where they may name settings; else NULL */
} column;

/* How a column of steps moves from one row of a run to its next. */
typedef struct step_survey {
    size_t column, run_column;
    json_t *last; /* {run: step} */
    size_t rises, falls;
    double stride; /* of all rises; NaN if they differ */
    double low, high;
} step_survey;

typedef struct importer {
    import *shared;
    const char *name;
    ablate_error *error;
    csv_reader rows;
    column *columns;
    size_t column_count;
    size_t column_of[COLUMN_ROLE_COUNT];
    size_t *by; /* the columns that make a setting, unless `setting` does */
    size_t by_count;
    char decimal_mark; /* where it is known */
    mark_counts marks;

    bool any_ok, any_state, ends_with_total;
    bool some_parameters_only; /* the others cannot be told from metrics */
    bool state_counts;         /* the column `state` has a word that a tracker uses */
    size_t totals, last_line, row_count, under_way;
    step_survey steps;
    uint64_t unpaired_seeds; /* the first seed for a file without any */
    trial_metric *metrics;
    records_store *store;
} importer;

__attribute__((format(printf, 2, 3))) static ablate_status refuse(const importer *self,
                                                                  const char *format, ...) {
    AUTO(text) cause = {0};
    TEXT_ADD_ARGUMENTS(&cause, format);
    return ablate_fail(self->error, ABLATE_BAD_INPUT, "%s:%zu: %s", self->name, self->rows.row_line,
                       text_string(&cause));
}

static const char *cell_of(const importer *self, column_role role) {
    return csv_unguard(csv_cell(&self->rows, self->column_of[role]));
}

static bool has_role(const importer *self, column_role role) {
    return self->column_of[role] != NO_COLUMN;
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

/* The first line with a column `setting`, or with `any` columns. Leaves it as the current row. */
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

static ablate_status refuse_header(const importer *self, const char *hint) {
    return ablate_fail(self->error, ABLATE_BAD_INPUT,
                       "%s: no header with a column 'setting' and a metric, such as "
                       "setting,seed,accuracy; --by COLUMN[,COLUMN] groups the rows into settings "
                       "by other columns%s",
                       self->name, hint);
}

static ablate_status read_columns(importer *self) {
    self->column_count = filled_width(&self->rows);
    if (self->column_count > CSV_MAX_COLUMNS) {
        self->column_count = 0;
        return refuse(self, "over %d columns, which is the limit", CSV_MAX_COLUMNS);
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
                    return refuse(self, "two columns are named '%s'; rename one", entry->name);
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
                    return refuse(self, "two columns are named '%s'; rename one", role_names[role]);
                }
                self->column_of[role] = i;
                entry->may_be_metric = role >= COLUMN_STATE;
            }
        }
    }
    return ABLATE_OK;
}

/* Under "Setting", capitals and spaces are a style. Under "setting", they belong to the name: mAP.
 */
static void fold_styled_names(importer *self) {
    if (has_role(self, COLUMN_SETTING) && !string_equal(cell_of(self, COLUMN_SETTING), "setting")) {
        for (size_t i = 0; i < self->column_count; i++) {
            for (char *at = string_lower(self->columns[i].name); *at; at++) {
                *at = (char)(*at == ' ' ? '_' : *at);
            }
        }
    }
}

/* By its whole name, or else in other letter case or without its prefix. */
static ablate_status add_by(importer *self, const char *name) {
    size_t found = NO_COLUMN;
    AUTO(strings) names = {0};
    for (size_t i = 0; i < self->column_count; i++) {
        const char *own = self->columns[i].name;
        const bool alike =
            string_equal_fold(own, name) || string_equal_fold(tracker_bare_name(own), name);
        const bool better = found == NO_COLUMN || (tracker_is_parameter(own) &&
                                                   !string_equal(self->columns[found].name, name));
        found = string_equal(own, name) || (alike && better) ? i : found;
        if (*own) {
            strings_add(&names, own);
        }
    }
    AUTO_FREE char *hint = suggest_hint(name, &names);
    *ARRAY_PUSH(self->by, self->by_count) = found;
    return found != NO_COLUMN ? ABLATE_OK
                              : refuse(self, "--by: there is no column '%s'%s", name, hint);
}

static bool is_among_by(const importer *self, size_t index) {
    size_t i = 0;
    while (i < self->by_count && self->by[i] != index) {
        i++;
    }
    return i < self->by_count;
}

/* The roles that other tools' names tell. */
static void find_tracker_columns(importer *self) {
    const bool named = has_role(self, COLUMN_SETTING);
    size_t seed = NO_COLUMN;
    int step_rank = 0;
    for (size_t i = 0; i < self->column_count; i++) {
        column *entry = &self->columns[i];
        const bool plain_seed = string_equal(tracker_bare_name(entry->name), "seed");
        if (plain_seed || (seed == NO_COLUMN && !named && tracker_is_seed(entry->name))) {
            seed = is_among_by(self, i) ? seed : i;
        }
        if (tracker_step_rank(entry->name) > step_rank && !is_among_by(self, i)) {
            step_rank = tracker_step_rank(entry->name);
            self->steps.column = i;
        }
        self->steps.run_column = tracker_is_run_id(entry->name) ? i : self->steps.run_column;
        entry->values = named || self->by_count ? NULL : json_object();
        /* An export ends with the identity and the keys that were varied. */
        const bool key = self->column_of[COLUMN_HOST] < self->column_of[COLUMN_IDENTITY] &&
                         self->column_of[COLUMN_IDENTITY] < i && strchr(entry->name, '.');
        entry->may_be_metric &= !key && !is_among_by(self, i);
    }
    if (!has_role(self, COLUMN_SEED) && seed != NO_COLUMN) {
        self->column_of[COLUMN_SEED] = seed;
        self->columns[seed].may_be_metric = false;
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
    const size_t sign =
        has_role(self, COLUMN_SETTING) ? self->column_of[COLUMN_SETTING] : self->column_count - 1;
    return string_equal_fold(csv_cell(&self->rows, sign), self->columns[sign].name) &&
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
    if (has_role(self, COLUMN_SETTING) && !self->by_count && !*cell_of(self, COLUMN_SETTING)) {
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

static void survey_steps(importer *self) {
    step_survey *steps = &self->steps;
    double step = 0;
    if (!number_parse_real(csv_cell(&self->rows, steps->column), &step)) {
        return;
    }
    AUTO(text) run = {0};
    text_printf(&run, "%s\n%s\n%s", csv_cell(&self->rows, steps->run_column),
                cell_of(self, COLUMN_SETTING), cell_of(self, COLUMN_SEED));
    for (size_t i = 0; i < self->column_count; i++) {
        if (is_among_by(self, i) || tracker_is_parameter(self->columns[i].name)) {
            text_printf(&run, "\n%s", csv_cell(&self->rows, i));
        }
    }
    const double rise = step - member_number(steps->last, run.data);
    if (rise > 0) {
        steps->stride = steps->rises++ == 0 || rise == steps->stride ? rise : NAN;
    }
    /* A logger may write a step twice, once for training and once for validation. */
    steps->falls += rise < 0 || (rise == 0 && (has_role(self, COLUMN_SETTING) || self->by_count));
    steps->low = fmin(steps->low, step);
    steps->high = fmax(steps->high, step);
    (void)json_object_set_new_nocheck(steps->last, run.data, json_real(step));
}

/* Whether the rows follow runs step by step. Only a table of runs gives their states. */
static bool holds_curves(const importer *self) {
    const step_survey *steps = &self->steps;
    if (steps->run_column != NO_COLUMN) {
        return steps->rises > steps->falls;
    }
    const bool telling =
        steps->rises >= TELLING_RISES || (steps->rises > 1 && steps->stride > 0) ||
        (steps->rises > 0 && has_role(self, COLUMN_SEED) && has_role(self, COLUMN_SETTING));
    /* A run that was resumed goes back a little. */
    return telling && steps->falls <= steps->rises / TELLING_RISES && !self->any_state;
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
    survey_steps(self);
    for (size_t i = 0; i < self->column_count; i++) {
        column *entry = &self->columns[i];
        if (entry->values && *csv_cell(&self->rows, i) &&
            json_object_size(entry->values) < ENOUGH_EVIDENCE) {
            (void)members_insert(entry->values, csv_cell(&self->rows, i));
        }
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

/* Whether it varies, and yet has fewer values than there are rows. */
static bool could_group(const importer *self, size_t index) {
    const size_t values = json_object_size(self->columns[index].values);
    return self->columns[index].may_be_metric && index != self->column_of[COLUMN_STATE] &&
           values > 1 && values < self->row_count && values < ENOUGH_EVIDENCE;
}

static ablate_status refuse_ungrouped(const importer *self) {
    AUTO(text) hint = {0};
    for (size_t i = 0; i < self->column_count; i++) {
        if (could_group(self, i)) {
            text_printf(&hint, "%s%s", hint.length ? ", " : "; those that repeat values are ",
                        self->columns[i].name);
        }
    }
    return refuse_header(self, text_string(&hint));
}

/* By the parameters that vary, or else by the runs' names, if those repeat. */
static ablate_status choose_by(importer *self) {
    for (size_t i = 0; i < self->column_count; i++) {
        const column *entry = &self->columns[i];
        if (!self->some_parameters_only && tracker_is_parameter(entry->name) &&
            !tracker_is_seed(entry->name) && json_object_size(entry->values) > 1) {
            *ARRAY_PUSH(self->by, self->by_count) = i;
        }
    }
    for (size_t i = 0; i < self->column_count && !self->by_count && self->any_state; i++) {
        if (tracker_is_label(self->columns[i].name) && could_group(self, i)) {
            *ARRAY_PUSH(self->by, self->by_count) = i;
        }
    }
    if (self->by_count == 0) {
        return refuse_ungrouped(self);
    }
    text remark = {0};
    text_printf(&remark, "%s: the rows are grouped into settings by ", self->name);
    for (size_t i = 0; i < self->by_count; i++) {
        text_printf(&remark, "%s%s", i ? "," : "", self->columns[self->by[i]].name);
        self->columns[self->by[i]].numbers = 0;
    }
    text_add(&remark, "; --by chooses other columns");
    strings_adopt(&self->shared->remarks, text_take(&remark));
    return ABLATE_OK;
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
            (void)refuse(self, "%s is '%s', which %s", entry->name, cell,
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
    return whole >= 0 ? ABLATE_OK
                      : refuse(self, "the seed is '%s', not a whole number from 0 up", cell);
}

/* Of the two columns, the one that is not ok counts. */
static ablate_status read_state(const importer *self, trial_record *trial, const char **word,
                                bool *under_way) {
    const char *cells[] = {cell_of(self, COLUMN_STATUS),
                           self->state_counts ? cell_of(self, COLUMN_STATE) : ""};
    for (size_t i = 0; i < COUNT_OF(cells) && trial->status == TRIAL_OK; i++) {
        const tracker_state state = tracker_read_state(&trial->status, cells[i]);
        if (*cells[i] && state == STATE_UNKNOWN) {
            return refuse(self,
                          "the %s is '%s'; choose from ok, diverged, crashed, timeout, or a state "
                          "of W&B, MLflow, Optuna or Ray",
                          i ? "state" : "status", cells[i]);
        }
        *under_way |= state == STATE_UNDER_WAY;
        *word = cells[i];
    }
    return ABLATE_OK;
}

/* As the runner names a point, "KEY=VALUE KEY=VALUE"; a lone column of words gives just those. */
static char *name_setting(const importer *self) {
    text name = {0};
    text_add(&name, self->by_count ? "" : cell_of(self, COLUMN_SETTING));
    for (size_t i = 0; i < self->by_count; i++) {
        const char *cell = csv_unguard(csv_cell(&self->rows, self->by[i]));
        const bool is_word = *cell && csv_number_read(cell, '.').kind == CSV_NOT_NUMBER &&
                             !number_parse_bool(cell, &(bool){false});
        text_add(&name, name.length ? " " : "");
        if (!is_word || (self->by_count > 1 && self->by[i] != self->column_of[COLUMN_SETTING])) {
            for (const char *at = tracker_bare_name(self->columns[self->by[i]].name); *at; at++) {
                text_add_char(&name, (char)(*at == ' ' || *at == '=' ? '_' : *at));
            }
            text_add_char(&name, '=');
        }
        /* pandas writes 64 as 64.0 in a column that has gaps. */
        double number = 0;
        const number_text plain = number_print(number_parse_real(cell, &number) ? number : 0);
        text_add(&name, number != 0 && fabs(number) < 0x1p53 ? plain.string : cell);
        text_add(&name, *cell ? "" : "none");
    }
    return text_take(&name);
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
        return refuse(self, "headline_goal is '%s'; choose min or max", goal);
    }
    const char *cell = cell_of(self, COLUMN_TARGET);
    const csv_number target = csv_number_read(cell, decimal_mark_for(self, &(column){0}, cell));
    if (target.kind == CSV_NOT_NUMBER || target.kind == CSV_AMBIGUOUS) {
        return refuse(self, "headline_target is '%s', not a number such as 94.5", cell);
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
            (void)refuse(self, "a second, different result for '%s' with seed %llu; remove one, %s",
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
    ablate_status status = read_state(self, &trial, &state, &under_way);
    if (status || under_way) {
        self->under_way++;
        return status;
    }
    (void)number_parse_bool(cell_of(self, COLUMN_SHARED), &trial.shared);
    const bool foreign_failure =
        trial.status != TRIAL_OK && !*trial.cause && !trial_status_parse(&(trial_status){0}, state);
    AUTO_FREE char *cause = foreign_failure ? string_printf(TRACKER_CAUSE "%s", state) : NULL;
    AUTO_FREE char *setting = name_setting(self);
    AUTO_FREE char *identity = make_identity(self, setting);
    trial.cause = cause ? cause : trial.cause;
    trial.setting = setting;
    trial.identity = identity;
    status = read_seed(self, &trial.seed);
    status = status ? status : read_objective(self, setting);
    if (!status) {
        read_metrics(self, &trial);
        check_repeat(self, &trial);
        records_add(self->store, &trial);
    }
    return status;
}

static void remark_on_runs(const importer *self) {
    if (self->under_way) {
        strings_printf(&self->shared->remarks, "%s: left out %zu run%s still under way", self->name,
                       self->under_way, plural(self->under_way));
    }
    /* Ray's table has no states, and keeps the last report of a run that was stopped or failed. */
    const step_survey *steps = &self->steps;
    if (self->by_count && !self->any_state && steps->low < steps->high) {
        strings_printf(&self->shared->remarks,
                       "%s: %s goes from %g to %g, so some runs may have been cut "
                       "short; adding it to --by keeps them apart",
                       self->name, self->columns[steps->column].name, steps->low, steps->high);
    }
}

static ablate_status read_rows(importer *self) {
    if (!has_role(self, COLUMN_SETTING) &&
        tracker_ends_chart(self->columns[self->column_count - 1].name)) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT,
                           "%s: these are learning curves, from a W&B chart, not a table of "
                           "trials; export the table of runs",
                           self->name);
    }
    TRY(for_each_trial(self, survey_row));
    if (holds_curves(self)) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT,
                           "%s: these are learning curves, with a row for each %s of a run, not a "
                           "table of trials; export one row for each finished run (if each row is "
                           "one, add that column to --by)",
                           self->name, self->columns[self->steps.column].name);
    }
    if (!has_role(self, COLUMN_SETTING) && !self->by_count && choose_by(self)) {
        return ABLATE_BAD_INPUT;
    }
    self->shared->from_tracker |= self->by_count || self->state_counts;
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
    const ablate_status status = for_each_trial(self, add_row);
    remark_on_runs(self);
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
    for (int role = 0; role < COLUMN_ROLE_COUNT; role++) {
        self->column_of[role] = NO_COLUMN;
    }
    ablate_status status = read_columns(self);
    if (!status) {
        fold_styled_names(self);
    }
    for (size_t i = 0; i < shared->by.count && !status; i++) {
        status = add_by(self, shared->by.items[i]);
    }
    if (!status) {
        find_tracker_columns(self);
        status = self->column_count ? read_rows(self) : refuse_header(self, "");
    }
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
    if (find_header(&reader.rows, content, false) || find_header(&reader.rows, content, true)) {
        return read_table(&reader, content);
    }
    csv_reader_free(&reader.rows);
    return refuse_header(&reader, "");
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
