#include "analysis/axis.h"

#include "base/number.h"
#include "base/text.h"

/* A plan from a CSV has values only. */
char *axis_label(const json_t *axis, size_t index) {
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

const char *axis_name(const json_t *axis) {
    const char *name = json_string_value(json_object_get(axis, "name"));
    return name ? name : "";
}

size_t axis_length(const json_t *axis) {
    return json_array_size(json_object_get(axis, "values"));
}

size_t axis_index(const json_t *axis, const json_t *value) {
    size_t index = 0;
    while (index < axis_length(axis) &&
           !json_equal(json_array_get(json_object_get(axis, "values"), index), value)) {
        index++;
    }
    return index;
}

size_t axis_key_count(const json_t *axis) {
    const size_t count = json_array_size(json_object_get(axis, "keys"));
    return count ? count : 1;
}

const char *axis_key(const json_t *axis, size_t key) {
    const char *name = json_string_value(json_array_get(json_object_get(axis, "keys"), key));
    return name ? name : axis_name(axis);
}

const json_t *axis_part(const json_t *axis, const json_t *value, size_t key) {
    return axis_key_count(axis) > 1 ? json_array_get(value, key) : value;
}
