#include "render/print.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/suggest.h"
#include "render/json_output.h"
#include "render/views.h"
#include "render/winners.h"

#include <math.h>
#include <string.h>

const char *const table_part_names[] = {"all",       "settings", "matrix", "effects",
                                        "selection", "fresh",    "axes",   "cost",
                                        "phases",    "energy",   "timing", NULL};

typedef struct printer {
    FILE *out;
    const print_request *request;
    size_t printed;
    json_t *data; /* for JSON and CSV: an object for each metric */
    bool tagged;  /* each row says which folder it is from */
} printer;

/* Takes over `table`, which may be NULL. */
static void print_grid(printer *self, grid *table) {
    if (table) {
        (void)fputs(self->printed++ ? "\n" : "", self->out);
        grid_print(self->out, table, self->request->format);
        grid_free(table);
    }
}

static bool wants(const printer *self, table_part part) {
    return self->request->part == part || self->request->part == PART_ALL;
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
    axis_effects fits = axis_effects_estimate(found);
    for (size_t i = 0; i < fits.count; i++) {
        if (asked || axis_effects_tell_anything(&fits.items[i])) {
            print_grid(self, view_axes(found, &fits.items[i]));
        }
    }
    axis_effects_free(&fits);
}

static void print_grids(printer *self, const comparisons *found, bool first_metric) {
    const bool bars = self->request->format == GRID_TEXT;
    if (wants(self, PART_SETTINGS) && !found->results->is_other) {
        print_grid(self, view_settings(found, &found->main, bars));
        print_winners(self, found);
    }
    if (wants(self, PART_AXES)) {
        print_axes(self, found);
    }
    for (size_t i = 0; wants(self, PART_MATRIX) && i < found->results->group_count; i++) {
        print_grid(self, view_matrix(found, i));
    }
    if (wants(self, PART_EFFECTS)) {
        print_grid(self, view_effects(found));
    }
    if (wants(self, PART_SELECTION) && first_metric) {
        print_grid(self, view_selection(found));
    }
    if (wants(self, PART_FRESH) && found->fresh.count > 0) {
        grid *retuned = view_retuned(found);
        print_grid(self, retuned ? retuned : view_settings(found, &found->fresh, bars));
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
        json_t *rows = json_incref(json_object_get(object, "rows"));
        (void)json_object_set_new(object, "rows", json_array());
        json_output_tag(object, "source", found->results->plan->name);
        (void)json_array_extend(json_object_get(object, "rows"),
                                found->results->is_other ? NULL : rows);
        json_decref(rows);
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
    (void)json_dumpf(shown, self->out, JSON_INDENT(2) | JSON_REAL_PRECISION(DATA_DIGITS));
    (void)fputc('\n', self->out);
    self->printed = 1;
}

static ablate_status refuse_name(const char *flag, const char *name, const strings *valid,
                                 ablate_error *error) {
    char *hint = suggest_hint(name, valid);
    (void)ablate_fail(error, ABLATE_BAD_INPUT, "--%s: no trial has the %s '%s'%s", flag, flag, name,
                      hint);
    free(hint);
    return ABLATE_BAD_INPUT;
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
            return refuse_name("metric", request->metrics.items[i], known, error);
        }
    }
    if (request->device && !find_device(&subject->devices, request->device)) {
        return refuse_name("device", request->device, &subject->devices, error);
    }
    return ABLATE_OK;
}

comparisons print_comparisons(const results *subject, const print_request *request, size_t index) {
    const char *headline = metric_headline(subject);
    metric measure =
        metric_of(subject, request->metrics.count ? request->metrics.items[index] : headline);
    double target = string_equal_fold(measure.name, headline) ? subject->objective->target : NAN;
    if (index == 0) {
        measure.goal = request->goal ? request->goal : measure.goal;
        measure.guessed &= !request->goal;
        target = request->target ? *request->target : target;
    }
    if (measure.device && request->device) {
        measure.device = find_device(&subject->devices, request->device);
    }
    return comparisons_new(subject, measure, target);
}

static size_t rows_to_show(const results *subject, const print_request *request) {
    size_t *points = memory_new(subject->group_count, sizeof *points);
    bool is_long = false;
    for (size_t i = 0; i < subject->setting_count && subject->sampled; i++) {
        const results_setting *setting = &subject->settings[i];
        is_long |=
            setting->point && !setting->untuned && ++points[setting->group] > PLAN_MOST_LISTED;
    }
    free(points);
    return request->rows || !is_long ? request->rows : PLAN_LISTED_ROWS;
}

/* Each workload has tables of its own, for those of the metrics that it reports. */
static void print_sections(printer *self, const results *all, size_t index) {
    const print_request *request = self->request;
    for (size_t i = 0; i < results_section_count(all); i++) {
        results *section = all->plan->workload_count ? results_of_section(all, i) : NULL;
        const results *subject = section ? section : all;
        comparisons found = print_comparisons(subject, request, index);
        const bool lacking = section && request->metrics.count &&
                             !strings_contain(&subject->metric_names, found.metric.name);
        if (self->data && !lacking) {
            add_data(self, &found, index, section ? all->plan->workloads[i].name : NULL);
        } else if (!lacking) {
            found.most_rows = rows_to_show(subject, request);
            print_grids(self, &found, index == 0);
        }
        comparisons_free(&found);
        results_free(section);
    }
}

ablate_status print_tables(FILE *out, const results *subject, const print_request *request,
                           ablate_error *error) {
    if (print_check_request(subject, request, error)) {
        return ABLATE_BAD_INPUT;
    }
    const bool as_data =
        request->format == GRID_JSON || (request->format == GRID_CSV && csv_table(request->part));
    printer self = {out, request, .data = as_data ? json_array() : NULL, subject->other_count > 0};
    for (size_t i = 0; i == 0 || i < request->metrics.count; i++) {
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
    return self.printed
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "--part: this experiment has no table '%s'",
                             table_part_names[request->part]);
}

ablate_status print_plan(FILE *out, const char *folder, const records_store *store,
                         const json_t *stored, grid_format format, ablate_error *error) {
    plan *design = plan_from_json(stored);
    results *subject = results_new(design, store);
    results_read_energies(subject, folder);
    if (print_is_data(format)) {
        results_drop_labels(subject, true);
    }
    const ablate_status status = print_tables(out, subject, &(print_request){format}, error);
    results_free(subject);
    plan_free(design);
    return status;
}
