/* The table with a row for each setting. It is a list of columns, which --columns can give. */
#include "base/members.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>
#include <string.h>

#define MOST_SEEDS_WORTH_NAMING 1e5

enum { MOST_TIME_COLUMNS = 4, BAR_CELLS = 7 };

/* Small bars show the differences on a terminal, on either side of a line at zero. A resolved one
 * is solid, and any other is shaded. */
typedef struct bar_scale {
    double per_cell; /* 0: there is nothing to draw */
    int cells_below; /* left of the line */
} bar_scale;

typedef enum column_kind {
    /* Each metric has these. */
    COLUMN_MEAN,
    COLUMN_SD,
    COLUMN_MEAN_SD,
    COLUMN_DIFF,
    COLUMN_SE,
    COLUMN_INTERVAL,
    COLUMN_P,
    /* These are of the first, or of the setting. */
    COLUMN_SETTING,
    COLUMN_N,
    COLUMN_FAILED,
    COLUMN_PAIRS,
    COLUMN_P_TARGET,
    COLUMN_MET,
    COLUMN_TIME,
    COLUMN_ENERGY,
    COLUMN_REMARKS,
    COLUMN_BAR,
    COLUMN_KEY,
    COLUMN_UNKNOWN,
} column_kind;

static const struct {
    const char *names; /* for --columns: the documented one, then the JSON's and the heading */
    const char *heading, *paper_heading;
    bool left;
} kinds[] = {
    [COLUMN_MEAN] = {"mean", "mean", "mean"},
    [COLUMN_SD] = {"sd", "sd", "SD"},
    [COLUMN_MEAN_SD] = {"mean_sd,mean\u00b1sd,mean \u00b1 sd,mean+-sd", "mean \u00b1 sd", ""},
    [COLUMN_DIFF] = {"diff", "diff", "\u0394"},
    [COLUMN_SE] = {"se", "se", "SE"},
    [COLUMN_INTERVAL] = {"interval,ci,95% interval", "95% interval", "95% interval"},
    [COLUMN_P] = {"p,p_holm,Holm p", "Holm p", "p"},
    [COLUMN_SETTING] = {"setting", "setting", "", true},
    [COLUMN_N] = {"n", "n", "n"},
    [COLUMN_FAILED] = {"failed", "failed", "failed"},
    [COLUMN_PAIRS] = {"pairs,n_pairs", "pairs", "pairs"},
    [COLUMN_P_TARGET] = {"p_target,p target", "p target", "p target"},
    [COLUMN_MET] = {"met,target_met", "met", "met", true},
    [COLUMN_TIME] = {"time,median_s", "", "time (s)"},
    [COLUMN_ENERGY] = {"trial_j", "trial_j", "energy (J)"},
    [COLUMN_REMARKS] = {"remarks", "", "", true},
    [COLUMN_BAR] = {"", "", "", true},
    [COLUMN_KEY] = {""},
};

typedef struct column {
    column_kind kind;
    size_t index; /* of its metric, or of its device */
    const char *key;
} column;

/* The shown rows, with one metric's samples and comparisons. */
typedef struct metric_rows {
    comparison_list list;
    int decimals;
} metric_rows;

typedef struct sheet {
    const comparisons *found;
    const comparison_list *all;
    const settings_style *style;
    metric_rows *metrics; /* the first is that of `found` */
    size_t metric_count;
    column *columns;
    size_t column_count;
    bar_scale bars;
    const char *time_metric;
    size_t devices; /* a column of times for each; 0 without times */
    timing *times;  /* for each row, on each device */
    double length;  /* that all the rows of a paper's retuned table have, or NaN */
    timing any;     /* the shortest, and whether any is marked */
} sheet;

static bar_scale bar_scale_of(const comparison_list *list) {
    double low = 0;
    double high = 0;
    for (size_t i = 0; i < list->count; i++) {
        const double value = list->rows[i].comparison.difference.value;
        low = isfinite(value) ? fmin(low, value) : low;
        high = isfinite(value) ? fmax(high, value) : high;
    }
    const double per_cell = (high / BAR_CELLS) - (low / BAR_CELLS);
    return isnormal(per_cell) ? (bar_scale){per_cell, (int)ceil(round(-2 * low / per_cell) / 2)}
                              : (bar_scale){0};
}

