#include "loader/option.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/suggest.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

static const double LARGEST_AMOUNT = 1e12;

static bool parse_unit(ablate_unit *unit, const char *word) {
    static const struct {
        const char *word;
        ablate_unit unit;
    } units[] = {{"step", ABLATE_STEPS},
                 {"steps", ABLATE_STEPS},
                 {"epoch", ABLATE_EPOCHS},
                 {"epochs", ABLATE_EPOCHS},
                 {"%", ABLATE_PERCENT}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (string_equal_fold(word, units[i].word)) {
            *unit = units[i].unit;
            return true;
        }
    }
    return false;
}

ablate_status duration_parse(ablate_duration *span, const char *written, ablate_error *error) {
    *span = (ablate_duration){ABLATE_NEVER, 0};
    if (string_equal_fold(written, "never")) {
        return ABLATE_OK;
    }
    const char *word = number_parse_start(written, &span->amount);
    if (word && span->amount == 0 && (!*word || parse_unit(&span->unit, word))) {
        *span = (ablate_duration){ABLATE_STEPS, 0};
        return ABLATE_OK;
    }
    if (word && !*word && span->amount > 0) {
        const bool share = span->amount < 1;
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "'%.40s' needs a unit: write '%.40s epochs' or '%s%s'", written, written,
                           number_print(number_round(span->amount * (share ? 100 : 1), 12)).string,
                           share ? "%" : " steps");
    }
    if (!word || !parse_unit(&span->unit, word) || span->amount < 0 ||
        span->amount > LARGEST_AMOUNT ||
        (span->unit == ABLATE_STEPS && span->amount != floor(span->amount))) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "expected a duration such as 23%%, 3 epochs or 109 steps, not '%.80s'%s",
                           written, has_decimal_comma(written) ? "; decimals use a point" : "");
    }
    return ABLATE_OK;
}

static ablate_status durations_parse(ablate_durations *spans, const char *written,
                                     ablate_error *error) {
    *spans = (ablate_durations){0};
    AUTO(strings) words = string_split(written, " \t");
    for (size_t i = 0; i < words.count; i++) {
        ablate_unit unit = ABLATE_STEPS;
        const bool apart = i + 1 < words.count && parse_unit(&unit, words.items[i + 1]);
        AUTO_FREE char *item = apart ? string_printf("%s %s", words.items[i], words.items[i + 1])
                                     : string_copy(words.items[i]);
        i += apart;
        TRY(spans->count < (int64_t)COUNT_OF(spans->values)
                ? duration_parse(&spans->values[spans->count++], item, error)
                : ablate_fail(error, ABLATE_BAD_INPUT, "expected at most %zu durations",
                              COUNT_OF(spans->values)));
    }
    return ABLATE_OK;
}

/* The one spelling that configurations store, for the caller to free. */
static char *durations_text(const ablate_duration *spans, int64_t count) {
    static const char *const units[] = {
        [ABLATE_STEPS] = " steps", [ABLATE_EPOCHS] = " epochs", [ABLATE_PERCENT] = "%"};
    text words = {0};
    for (int64_t i = 0; i < count; i++) {
        text_add(&words, i ? " " : "");
        if (spans[i].unit == ABLATE_NEVER) {
            text_add(&words, "never");
        } else {
            text_printf(&words, "%s%s", number_print(spans[i].amount).string,
                        spans[i].amount == 0 ? "" : units[spans[i].unit]);
        }
    }
    return text_take(&words);
}

enum { MOST_LIST_ITEMS = COUNT_OF(((ablate_ints *)0)->values) };

/* Beyond this a double skips whole numbers, so a limit up there means "none". */
static const double LARGEST_EXACT = 9007199254740992.0;

const ablate_option *option_find(const ablate_option *table, const char *name) {
    for (; table->name; table++) {
        const char *rest = string_after(name, table->name);
        if (rest &&
            (!rest[0] || (table->type == ABLATE_OPTION_KEYWORDS && rest[0] == '.' && rest[1]))) {
            return table;
        }
    }
    return NULL;
}

strings option_names(const ablate_option *table) {
    strings names = {0};
    for (; table->name; table++) {
        strings_add(&names, table->name);
    }
    return names;
}

static bool option_is_text(const ablate_option *option) {
    return option->type == ABLATE_OPTION_TEXT || option->type == ABLATE_OPTION_PATH ||
           option->type == ABLATE_OPTION_KEYWORDS || option->type == ABLATE_OPTION_PYTHON;
}

