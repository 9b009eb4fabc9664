#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/suggest.h"
#include "store/importer.h"
#include "store/trackers.h"

#include <math.h>
#include <string.h>

/* Steps that rise so often, and never fall, do not do so by chance. */
enum { TELLING_RISES = 8 };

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
    return found != NO_COLUMN
               ? ABLATE_OK
               : importer_refuse(self, "--by: there is no column '%s'%s", name, hint);
}

static bool is_among_by(const importer *self, size_t index) {
    size_t i = 0;
    while (i < self->by_count && self->by[i] != index) {
        i++;
    }
    return i < self->by_count;
}

/* The roles that other tools' names tell. */
static void assign_roles(importer *self) {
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

ablate_status importer_find_tracker_columns(importer *self) {
    for (size_t i = 0; i < self->shared->by.count; i++) {
        TRY(add_by(self, self->shared->by.items[i]));
    }
    if (self->column_count == 0) {
        return importer_refuse_header(self, "");
    }
    assign_roles(self);
    if (!has_role(self, COLUMN_SETTING) &&
        tracker_ends_chart(self->columns[self->column_count - 1].name)) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT,
                           "%s: these are learning curves, from a W&B chart, not a table of "
                           "trials; export the table of runs",
                           self->name);
    }
    return ABLATE_OK;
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

void importer_survey_run(importer *self) {
    survey_steps(self);
    for (size_t i = 0; i < self->column_count; i++) {
        json_t *values = self->columns[i].values;
        if (values && *csv_cell(&self->rows, i) && json_object_size(values) < ENOUGH_EVIDENCE) {
            (void)members_insert(values, csv_cell(&self->rows, i));
        }
    }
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
    return importer_refuse_header(self, text_string(&hint));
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

ablate_status importer_group_runs(importer *self) {
    if (holds_curves(self)) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT,
                           "%s: these are learning curves, with a row for each %s of a run, not a "
                           "table of trials; export one row for each finished run (if each row is "
                           "one, add that column to --by)",
                           self->name, self->columns[self->steps.column].name);
    }
    if (!has_role(self, COLUMN_SETTING) && !self->by_count) {
        TRY(choose_by(self));
    }
    self->shared->from_tracker |= self->by_count || self->state_counts;
    return ABLATE_OK;
}

/* As the runner names a point, "KEY=VALUE KEY=VALUE"; a lone column of words gives just those. */
char *importer_name_setting(const importer *self) {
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

void importer_remark_on_runs(const importer *self) {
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
