#include "render/print.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "render/json_output.h"
#include "render/views.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

const char *const table_part_names[] = {"all",    "settings", "matrix",  "effects",   "selection",
                                        "fresh",  "axes",     "speedup", "workloads", "cost",
                                        "phases", "energy",   "timing",  NULL};

enum { MOST_PAPER_ROWS = 30 };

typedef struct printer {
    FILE *out;
    const print_request *request;
    size_t printed;
    json_t *data;     /* for JSON and CSV: an object for each metric */
    bool tagged;      /* each row says which folder it is from */
    const char *name; /* of the experiment, for the labels of a paper's tables */
    json_t *labels;   /* {label: how often it was used} */
} printer;

static char *label_for(printer *self, table_part part) {
    text label = {0};
    for (const char *at = self->name ? self->name : "results"; *at; at++) {
        text_add_char(&label, (char)(isascii(*at) && isalnum(*at) ? *at : '-'));
    }
    text_printf(&label, "%s%s", part == PART_SETTINGS ? "" : "-",
                part == PART_SETTINGS ? "" : table_part_names[part]);
    const json_int_t uses = member_int(self->labels, label.data) + 1;
    (void)json_object_set_new(self->labels, label.data, json_integer(uses));
    if (uses > 1) {
        text_printf(&label, "-%lld", (long long)uses);
    }
    return text_take(&label);
}

/* Takes over `table`, which may be NULL. */
static void print_grid(printer *self, table_part part, grid *table) {
    if (!table) {
        return;
    }
    (void)fputs(self->printed++ ? "\n" : "", self->out);
    if (self->request->paper && self->request->format == GRID_LATEX) {
        AUTO_FREE char *label = label_for(self, part);
        grid_print_paper(self->out, table, label);
    } else {
        grid_print(self->out, table, self->request->format);
    }
    grid_free(table);
}

/* Then one table shows all the metrics, and only the tables that give the verdict are printed. */
static bool is_brief(const print_request *request) {
    return request->paper || request->columns.count > 0;
}

static bool wants(const printer *self, table_part part) {
    const print_request *request = self->request;
    const bool verdict = part == PART_SPEEDUP || part == PART_WORKLOADS;
    return request->part == part || (request->part == PART_ALL &&
                                     (!is_brief(request) || (verdict && !request->columns.count)));
}

static void print_winners(printer *self, const comparisons *found) {
    for (size_t i = 0; i < found->main.count; i++) {
        if (winner_needs_values(found, &found->main.rows[i])) {
            (void)fputc('\n', self->out);
            winner_print(self->out, found, &found->main.rows[i], self->request->format);
        }
    }
}

static void print_axes(printer *self, const comparisons *found) {
    const bool asked = self->request->part == PART_AXES;
    if (!asked && (!found->results->sampled || found->results->plan->search == SEARCH_ADAPTIVE)) {
        return;
    }
    AUTO(axis_effects) fits = axis_effects_estimate(found);
    for (size_t i = 0; i < fits.count; i++) {
        if (asked || axis_effects_tell_anything(&fits.items[i])) {
            print_grid(self, PART_AXES, view_axes(found, &fits.items[i]));
        }
    }
}

/* A paper gets the workloads' table if there is one, else the retuned arms, else the settings. */
static table_part part_for_brief(const printer *self, const comparisons *found) {
    if (self->request->part != PART_ALL || !is_brief(self->request)) {
        return self->request->part;
    }
    const results *subject = found->results;
    if (!self->request->columns.count &&
        (subject->workloads.count > 1 || workloads_need_arms(subject))) {
        return PART_WORKLOADS;
    }
    return self->request->paper && subject->plan->retune && found->fresh.count ? PART_FRESH
                                                                               : PART_SETTINGS;
}

static void print_grids(printer *self, const comparisons *found, bool first_metric) {
    const print_request *request = self->request;
    const bool brief = is_brief(request);
    settings_style style = {request->format == GRID_TEXT && !brief, request->paper,
                            request->columns};
    if (brief && request->metrics.count > 1) {
        style.metrics = (strings){request->metrics.items + 1, request->metrics.count - 1};
    }
    const table_part main_part = part_for_brief(self, found);
    if ((main_part == PART_ALL || main_part == PART_SETTINGS) && !found->results->is_other) {
        print_grid(self, PART_SETTINGS, view_settings(found, &found->main, &style));
        if (!brief) {
            print_winners(self, found);
        }
    }
    if (wants(self, PART_AXES)) {
        print_axes(self, found);
    }
    for (size_t i = 0; wants(self, PART_MATRIX) && i < found->results->group_count; i++) {
        print_grid(self, PART_MATRIX, view_matrix(found, i));
    }
    if (wants(self, PART_EFFECTS)) {
        print_grid(self, PART_EFFECTS, view_effects(found));
    }
    if (wants(self, PART_SELECTION) && first_metric) {
        print_grid(self, PART_SELECTION, view_selection(found));
    }
    if ((main_part == PART_ALL || main_part == PART_FRESH) && found->fresh.count > 0) {
        grid *retuned = brief ? NULL : view_retuned(found);
        print_grid(self, PART_FRESH,
                   retuned ? retuned : view_settings(found, &found->fresh, &style));
    }
}

