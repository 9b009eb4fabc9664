#include "analysis/axis.h"
#include "base/members.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>

static char mark_of(const comparison_row *row) {
    if (row->sample->failed) {
        return '!';
    }
    if (row->rank.best) {
        return '*';
    }
    return row->rank.tie ? '~' : ' ';
}

static void add_cell(grid *table, const comparison_row *row, int decimals) {
    if (!row) {
        grid_blank(table);
        return;
    }
    const double mean = row->sample->summary.mean;
    grid_number(table, mean, "%s%c", show_value(mean, decimals).string, mark_of(row));
    if (row->rank.best) {
        grid_emphasize(table);
    }
}

static grid *start_matrix(const comparisons *found, const char *arm, const json_t *down,
                          const json_t *across) {
    const bool named = found->results->reference != NULL;
    char *title = string_printf("%s%smean %s by %s (down) and %s (across)", named ? arm : "",
                                named ? ": " : "", found->metric.name, member_text(down, "name"),
                                member_text(across, "name"));
    grid *table = grid_new(title);
    free(title);
    grid_column(table, member_text(down, "name"), GRID_LEFT);
    for (size_t i = 0; i < axis_length(across); i++) {
        char *label = axis_label(across, i);
        grid_column(table, label, GRID_RIGHT);
        free(label);
    }
    return table;
}

static grid *draw_matrix(const comparisons *found, const comparison_row **cells, const char *arm) {
    const json_t *down = json_array_get(found->results->axes, 0);
    const json_t *across = json_array_get(found->results->axes, 1);
    const int decimals = decimals_of_rows(&found->main);
    grid *table = start_matrix(found, arm, down, across);
    bool failures = false;
    for (size_t i = 0; i < axis_length(down); i++) {
        char *label = axis_label(down, i);
        grid_text(table, "%s", label);
        free(label);
        for (size_t j = 0; j < axis_length(across); j++) {
            const comparison_row *row = cells[(i * axis_length(across)) + j];
            add_cell(table, row, decimals);
            failures |= row && row->sample->failed;
        }
    }
    grid_note(table, "* best; ~ tied with it%s.", failures ? "; ! has failed trials" : "");
    return table;
}

grid *view_matrix(const comparisons *found, size_t group) {
    const results *subject = found->results;
    const json_t *down = json_array_get(subject->axes, 0);
    const json_t *across = json_array_get(subject->axes, 1);
    if (json_array_size(subject->axes) != 2 || subject->random_search ||
        !member_text(down, "name") || !member_text(across, "name")) {
        return NULL;
    }
    const comparison_row **cells = (const comparison_row **)memory_new(
        axis_length(down), axis_length(across) * sizeof(void *));
    const char *arm = NULL;
    for (size_t i = 0; i < found->main.count; i++) {
        const results_setting *setting = found->main.rows[i].setting;
        if (setting->group != group || !setting->point) {
            continue;
        }
        const size_t row = axis_index(down, json_array_get(setting->point, 0));
        const size_t column = axis_index(across, json_array_get(setting->point, 1));
        if (row < axis_length(down) && column < axis_length(across)) {
            cells[(row * axis_length(across)) + column] = &found->main.rows[i];
            arm = setting->arm;
        }
    }
    grid *table = arm ? draw_matrix(found, cells, arm) : NULL;
    free((void *)cells);
    return table;
}
