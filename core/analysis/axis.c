#include "analysis/axis.h"

#include "loader/option.h"

/* An inferred plan has values only. */
char *axis_label(const plan_axis *axis, size_t index) {
    const json_t *label = json_array_get(axis->labels, index);
    const json_t *value = label ? label : json_array_get(axis->values, index);
    return value ? option_value_text(value) : string_copy("");
}

size_t axis_index(const plan_axis *axis, const json_t *value) {
    size_t index = 0;
    while (index < axis_size(axis) && !json_equal(json_array_get(axis->values, index), value)) {
        index++;
    }
    return index;
}

size_t axis_dataset_key(const plan_axis *axis) {
    size_t key = axis_key_count(axis) - 1;
    while (key > 0 && !plan_key_is_dataset(axis_key(axis, key))) {
        key--;
    }
    return key;
}

bool axis_is_length(const plan_axis *axis) {
    bool length = false;
    for (size_t k = 0; k < axis_key_count(axis); k++) {
        length |= plan_key_is_length(axis_key(axis, k));
    }
    return length && !plan_key_is_dataset(axis_key(axis, axis_dataset_key(axis)));
}