static void cell_bar(grid *table, bar_scale scale, const comparison *compared) {
    const double value = isfinite(compared->difference.value) ? compared->difference.value : 0;
    const bool solid = comparison_resolved(compared);
    const int halves = (int)round(2 * (fabs(value) / scale.per_cell));
    const bool has_tip = solid && halves % 2 == 1;
    const int whole = halves / 2;
    AUTO(text) bar = {0};
    text_add(&bar, has_tip && value < 0 ? "\u2590" : "");
    for (int i = 0; i < (solid ? whole : (halves + 1) / 2); i++) {
        text_add(&bar, solid ? "\u2588" : "\u2591");
    }
    text_add(&bar, has_tip && value > 0 ? "\u258c" : "");
    if (value < 0) {
        grid_text(table, "%*s%s\u2502", scale.cells_below - ((halves + 1) / 2), "", bar.data);
    } else {
        grid_text(table, "%*s\u2502%s", scale.cells_below, "", bar.data);
    }
}

static void add_remark(text *remarks, const char *remark) {
    text_printf(remarks, "%s%s", remarks->length ? ", " : "", remark);
}

static void remark_on_comparison(text *remarks, const comparison_row *row, bool against_best) {
    const comparison *compared = &row->comparison;
    if (compared->identical) {
        add_remark(remarks, "identical");
    } else if (comparison_unresolved(compared)) {
        if (!(against_best && row->rank.tie)) {
            add_remark(remarks, "unresolved");
        }
        const double needed = compared->seeds_needed;
        if (needed <= MOST_SEEDS_WORTH_NAMING) {
            text_printf(remarks, ": ~%.0f seeds", needed < 1000 ? needed : number_round(needed, 2));
        }
    } else if (!isnan(compared->difference.value) && isnan(compared->difference.p)) {
        add_remark(remarks, isnan(compared->difference.se) ? "one seed" : "no variance");
    }
}

static char *remarks_on(const comparisons *found, const comparison_row *row) {
    text remarks = {0};
    if (row->rank.best) {
        add_remark(&remarks, row->rank.edge ? "best, edge" : "best");
    }
    if (row->rank.tie) {
        add_remark(&remarks, "tie");
    }
    if (row->setting->planned->dropped) {
        add_remark(&remarks, "dropped");
    }
    remark_on_comparison(&remarks, row, found->results->against_best);
    if (row->outliers.count) {
        add_remark(&remarks, row->outliers.count > 1 ? "outliers" : "outlier");
    }
    return text_take(&remarks);
}

static const char *verdict_on_target(const comparison_row *row) {
    if (row->target_met) {
        return "yes";
    }
    return sample_is_empty(row->sample) ? "" : "no";
}

static column_kind find_kind(const char *name) {
    column_kind found = COLUMN_UNKNOWN;
    for (column_kind kind = 0; kind < COLUMN_BAR; kind++) {
        AUTO(strings) names = string_split(kinds[kind].names, ",");
        found = strings_contain(&names, name) ? kind : found;
    }
    return found;
}

static bool is_key(const results *subject, const char *name) {
    bool found = false;
    for (size_t i = 0; i < subject->setting_count && !found; i++) {
        found = json_object_get(subject->settings[i].changes, name) ||
                plan_value(subject->settings[i].planned, name);
    }
    return found;
}

/* COLUMN, METRIC, METRIC:COLUMN or KEY. Sets `*of` to the metric's name, or to NULL. */
static column_kind parse_column(const results *subject, const char *written, const char **of) {
    const char *clock = timing_metric(subject);
    const column_kind plain =
        clock && string_equal(written, clock) ? COLUMN_TIME : find_kind(written);
    *of = NULL;
    if (plain != COLUMN_UNKNOWN) {
        return plain;
    }
    const char *colon = strrchr(written, ':');
    const column_kind part = colon ? find_kind(colon + 1) : COLUMN_UNKNOWN;
    AUTO_FREE char *name =
        string_slice(written, part <= COLUMN_P ? (size_t)(colon - written) : strlen(written));
    const char *spelling = metric_of(subject, name).name;
    for (size_t i = 0; i < subject->metric_names.count; i++) {
        *of = string_equal(subject->metric_names.items[i], spelling)
                  ? subject->metric_names.items[i]
                  : *of;
    }
    if (*of) {
        return part <= COLUMN_P ? part : COLUMN_MEAN_SD;
    }
    return is_key(subject, written) ? COLUMN_KEY : COLUMN_UNKNOWN;
}

