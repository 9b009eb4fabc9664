#include "base/memory.h"
#include "tables/cells.h"
#include "tables/views.h"

#include <math.h>

/* A plan from a CSV has values only. */
static char *label_of(const json_t *axis, size_t index) {
    const json_t *label = json_array_get(json_object_get(axis, "labels"), index);
    const json_t *value = label ? label : json_array_get(json_object_get(axis, "values"), index);
    if (json_is_number(value)) {
        return string_copy(number_print(json_number_value(value)).string);
    }
    if (json_is_boolean(value)) {
        return string_copy(json_is_true(value) ? "true" : "false");
    }
    return string_copy(json_is_string(value) ? json_string_value(value) : "");
}

static size_t length_of(const json_t *axis) {
    return json_array_size(json_object_get(axis, "values"));
}

/* The axis's length if the value is not on it. */
static size_t index_on(const json_t *axis, const json_t *value) {
    size_t index = 0;
    while (index < length_of(axis) &&
           !json_equal(json_array_get(json_object_get(axis, "values"), index), value)) {
        index++;
    }
    return index;
}

static char mark_of(const finding *row) {
    if (row->sample->failed) {
        return '!';
    }
    if (row->standing.best) {
        return '*';
    }
    return row->standing.tie ? '~' : ' ';
}

static void add_cell(grid *table, const finding *row, int decimals) {
    if (!row) {
        grid_blank(table);
        return;
    }
    const double mean = row->sample->summary.mean;
    grid_number(table, mean, "%s%c", show_value(mean, decimals).string, mark_of(row));
    if (row->standing.best) {
        grid_emphasize(table);
    }
}

static grid *start_matrix(const findings *found, const char *arm, const json_t *down,
                          const json_t *across) {
    const bool named = found->study->reference != NULL;
    char *title = string_printf("%s%smean %s by %s (down) and %s (across)", named ? arm : "",
                                named ? ": " : "", found->metric.name, member_text(down, "name"),
                                member_text(across, "name"));
    grid *table = grid_new(title);
    free(title);
    grid_column(table, member_text(down, "name"), GRID_LEFT);
    for (size_t i = 0; i < length_of(across); i++) {
        char *label = label_of(across, i);
        grid_column(table, label, GRID_RIGHT);
        free(label);
    }
    return table;
}

static grid *draw_matrix(const findings *found, const finding **cells, const char *arm) {
    const json_t *down = json_array_get(found->study->axes, 0);
    const json_t *across = json_array_get(found->study->axes, 1);
    const int decimals = decimals_of_rows(&found->main);
    grid *table = start_matrix(found, arm, down, across);
    bool failures = false;
    for (size_t i = 0; i < length_of(down); i++) {
        char *label = label_of(down, i);
        grid_text(table, "%s", label);
        free(label);
        for (size_t j = 0; j < length_of(across); j++) {
            const finding *row = cells[(i * length_of(across)) + j];
            add_cell(table, row, decimals);
            failures |= row && row->sample->failed;
        }
    }
    grid_note(table, "* best; ~ tied with it%s.", failures ? "; ! has failed trials" : "");
    return table;
}

grid *view_matrix(const findings *found, size_t contest) {
    const study *subject = found->study;
    const json_t *down = json_array_get(subject->axes, 0);
    const json_t *across = json_array_get(subject->axes, 1);
    if (json_array_size(subject->axes) != 2 || subject->random_search ||
        !member_text(down, "name") || !member_text(across, "name")) {
        return NULL;
    }
    const finding **cells =
        (const finding **)memory_new(length_of(down), length_of(across) * sizeof(void *));
    const char *arm = NULL;
    for (size_t i = 0; i < found->main.count; i++) {
        const study_setting *setting = found->main.rows[i].setting;
        if (setting->contest != contest || !setting->point) {
            continue;
        }
        const size_t row = index_on(down, json_array_get(setting->point, 0));
        const size_t column = index_on(across, json_array_get(setting->point, 1));
        if (row < length_of(down) && column < length_of(across)) {
            cells[(row * length_of(across)) + column] = &found->main.rows[i];
            arm = setting->arm;
        }
    }
    grid *table = arm ? draw_matrix(found, cells, arm) : NULL;
    free((void *)cells);
    return table;
}