/* The array of the data that a CSV holds; NULL for the matrix, which has only a grid. */
static const char *csv_table(table_part part) {
    if (part == PART_MATRIX) {
        return NULL;
    }
    return part <= PART_SETTINGS ? "rows" : table_part_names[part];
}

static void add_data(printer *self, const comparisons *found, size_t index, const char *workload) {
    json_t *object = json_output_comparisons(found);
    if (self->request->format == GRID_JSON || self->request->part == PART_AXES) {
        json_output_add_axes(object, found);
    }
    if (self->tagged) {
        json_auto_t *rows = json_incref(json_object_get(object, "rows"));
        (void)json_object_set_new(object, "rows", json_array());
        json_output_tag(object, "source", found->results->plan->name);
        (void)json_array_extend(json_object_get(object, "rows"),
                                found->results->is_other ? NULL : rows);
    }
    if (found->results->is_other) {
        (void)json_array_clear(json_object_get(object, "notes"));
    }
    if (workload) {
        json_output_tag(object, "workload", workload);
        json_output_tag(object, "metric", found->metric.name);
    }
    json_output_append(json_array_get(self->data, index), object);
}

static void print_data(printer *self) {
    if (self->request->format == GRID_CSV) {
        const char *table = csv_table(self->request->part);
        self->printed = json_array_size(json_object_get(json_array_get(self->data, 0), table));
        json_output_print_csv(self->out, self->data, table);
        return;
    }
    const json_t *shown =
        json_array_size(self->data) == 1 ? json_array_get(self->data, 0) : self->data;
    json_print(self->out, shown, DATA_DIGITS);
    self->printed = 1;
}

/* The device of that name, or the only one with it in its name. */
static const char *find_device(const strings *devices, const char *name) {
    const char *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < devices->count; i++) {
        if (string_equal_fold(devices->items[i], name)) {
            return devices->items[i];
        }
        if (strcasestr(devices->items[i], name)) {
            found = devices->items[i];
            matches++;
        }
    }
    return matches == 1 ? found : NULL;
}

ablate_status print_check_request(const results *subject, const print_request *request,
                                  ablate_error *error) {
    const strings *known = &subject->metric_names;
    for (size_t i = 0; i == 0 || i <= request->metrics.count; i++) {
        const char *shown =
            request->metrics.count ? request->metrics.items[i] : metric_headline(subject);
        const char *name = shown ? metric_of(subject, shown).name : timing_metric(subject);
        if (member_text(subject->faults, name)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s", member_text(subject->faults, name));
        }
    }
    for (size_t i = 0; i < request->metrics.count && known->count > 0; i++) {
        if (!strings_contain(known, metric_of(subject, request->metrics.items[i]).name)) {
            return suggest_refuse("--metric: no trial has the metric", request->metrics.items[i],
                                  known, error);
        }
    }
    if (request->device && !find_device(&subject->devices, request->device)) {
        return suggest_refuse("--device: no trial has the device", request->device,
                              &subject->devices, error);
    }
    if (request->columns.count && request->part > PART_SETTINGS && request->part != PART_FRESH) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--columns is for --part settings and fresh only");
    }
    if ((request->target || request->goal) && subject->plan->workload_count > 1 &&
        !request->metrics.count) {
        return ablate_fail(
            error, ABLATE_BAD_INPUT,
            "each workload has its own metric, so --target and --goal need --metric");
    }
    return view_check_columns(subject, &request->columns, error);
}

static metric choose_metric(double *target, const results *subject, const print_request *request,
                            size_t index) {
    const char *headline = metric_headline(subject);
    metric measure =
        metric_of(subject, request->metrics.count ? request->metrics.items[index] : headline);
    *target = string_equal_fold(measure.name, headline) ? subject->objective->target : NAN;
    if (index == 0) {
        measure.goal = request->goal ? request->goal : measure.goal;
        measure.guessed &= !request->goal;
        *target = request->target ? *request->target : *target;
    }
    if (measure.device && request->device && find_device(&subject->devices, request->device)) {
        measure.device = find_device(&subject->devices, request->device);
    }
    return measure;
}

comparisons print_comparisons(const results *subject, const print_request *request, size_t index) {
    double target = NAN;
    const metric measure = choose_metric(&target, subject, request, index);
    return comparisons_new(subject, measure, target);
}

workload_list print_workloads(const results *subject, const print_request *request, size_t index) {
    workload_list list = {.unmatched = workloads_need_arms(subject)};
    for (size_t i = 0; i < subject->workloads.count && workloads_apply(subject); i++) {
        results *view = results_of_workload(subject, i);
        double target = NAN;
        const metric measure = choose_metric(&target, view, request, index);
        workloads_add(&list, view, i, measure, target);
    }
    return list;
}