ablate_status view_check_columns(const results *subject, const strings *columns,
                                 ablate_error *error) {
    for (size_t i = 0; i < columns->count; i++) {
        const char *of = NULL;
        if (parse_column(subject, columns->items[i], &of) == COLUMN_UNKNOWN) {
            AUTO(strings) valid = {0};
            for (column_kind kind = 0; kind < COLUMN_BAR; kind++) {
                strings_printf(&valid, "%.*s", (int)strcspn(kinds[kind].names, ","),
                               kinds[kind].names);
            }
            strings_extend(&valid, &subject->metric_names);
            return suggest_refuse("--columns: there is no column, metric or key", columns->items[i],
                                  &valid, error);
        }
        if (member_text(subject->faults, of)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s", member_text(subject->faults, of));
        }
    }
    return ABLATE_OK;
}

/* A paper shows the SD, so two digits of that will do, if the standard errors keep one. */
static int decimals_of(const comparison_list *list, bool paper) {
    AUTO_FREE double *spreads = memory_new(list->count, sizeof *spreads);
    for (size_t i = 0; i < list->count; i++) {
        spreads[i] = list->rows[i].sample->summary.sd;
    }
    const int usual = decimals_of_rows(list);
    const int of_spreads = decimals_for(spreads, list->count, 0);
    return paper && of_spreads < usual ? usual - 1 : usual;
}

/* Another metric's differences are from the same settings as the first's. */
static size_t add_metric(sheet *self, const char *name) {
    const results *subject = self->found->results;
    metric measure = metric_of(subject, name);
    for (size_t i = 0; i < self->metric_count; i++) {
        if (string_equal(self->metrics[i].list.analysis.metric.name, measure.name)) {
            return i;
        }
    }
    measure.device = measure.device ? self->found->timed_device : NULL;
    const plan_stage stage = self->all->analysis.stage;
    const comparison_list first = self->metrics[0].list;
    comparison_list list = {analysis_new(subject, measure, stage),
                            memory_new(first.count, sizeof(comparison_row)), first.count};
    AUTO_FREE size_t *versus = memory_new(subject->setting_count, sizeof *versus);
    memset(versus, 0xff, subject->setting_count * sizeof *versus); /* NO_SETTING */
    for (size_t i = 0; i < self->all->count; i++) {
        versus[self->all->rows[i].setting - subject->settings] =
            self->all->rows[i].comparison.versus;
    }
    AUTO_FREE comparison *compared =
        analysis_compare(&list.analysis, versus, subject->against_best && stage == STAGE_MAIN);
    for (size_t i = 0; i < first.count; i++) {
        const size_t own = (size_t)(first.rows[i].setting - subject->settings);
        list.rows[i] =
            (comparison_row){first.rows[i].setting, &list.analysis.samples[own], compared[own]};
    }
    *ARRAY_PUSH(self->metrics, self->metric_count) =
        (metric_rows){list, decimals_of(&list, self->style->paper)};
    return self->metric_count - 1;
}

static void measure_times(sheet *self) {
    const comparison_list *list = &self->metrics[0].list;
    const strings *devices = &self->found->results->devices;
    self->time_metric = timing_metric(self->found->results);
    self->devices = devices->count < MOST_TIME_COLUMNS ? devices->count : MOST_TIME_COLUMNS;
    self->devices = self->time_metric ? self->devices : 0;
    self->times = memory_new(list->count * self->devices, sizeof(timing));
    self->any.seconds = INFINITY;
    for (size_t i = 0; i < list->count * self->devices; i++) {
        const results_setting *setting = list->rows[i / self->devices].setting;
        const timing own = timing_median(setting->trials[list->analysis.stage], self->time_metric,
                                         devices->items[i % self->devices]);
        self->times[i] = own;
        self->any = (timing){fmin(self->any.seconds, own.seconds), self->any.shared || own.shared,
                             self->any.general || own.general};
    }
}

static void add_column(sheet *self, column_kind kind, bool wanted) {
    const size_t of_metric = kind <= COLUMN_P ? self->style->metrics.count + 1 : 1;
    for (size_t i = 0; wanted && i < (kind == COLUMN_TIME ? self->devices : of_metric); i++) {
        const size_t index =
            kind <= COLUMN_P && i ? add_metric(self, self->style->metrics.items[i - 1]) : i;
        *ARRAY_PUSH(self->columns, self->column_count) = (column){kind, index};
    }
}

