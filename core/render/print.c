#include "render/print.h"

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
    if (!asked && !found->results->random_search) {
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
    if (wants(self, PART_SETTINGS)) {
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

static void add_data(printer *self, const comparisons *found) {
    json_t *object = json_output_comparisons(found);
    if (self->request->format == GRID_JSON || self->request->part == PART_AXES) {
        json_output_add_axes(object, found);
    }
    (void)json_array_append_new(self->data, object);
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
    const json_t *planned = json_object_get(subject->plan, "target");
    double target = json_is_number(planned) && string_equal_fold(measure.name, headline)
                        ? json_number_value(planned)
                        : NAN;
    if (index == 0) {
        measure.goal = request->goal ? request->goal : measure.goal;
        target = request->target ? *request->target : target;
    }
    if (measure.device && request->device) {
        measure.device = find_device(&subject->devices, request->device);
    }
    return comparisons_new(subject, measure, target);
}

static size_t rows_to_show(const results *subject, const print_request *request) {
    size_t points = 0;
    for (size_t i = 0; i < subject->setting_count; i++) {
        points += subject->settings[i].point && subject->settings[i].group == 0;
    }
    const bool is_long = subject->random_search && points > PLAN_MOST_LISTED;
    return request->rows || !is_long ? request->rows : PLAN_LISTED_ROWS;
}

ablate_status print_tables(FILE *out, const results *subject, const print_request *request,
                           ablate_error *error) {
    if (print_check_request(subject, request, error)) {
        return ABLATE_BAD_INPUT;
    }
    const bool as_data =
        request->format == GRID_JSON || (request->format == GRID_CSV && csv_table(request->part));
    printer self = {out, request, .data = as_data ? json_array() : NULL};
    for (size_t i = 0; i == 0 || i < request->metrics.count; i++) {
        comparisons found = print_comparisons(subject, request, i);
        if (as_data) {
            add_data(&self, &found);
        } else {
            found.most_rows = rows_to_show(subject, request);
            print_grids(&self, &found, i == 0);
        }
        comparisons_free(&found);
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