static bool is_list(const ablate_option *option) {
    return option->type == ABLATE_OPTION_INTS || option->type == ABLATE_OPTION_REALS;
}

static bool is_duration(const ablate_option *option) {
    return option->type == ABLATE_OPTION_DURATION || option->type == ABLATE_OPTION_DURATIONS;
}

static bool is_whole(const ablate_option *option) {
    return option->type == ABLATE_OPTION_INT || option->type == ABLATE_OPTION_INTS;
}

size_t option_field_size(const ablate_option *option) {
    static const size_t sizes[] = {
        [ABLATE_OPTION_BOOL] = sizeof(bool),
        [ABLATE_OPTION_INT] = sizeof(int64_t),
        [ABLATE_OPTION_REAL] = sizeof(double),
        [ABLATE_OPTION_CHOICE] = sizeof(int),
        [ABLATE_OPTION_TEXT] = sizeof(char *),
        [ABLATE_OPTION_PATH] = sizeof(char *),
        [ABLATE_OPTION_INTS] = sizeof(ablate_ints),
        [ABLATE_OPTION_REALS] = sizeof(ablate_reals),
        [ABLATE_OPTION_DURATION] = sizeof(ablate_duration),
        [ABLATE_OPTION_DURATIONS] = sizeof(ablate_durations),
        [ABLATE_OPTION_KEYWORDS] = sizeof(char *),
        [ABLATE_OPTION_PYTHON] = sizeof(char *),
    };
    return (size_t)option->type < COUNT_OF(sizes) ? sizes[option->type] : 0;
}

static void describe_numbers(text *words, const ablate_option *option) {
    text_printf(words, "%s%snumber%s", is_list(option) ? "a list of " : "a ",
                is_whole(option) ? "whole " : "", is_list(option) ? "s" : "");
    if (option->min == 0 && option->max == 0) {
        return;
    }
    const number_text min = number_print(option->min);
    const number_text max = number_print(option->max);
    if (option->max >= LARGEST_EXACT) {
        text_printf(words, " of at least %s", min.string);
    } else if (option->min <= -LARGEST_EXACT) {
        text_printf(words, " of at most %s", max.string);
    } else {
        text_printf(words, " from %s to %s", min.string, max.string);
    }
}

char *option_describe(const ablate_option *option) {
    text words = {0};
    if (option->type == ABLATE_OPTION_BOOL) {
        text_add(&words, "true or false");
    } else if (option->type == ABLATE_OPTION_CHOICE) {
        for (const char *const *choice = option->choices; *choice; choice++) {
            const char *separator = choice[1] ? ", " : " or ";
            text_printf(&words, "%s%s", words.length ? separator : "", *choice);
        }
    } else if (option->type == ABLATE_OPTION_KEYWORDS) {
        text_printf(&words, "any keys %s.NAME", option->name);
    } else if (option->type == ABLATE_OPTION_PYTHON) {
        text_add(&words, "package.Name or file.py:Name");
    } else if (option_is_text(option)) {
        text_add(&words, option->type == ABLATE_OPTION_PATH ? "a path" : "text");
    } else if (is_duration(option)) {
        text_add(&words, option->type == ABLATE_OPTION_DURATION ? "23%, 3 epochs or 109 steps"
                                                                : "a list such as 3 epochs 80%");
    } else {
        describe_numbers(&words, option);
    }
    return text_take(&words);
}