static bool has_column(const sheet *self, column_kind kind) {
    bool found = false;
    for (size_t i = 0; i < self->column_count; i++) {
        found |= self->columns[i].kind == kind;
    }
    return found;
}

static void take_columns(sheet *self) {
    const strings *names = &self->style->columns;
    add_column(self, COLUMN_SETTING, !strings_contain(names, "setting"));
    for (size_t i = 0; i < names->count; i++) {
        const char *of = NULL;
        const column_kind kind = parse_column(self->found->results, names->items[i], &of);
        if (of || kind == COLUMN_KEY) {
            const size_t index = of ? add_metric(self, of) : 0;
            *ARRAY_PUSH(self->columns, self->column_count) = (column){kind, index, names->items[i]};
        } else {
            add_column(self, kind, kind != COLUMN_UNKNOWN); /* a metric of another workload */
        }
    }
}

/* The number of seeds if all rows have the same, and else 0. */
static size_t common_n(const comparison_list *list) {
    size_t n = list->count ? list->rows[0].sample->summary.n : 0;
    for (size_t i = 1; i < list->count; i++) {
        n = list->rows[i].sample->summary.n == n ? n : 0;
    }
    return n;
}

static void choose_columns(sheet *self) {
    const comparison_list *list = &self->metrics[0].list;
    bool needs[COLUMN_UNKNOWN] = {0};
    for (const comparison_row *row = list->rows; row < list->rows + list->count; row++) {
        const bool compared = row->comparison.versus != NO_SETTING;
        AUTO_FREE char *remarks = remarks_on(self->found, row);
        needs[COLUMN_FAILED] |= row->sample->failed > 0;
        needs[COLUMN_DIFF] |= compared;
        needs[COLUMN_P] |= !isnan(row->comparison.p_holm);
        needs[COLUMN_PAIRS] |= compared && row->comparison.paired &&
                               row->comparison.pair_count < row->sample->summary.n;
        needs[COLUMN_REMARKS] |= *remarks != '\0';
    }
    const bool paper = self->style->paper;
    const bool alone = self->style->metrics.count == 0;
    const bool targeted = !isnan(self->found->target) && !paper;
    add_column(self, COLUMN_SETTING, true);
    add_column(self, COLUMN_N, !paper || !common_n(list));
    add_column(self, COLUMN_FAILED, needs[COLUMN_FAILED] && !paper);
    add_column(self, paper ? COLUMN_MEAN_SD : COLUMN_MEAN, true);
    add_column(self, COLUMN_SD, !paper);
    add_column(self, COLUMN_PAIRS, needs[COLUMN_PAIRS] && !paper);
    add_column(self, COLUMN_DIFF, needs[COLUMN_DIFF] && alone);
    add_column(self, COLUMN_SE, needs[COLUMN_DIFF] && !paper);
    add_column(self, COLUMN_INTERVAL, needs[COLUMN_DIFF] && !paper);
    add_column(self, COLUMN_P, needs[paper ? COLUMN_P : COLUMN_DIFF] && alone);
    add_column(self, COLUMN_BAR, self->bars.per_cell > 0);
    add_column(self, COLUMN_P_TARGET, targeted);
    add_column(self, COLUMN_MET, targeted);
    add_column(self, COLUMN_TIME, !paper);
    add_column(self, COLUMN_ENERGY, self->found->energy_device && !paper);
    add_column(self, COLUMN_REMARKS, needs[COLUMN_REMARKS] && !paper);
}

static char *heading_of(const sheet *self, column shown) {
    const bool paper = self->style->paper;
    const char *own = paper ? kinds[shown.kind].paper_heading : kinds[shown.kind].heading;
    if (shown.kind == COLUMN_KEY) {
        return string_copy(shown.key);
    }
    if (shown.kind == COLUMN_TIME) {
        own = paper ? own : self->time_metric;
        return self->devices > 1 ? string_printf("%s (%zu)", own, shown.index + 1)
                                 : string_copy(own);
    }
    const bool is_mean = shown.kind == COLUMN_MEAN || shown.kind == COLUMN_MEAN_SD;
    if (shown.kind > COLUMN_P || (self->metric_count == 1 && !(paper && is_mean))) {
        return string_copy(own);
    }
    const metric measure = self->metrics[shown.index].list.analysis.metric;
    AUTO_FREE char *label = metric_label(measure);
    return paper && is_mean ? string_printf("%s %s", label, arrow_of(measure))
                            : string_printf("%s %s", measure.name, own);
}

