#include "analysis/results.h"

#include "analysis/axis.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/suggest.h"
#include "loader/option.h"

#include <string.h>

typedef struct relation {
    const char *sign;
    bool below, equal, above; /* which values meet it */
} relation;

/* Each comes before those that it starts with. */
static const relation relations[] = {
    {"!=", true, false, true}, {"<=", true, true, false}, {">=", false, true, true},
    {"=", false, true, false}, {"<", true, false, false}, {">", false, false, true},
};

/* Spells the key's value for each setting; "" for one without it. Arms may have an axis each. */
static ablate_status read_values(strings *values, const results *subject, const char *key,
                                 ablate_error *error) {
    AUTO(strings) keys = {0};
    for (size_t a = 0; a < subject->plan->axis_count; a++) {
        const plan_axis *axis = &subject->plan->axes[a];
        for (size_t k = 0; k < axis_key_count(axis); k++) {
            strings_add(&keys, axis_key(axis, k));
            const bool wanted = string_equal_fold(axis_key(axis, k), key);
            for (size_t i = 0; wanted && i < subject->setting_count; i++) {
                const json_t *value = json_array_get(subject->settings[i].point, a);
                if (i == values->count) {
                    strings_add(values, "");
                }
                if (value && !json_is_null(value)) {
                    free(values->items[i]);
                    values->items[i] = option_value_text(axis_part(axis, value, k));
                }
            }
        }
    }
    return values->count ? ABLATE_OK
                         : suggest_refuse("--where: no sweep has the key", key, &keys, error);
}

static bool same_value(const char *a, const char *b) {
    double of_a = 0;
    double of_b = 0;
    return number_parse_real(a, &of_a) && number_parse_real(b, &of_b) ? of_a == of_b
                                                                      : string_equal(a, b);
}

static bool is_among(const char *value, const strings *values) {
    for (size_t i = 0; i < values->count; i++) {
        if (same_value(value, values->items[i])) {
            return true;
        }
    }
    return false;
}

static ablate_status refuse_value(const char *value, const strings *values, ablate_error *error) {
    AUTO(strings) distinct = {0};
    for (size_t i = 0; i < values->count; i++) {
        if (*values->items[i]) {
            strings_add_once(&distinct, values->items[i]);
        }
    }
    return suggest_refuse("--where: no point has the value", value, &distinct, error);
}

/* A comma separates values, unless it is part of one. */
static ablate_status keep_listed(results *subject, const strings *values, const char *list,
                                 bool listed, ablate_error *error) {
    AUTO(strings) wanted = string_split(list, is_among(list, values) ? "" : ",");
    for (size_t i = 0; i < wanted.count; i++) {
        if (!is_among(wanted.items[i], values)) {
            return refuse_value(wanted.items[i], values, error);
        }
    }
    for (size_t i = 0; i < values->count; i++) {
        subject->settings[i].excluded |= is_among(values->items[i], &wanted) != listed;
    }
    return wanted.count ? ABLATE_OK : refuse_value(list, values, error);
}

static ablate_status keep_bounded(results *subject, const strings *values, const char *written,
                                  const relation *test, ablate_error *error) {
    double bound = 0;
    if (!number_parse_real(written, &bound)) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--where: %s needs a number such as 0.5, not '%s'", test->sign, written);
    }
    for (size_t i = 0; i < values->count; i++) {
        double value = 0;
        const bool meets = number_parse_real(values->items[i], &value) &&
                           ((test->below && value < bound) || (test->equal && value == bound) ||
                            (test->above && value > bound));
        subject->settings[i].excluded |= !meets;
    }
    return ABLATE_OK;
}

static ablate_status apply_condition(results *subject, const char *condition, ablate_error *error) {
    const size_t length = strcspn(condition, "=!<>");
    const relation *test = NULL;
    for (size_t i = 0; i < COUNT_OF(relations) && !test; i++) {
        test = string_after(condition + length, relations[i].sign) ? &relations[i] : NULL;
    }
    if (!test) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--where: '%s' is not KEY=VALUE, nor the like with !=, <, <=, > or >= "
                           "(which need quotes in a shell)",
                           condition);
    }
    AUTO_FREE char *key = string_trim(string_slice(condition, length));
    AUTO_FREE char *operand = string_trim(string_copy(condition + length + strlen(test->sign)));
    AUTO(strings) values = {0};
    TRY(read_values(&values, subject, key, error));
    return test->below == test->above ? keep_listed(subject, &values, operand, test->equal, error)
                                      : keep_bounded(subject, &values, operand, test, error);
}

ablate_status where_apply(results *subject, const char *const *conditions, size_t count,
                          ablate_error *error) {
    for (size_t i = 0; i < count; i++) {
        TRY(apply_condition(subject, conditions[i], error));
        strings_add(&subject->conditions, conditions[i]);
    }
    bool any_left = count == 0;
    for (size_t i = 0; i < subject->setting_count; i++) {
        any_left |= subject->settings[i].point && !subject->settings[i].excluded;
    }
    return any_left
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "--where: no point meets the conditions");
}
