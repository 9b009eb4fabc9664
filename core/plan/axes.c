#include "plan/axes.h"

#include "base/memory.h"
#include "loader/option.h"
#include "plan/command.h"
#include "plan/syntax.h"

void axes_begin(plan *result, const sweep *grid) {
    result->search = grid->random ? SEARCH_RANDOM : SEARCH_GRID;
    for (const axis *line = grid->axes; line && line < grid->axes + grid->axis_count; line++) {
        plan_axis *added = ARRAY_PUSH(result->axes, result->axis_count);
        *added = (plan_axis){strings_join(&line->keys, " & "), .values = json_array(),
                             .labels = json_array(), .ordered = true, .log = line->log};
        for (size_t k = 0; k < line->keys.count; k++) {
            strings_add(&added->keys, line->keys.items[k]);
        }
    }
}

/* A name has a value's usual spelling, except where the user's matters: a command gets the text as
 * it is, and a resolved path would tie the name to one machine. */
static char *label_of(const char *key, const char *written, const json_t *value) {
    if (string_after(key, "command.")) {
        return command_value_text(&(assignment){.value = (char *)written});
    }
    const bool path = json_is_string(value) && json_string_value(value)[0] == '/';
    return path ? syntax_unquote(written) : option_value_text(value);
}

static json_t *place_on_axis(text *name, text *label, const axis *line, size_t position,
                             const json_t *values) {
    json_t *together = json_array();
    for (size_t k = 0; k < line->keys.count; k++) {
        const char *key = line->keys.items[k];
        json_t *value = json_object_get(values, key);
        char *spelling = label_of(key, line->values[k].items[position], value);
        text_printf(name, "%s%s=%s", name->length ? " " : "", key, spelling);
        text_printf(label, "%s%s", k ? " & " : "", spelling);
        (void)json_array_append(together, value);
        free(spelling);
    }
    json_t *coordinate = json_incref(line->keys.count > 1 ? together : json_array_get(together, 0));
    json_decref(together);
    return coordinate;
}

static void list_drawn(plan_axis *described, const axis *line, size_t point, json_t *coordinate) {
    if (!described->listed) {
        described->listed = json_array();
        for (size_t i = 0; i < line->written_count; i++) {
            (void)json_array_append_new(described->listed, json_null());
        }
    }
    if (line->origins[point] != SIZE_MAX) {
        (void)json_array_set(described->listed, line->origins[point], coordinate);
    }
}

json_t *axes_place(plan_axis *axes, text *name, const sweep *grid, size_t point,
                   const json_t *values) {
    json_t *coordinates = json_array();
    for (size_t a = 0; a < grid->axis_count; a++) {
        const axis *line = &grid->axes[a];
        plan_axis *described = &axes[a];
        json_t *known = described->values;
        const size_t position = sweep_position(grid, a, point);
        text label = {0};
        json_t *coordinate = place_on_axis(name, &label, line, position, values);
        if (grid->random) {
            list_drawn(described, line, point, coordinate);
        } else if (position == json_array_size(known)) {
            (void)json_array_append(known, coordinate);
            (void)json_array_append_new(described->labels, json_string(text_string(&label)));
        }
        if (!json_is_number(json_object_get(values, line->keys.items[0]))) {
            described->ordered = false;
        }
        (void)json_array_append_new(coordinates, coordinate);
        text_free(&label);
    }
    return coordinates;
}

static ablate_status check_axis(const plan_axis *described, const axis *line, ablate_error *error) {
    const json_t *values = described->values;
    json_t *seen = json_object();
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < json_array_size(values) && status == ABLATE_OK; i++) {
        const json_t *value = json_array_get(values, i);
        char *spelling =
            json_is_array(value) ? json_dumps(value, JSON_COMPACT) : option_value_text(value);
        if (json_object_get(seen, spelling)) {
            const json_t *label = json_array_get(described->labels, i);
            status = refuse(error, line->at, "%s: duplicate value %.80s", line->keys.items[0],
                            json_string_value(label));
        }
        (void)json_object_set_new(seen, spelling, json_true());
        free(spelling);
    }
    json_decref(seen);
    return status;
}

ablate_status axes_check(const plan_axis *axes, const sweep *grid, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t a = 0; a < grid->axis_count && status == ABLATE_OK; a++) {
        status = check_axis(&axes[a], &grid->axes[a], error);
    }
    return status;
}