static void add_time(grid *table, const sheet *self, timing time) {
    const int unmarked = (self->any.shared && !time.shared) + (self->any.general && !time.general);
    grid_number(table, time.seconds, "%s%s%s%*s",
                show_value(time.seconds, decimals_of_seconds(self->any.seconds)).string,
                time.shared ? "*" : "", time.general ? GENERAL_MARK : "", unmarked, "");
}

static void add_result(grid *table, const metric_rows *own, column_kind kind, size_t index) {
    const comparison_row *row = &own->list.rows[index];
    const stats_summary summary = row->sample->summary;
    const stats_estimate difference = row->comparison.difference;
    if (kind == COLUMN_MEAN_SD) {
        cell_taken(table, show_spread(summary.mean, summary.sd, own->decimals));
    } else if (kind == COLUMN_DIFF) {
        grid_number(table, difference.value, "%s",
                    show_difference(difference.value, own->decimals).string);
    } else if (kind == COLUMN_INTERVAL) {
        cell_taken(table, show_interval(difference, own->decimals));
    } else if (kind == COLUMN_P) {
        cell_p(table, row->comparison.p_holm);
    } else {
        const double spread = kind == COLUMN_SD ? summary.sd : difference.se;
        cell_value(table, kind == COLUMN_MEAN ? summary.mean : spread, own->decimals);
    }
    if (row->rank.best && (kind == COLUMN_MEAN || kind == COLUMN_MEAN_SD)) {
        grid_emphasize(table);
    }
}

/* In a paper, a retuned arm goes by its own name, not its point's. */
static void add_name(grid *table, const sheet *self, const results_setting *setting) {
    const results *subject = self->found->results;
    AUTO_FREE char *group = view_group_label(subject, setting);
    const bool tuned = self->style->paper && subject->plan->retune && *group &&
                       self->all->analysis.stage == STAGE_FRESH;
    const char *arm = setting->planned->arm_label ? setting->planned->arm_label : setting->arm;
    const bool by_arm = !isnan(self->length) && subject->reference && subject->workloads.count == 1;
    const char *of_group = by_arm ? arm : group;
    grid_name(table, tuned ? of_group : setting->label);
}

static void add_cell(grid *table, const sheet *self, column shown, size_t index) {
    const comparison_row *row = &self->metrics[0].list.rows[index];
    switch (shown.kind) {
    case COLUMN_SETTING:
        add_name(table, self, row->setting);
        break;
    case COLUMN_N:
    case COLUMN_FAILED:
        cell_count(table, shown.kind == COLUMN_N ? row->sample->summary.n : row->sample->failed);
        break;
    case COLUMN_PAIRS:
        cell_value(table, row->comparison.paired ? (double)row->comparison.pair_count : NAN, 0);
        break;
    case COLUMN_P_TARGET:
        cell_p(table, row->p_target);
        break;
    case COLUMN_MET:
        grid_text(table, "%s", isnan(self->found->target) ? "" : verdict_on_target(row));
        break;
    case COLUMN_TIME:
        add_time(table, self, self->times[(index * self->devices) + shown.index]);
        break;
    case COLUMN_ENERGY:
        cell_joules(table, row->trial_j);
        break;
    case COLUMN_REMARKS:
        cell_taken(table, remarks_on(self->found, row));
        break;
    case COLUMN_BAR:
        cell_bar(table, self->bars, &row->comparison);
        break;
    case COLUMN_KEY: {
        const json_t *value = json_object_get(row->setting->changes, shown.key);
        cell_taken(table,
                   spell_value(value ? value : plan_value(row->setting->planned, shown.key)));
        break;
    }
    default:
        add_result(table, &self->metrics[shown.index], shown.kind, index);
    }
}