static void add_scalar(text *words, const json_t *value) {
    if (json_is_string(value)) {
        text_add(words, json_string_value(value));
    } else if (json_is_integer(value)) {
        text_printf(words, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        text_add(words, number_print(json_real_value(value)).string);
    } else if (json_is_boolean(value)) {
        text_add(words, json_is_true(value) ? "true" : "false");
    }
}

char *option_value_text(const json_t *value) {
    text words = {0};
    add_scalar(&words, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        text_add(&words, i ? " " : "");
        add_scalar(&words, json_array_get(value, i));
    }
    return text_take(&words);
}

bool has_decimal_comma(const char *written) {
    static const char digits[] = "0123456789";
    written += *written == '-' || *written == '+';
    const size_t whole = strspn(written, digits);
    if (!whole || written[whole] != ',') {
        return false;
    }
    const char *fraction = written + whole + 1;
    const size_t places = strspn(fraction, digits);
    return places && strchr("eE% ", fraction[places]);
}

static json_t *parse_number(const ablate_option *option, const char *written) {
    double real = 0;
    int64_t whole = 0;
    const bool limited = option->min != 0 || option->max != 0;
    if (!number_parse_real(written, &real) ||
        (limited && (real < option->min || real > option->max))) {
        return NULL;
    }
    if (!is_whole(option)) {
        return json_real(real == 0 ? 0 : real); /* -0 would be a second spelling of 0 */
    }
    if (number_parse_int(written, &whole)) {
        return json_integer(whole);
    }
    return real == floor(real) && fabs(real) < LARGEST_EXACT ? json_integer((int64_t)real) : NULL;
}

static json_t *parse_list(const ablate_option *option, const char *written) {
    AUTO(strings) items = string_split(written, " \t");
    json_t *list = items.count <= MOST_LIST_ITEMS ? json_array() : NULL;
    for (size_t i = 0; list && i < items.count; i++) {
        char *item = items.items[i];
        if (string_ends_with(item, ",")) {
            item[strlen(item) - 1] = '\0';
        }
        if (json_array_append_new(list, parse_number(option, item)) != 0) {
            json_decref(list);
            list = NULL;
        }
    }
    return list;
}

static int find_choice(const ablate_option *option, const char *written) {
    return written ? string_find_fold(option->choices, written) : -1;
}

static json_t *parse_path(const char *written, const char *folder) {
    if (!folder || !*written) {
        return json_string(written);
    }
    AUTO_FREE char *joined = path_join(folder, written);
    AUTO_FREE char *absolute = path_absolute(joined);
    return json_string(absolute);
}

static json_t *parse_keyword(const char *written) {
    json_t *number = json_of_number(written);
    if (number) {
        return number;
    }
    const bool truth = string_equal_fold(written, "true");
    return truth || string_equal_fold(written, "false") ? json_boolean(truth)
                                                        : json_string(written);
}

/* `prefix` ends with the option's name. */
static json_t *gather_keywords(const json_t *config, const char *prefix) {
    json_auto_t *all = json_object();
    FOR_EACH_MEMBER (key, value, config) {
        const char *rest = string_after(key, prefix);
        if (rest && rest[0] == '.') {
            (void)json_object_set(all, rest + 1, value);
        }
    }
    AUTO_FREE char *dumped = json_dumps(all, JSON_SORT_KEYS);
    return json_string(dumped);
}

static json_t *parse_durations(const ablate_option *option, const char *written,
                               ablate_error *error) {
    ablate_durations spans = {.count = 1};
    const ablate_status status = option->type == ABLATE_OPTION_DURATION
                                     ? duration_parse(spans.values, written, error)
                                     : durations_parse(&spans, written, error);
    if (status != ABLATE_OK) {
        return NULL;
    }
    AUTO_FREE char *spelling = durations_text(spans.values, spans.count);
    return json_string(spelling);
}

/* Only a duration leaves a message in `error`. */
static json_t *parse_value(const ablate_option *option, const char *written, const char *folder,
                           ablate_error *error) {
    bool truth = false;
    switch (option->type) {
    case ABLATE_OPTION_BOOL:
        return number_parse_bool(written, &truth) ? json_boolean(truth) : NULL;
    case ABLATE_OPTION_INT:
    case ABLATE_OPTION_REAL:
        return parse_number(option, written);
    case ABLATE_OPTION_CHOICE: {
        const int index = find_choice(option, written);
        return index < 0 ? NULL : json_string(option->choices[index]);
    }
    case ABLATE_OPTION_TEXT:
        return json_string(written);
    case ABLATE_OPTION_PATH:
        return parse_path(written, folder);
    case ABLATE_OPTION_KEYWORDS:
        return parse_keyword(written);
    case ABLATE_OPTION_PYTHON:
        return parse_path(written, strstr(written, ".py:") ? folder : NULL);
    case ABLATE_OPTION_INTS:
    case ABLATE_OPTION_REALS:
        return parse_list(option, written);
    case ABLATE_OPTION_DURATION:
    case ABLATE_OPTION_DURATIONS:
        return parse_durations(option, written, error);
    }
    return NULL;
}

static char *advise(const ablate_option *option, const char *written) {
    if (option->type == ABLATE_OPTION_CHOICE) {
        AUTO(strings) choices = strings_of(option->choices, SIZE_MAX);
        if (suggest_nearest(written, &choices)) {
            return suggest_hint(written, &choices);
        }
    }
    if (strpbrk(written, ";#")) {
        return string_copy("; a comment needs a space before it");
    }
    if (is_list(option)) {
        return string_printf("; write up to %d with spaces between them%s", MOST_LIST_ITEMS,
                             is_whole(option) ? "" : ", and decimals with a point");
    }
    if (has_decimal_comma(written)) {
        return string_copy("; a number has no comma, and decimals use a point, as in 0.24");
    }
    const bool several = strchr(written, ',') || strstr(written, "..");
    return string_copy(several ? "; several values belong in [sweep]" : "");
}

ablate_status option_parse(json_t **value, const ablate_option *option, const char *written,
                           const char *folder, ablate_error *error) {
    *value = parse_value(option, written, folder, error);
    if (*value || is_duration(option)) {
        return *value ? ABLATE_OK : ABLATE_BAD_INPUT;
    }
    if (option_is_text(option)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "'%.80s' does not give valid UTF-8", written);
    }
    AUTO_FREE char *expected = option_describe(option);
    AUTO_FREE char *advice = advise(option, written);
    return ablate_fail(error, ABLATE_BAD_INPUT, "expected %s, not '%.80s'%s", expected, written,
                       advice);
}