/* Unasked, a speed-up needs a baseline or a target that the user chose. */
static void print_verdict(printer *self, const results *subject, size_t index) {
    const print_request *request = self->request;
    const bool all_data = request->format == GRID_JSON && self->data;
    if (!all_data && !wants(self, PART_SPEEDUP) && !wants(self, PART_WORKLOADS)) {
        return;
    }
    const bool aimed = request->target || !isnan(subject->objective->target);
    if (!self->data && request->part == PART_ALL && !aimed && !subject->reference &&
        !subject->baseline && subject->workloads.count < 2) {
        return;
    }
    AUTO(workload_list) list = print_workloads(subject, request, index);
    if (self->data) {
        json_t *object = json_output_workloads(&list);
        if (self->tagged) {
            json_output_tag(object, "source", subject->plan->name);
        }
        json_output_append(json_array_get(self->data, index), object);

        return;
    }
    for (size_t i = 0; i < list.count && wants(self, PART_SPEEDUP); i++) {
        const workload_result *own = &list.items[i];
        const bool meant = (subject->reference || subject->baseline) && own->arm_count > 1;
        const bool summed_up = request->paper && list.count > 1;
        if (request->part == PART_SPEEDUP || ((meant || !own->own_target) && !summed_up)) {
            print_grid(self, PART_SPEEDUP, view_speedup(own, request->paper));
        }
    }
    if (wants(self, PART_WORKLOADS)) {
        print_grid(self, PART_WORKLOADS,
                   view_workloads(&list, subject->plan->name, request->format == GRID_TEXT,
                                  request->paper));
    }
}

static size_t rows_to_show(const results *subject, const print_request *request) {
    const size_t listed = plan_listed_points(subject->plan);
    if (request->paper && !request->rows && !listed && subject->against_best) {
        return MOST_PAPER_ROWS;
    }
    return request->rows ? request->rows : listed;
}

/* Each workload has tables of its own, for those of the metrics that it reports. */
static void print_sections(printer *self, const results *all, size_t index) {
    const print_request *request = self->request;
    const bool verdict_only = (request->part == PART_SPEEDUP || request->part == PART_WORKLOADS) &&
                              request->format != GRID_JSON;
    for (size_t i = 0; i < results_section_count(all) && !verdict_only; i++) {
        AUTO_POINTER(results) *section =
            all->plan->workload_count ? results_of_section(all, i) : NULL;
        const results *subject = section ? section : all;
        AUTO(comparisons) found = print_comparisons(subject, request, index);
        const bool lacking = section && request->metrics.count &&
                             !strings_contain(&subject->metric_names, found.metric.name);
        if (self->data && !lacking) {
            add_data(self, &found, index, section ? all->plan->workloads[i].name : NULL);
        } else if (!lacking) {
            found.most_rows = rows_to_show(subject, request);
            print_grids(self, &found, index == 0);
        }
    }
    print_verdict(self, all, index);
}

static const char *need_of(table_part part) {
    if (part == PART_SPEEDUP) {
        return ", which needs results for several values of train.steps or train.epochs, or of a "
               "command's steps or epochs";
    }
    return part == PART_WORKLOADS ? ", which needs [workload.NAME] sections or an axis of data sets"
                                  : "";
}

ablate_status print_tables(FILE *out, const results *subject, const print_request *request,
                           ablate_error *error) {
    TRY(print_check_request(subject, request, error));
    const bool as_data =
        !is_brief(request) &&
        (request->format == GRID_JSON || (request->format == GRID_CSV && csv_table(request->part)));
    printer self = {out,
                    request,
                    .data = as_data ? json_array() : NULL,
                    subject->other_count > 0,
                    subject->plan->name,
                    json_object()};
    const bool side_by_side =
        is_brief(request) && (request->part <= PART_SETTINGS || request->part == PART_FRESH);
    for (size_t i = 0; i == 0 || (i < request->metrics.count && !side_by_side); i++) {
        (void)json_array_append_new(self.data, json_object());
        print_sections(&self, subject, i);
        for (size_t k = 0; k < subject->other_count; k++) {
            print_sections(&self, subject->others[k], i);
        }
    }
    if (as_data) {
        print_data(&self);
    }
    json_decref(self.data);
    json_decref(self.labels);
    return self.printed
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "--part: this experiment has no table '%s'%s",
                             table_part_names[request->part], need_of(request->part));
}

ablate_status print_plan(FILE *out, const char *folder, const records_store *store,
                         const json_t *stored, grid_format format, ablate_error *error) {
    AUTO_POINTER(plan) *design = plan_from_json(stored);
    AUTO_POINTER(results) *subject = results_new(design, store);
    results_read_energies(subject, folder);
    if (print_is_data(format)) {
        results_drop_labels(subject, true);
    }
    return print_tables(out, subject, &(print_request){format}, error);
}