static void note_times(grid *table, const sheet *self) {
    const strings *devices = &self->found->results->devices;
    AUTO(text) where = {0};
    for (size_t i = 0; i < self->devices; i++) {
        const char *device = devices->items[i];
        if (devices->count > 1) {
            text_printf(&where, "%s(%zu) %s", i ? ", " : " on ", i + 1,
                        *device ? device : "an unknown device");
        } else if (*device) {
            text_printf(&where, " on %s", device);
        }
    }
    if (devices->count > self->devices) {
        text_printf(&where, "; %zu rarer types are not shown", devices->count - self->devices);
    }
    grid_note(table, "%s: median seconds%s.%s", self->style->paper ? "Time" : self->time_metric,
              text_string(&where),
              self->any.shared ? " * Taken while trials shared the device." : "");
    if (self->any.general) {
        grid_note(table, GENERAL_NOTE);
    }
}

static void add_notes(grid *table, const sheet *self) {
    const comparisons *found = self->found;
    const comparison_list *shown = &self->metrics[0].list;
    const bool paper = self->style->paper;
    if (paper && has_column(self, COLUMN_MEAN_SD)) {
        const size_t n = common_n(shown);
        grid_note(table, n ? "Mean \u00b1 SD over %zu seed%s." : "Mean \u00b1 SD over n seeds.", n,
                  plural(n));
    }
    if (!isnan(self->length)) {
        grid_note(table, "At the longest length, %s.", number_print(self->length).string);
    }
    if (shown->count < self->all->count) {
        grid_note(table, "These are the best %zu of %zu settings%s", shown->count, self->all->count,
                  paper ? "." : "; 'ablate table --rows N' shows more, and --full all.");
    }
    if (found->results->short_labels && shown->analysis.stage == STAGE_MAIN) {
        grid_note(table, "point-N stands for a long name, which --full spells out.");
    }
    grid_add_notes(table, paper
                              ? view_caption_notes(found, self->all, has_column(self, COLUMN_DIFF),
                                                   has_column(self, COLUMN_P))
                              : view_notes(found, self->all));
    if (has_column(self, COLUMN_TIME)) {
        note_times(table, self);
    }
    if (found->energy_device && has_column(self, COLUMN_ENERGY)) {
        grid_note(table, "%s: joules above idle for one trial on %s%s.",
                  paper ? "Energy" : "trial_j", found->energy_device,
                  paper ? "" : ", from 'ablate energy'");
    }
}

/* A paper's retuned table has the tuned arms only, and where each length was tuned, the longest.
 * Returns that length, or NaN. */
static double keep_tuned(comparison_list *list) {
    const plan *design = list->analysis.results->plan;
    double longest = NAN;
    for (size_t i = 0; i < list->count; i++) {
        const results_setting *setting = list->rows[i].setting;
        longest = setting->untuned ? fmax(longest, plan_length(design, setting->planned)) : longest;
    }
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        const results_setting *setting = list->rows[i].setting;
        list->rows[kept] = list->rows[i];
        kept += !setting->untuned && !(plan_length(design, setting->planned) < longest);
    }
    list->count = kept;
    return longest;
}

grid *view_settings(const comparisons *found, const comparison_list *all,
                    const settings_style *style) {
    comparison_list shown = comparisons_abridge(found, all);
    const bool fresh = all->analysis.stage == STAGE_FRESH;
    const bool tuned = fresh && style->paper;
    const double length = tuned ? keep_tuned(&shown) : NAN;
    sheet self = {found, tuned ? &shown : all, style, .length = length,
                  .bars = style->bars ? bar_scale_of(&shown) : (bar_scale){0}};
    *ARRAY_PUSH(self.metrics, self.metric_count) =
        (metric_rows){shown, decimals_of(&shown, style->paper)};
    measure_times(&self);
    (style->columns.count ? take_columns : choose_columns)(&self);

    const char *name = found->results->title ? found->results->title : "";
    grid *table = grid_of_metric(fresh ? view_title(found, "On fresh seeds") : string_copy(name),
                                 found->metric);
    for (size_t i = 0; i < self.column_count; i++) {
        AUTO_FREE char *heading = heading_of(&self, self.columns[i]);
        grid_column(table, heading, kinds[self.columns[i].kind].left ? GRID_LEFT : GRID_RIGHT);
    }
    for (size_t i = 0; i < shown.count * self.column_count; i++) {
        add_cell(table, &self, self.columns[i % self.column_count], i / self.column_count);
    }
    add_notes(table, &self);
    for (size_t i = 0; i < self.metric_count; i++) {
        free(self.metrics[i].list.rows);
        if (i > 0) {
            analysis_free(&self.metrics[i].list.analysis);
        }
    }
    free(self.metrics);
    free(self.columns);
    free(self.times);
    return table;
}