json_t *option_preset(const ablate_option *option) {
    ablate_error ignored;
    return option->preset ? parse_value(option, option->preset, NULL, &ignored) : NULL;
}

static bool store_number(void *field, const ablate_option *option, const json_t *value) {
    if (is_whole(option)) {
        *(int64_t *)field = json_integer_value(value);
        return json_is_integer(value);
    }
    *(double *)field = json_number_value(value);
    return json_is_number(value);
}

static bool store_list(void *field, const ablate_option *option, const json_t *value) {
    ablate_ints *ints = field;
    ablate_reals *reals = field;
    const size_t count = json_array_size(value);
    bool stored = json_is_array(value) && count <= MOST_LIST_ITEMS;
    for (size_t i = 0; stored && i < count; i++) {
        void *item = is_whole(option) ? (void *)&ints->values[i] : (void *)&reals->values[i];
        stored = store_number(item, option, json_array_get(value, i));
    }
    *(is_whole(option) ? &ints->count : &reals->count) = stored ? (int64_t)count : 0;
    return stored;
}

static bool store_durations(void *field, const ablate_option *option, const char *written) {
    ablate_error ignored;
    return written && (option->type == ABLATE_OPTION_DURATION
                           ? duration_parse(field, written, &ignored)
                           : durations_parse(field, written, &ignored)) == ABLATE_OK;
}

static bool store(void *field, const ablate_option *option, const json_t *value) {
    if (option->type == ABLATE_OPTION_BOOL) {
        *(bool *)field = json_is_true(value);
        return json_is_boolean(value);
    }
    if (option->type == ABLATE_OPTION_CHOICE) {
        *(int *)field = find_choice(option, json_string_value(value));
        return *(int *)field >= 0;
    }
    if (option_is_text(option)) {
        *(const char **)field = json_string_value(value);
        return json_is_string(value);
    }
    if (is_duration(option)) {
        return store_durations(field, option, json_string_value(value));
    }
    return is_list(option) ? store_list(field, option, value) : store_number(field, option, value);
}

bool option_store(void *state, const ablate_option *option, const char *written) {
    ablate_error ignored;
    json_auto_t *value = parse_value(option, written, NULL, &ignored);
    return value && store((char *)state + option->offset, option, value);
}

ablate_status options_fill(void *state, json_t *values, const ablate_option *table,
                           const json_t *config, const char *prefix, ablate_error *error) {
    for (const ablate_option *option = table; option->name; option++) {
        AUTO_FREE char *key = string_join(prefix, option->name);
        json_t *value = option->type == ABLATE_OPTION_KEYWORDS
                            ? gather_keywords(config, key)
                            : json_incref(json_object_get(config, key));
        value = value ? value : option_preset(option);
        if (!value && option->preset) {
            continue;
        }
        if (!value) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s%s is missing", prefix, option->name);
        }
        (void)json_object_set_new(values, option->name, value);
        if (!store((char *)state + option->offset, option, value)) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s%s has the wrong type", prefix,
                               option->name);
        }
    }
    return ABLATE_OK;
}
