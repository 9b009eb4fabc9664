#include "loader/duration.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/text.h"
#include "loader/option.h"

#include <math.h>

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

ablate_status durations_parse(ablate_durations *spans, const char *written, ablate_error *error) {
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

char *durations_text(const ablate_duration *spans, int64_t count) {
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
