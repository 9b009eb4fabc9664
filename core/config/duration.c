#include "config/duration.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"
#include "plugins/option.h"

#include <math.h>

static const double LARGEST_AMOUNT = 1e12;

static bool parse_unit(duration_unit *unit, const char *word) {
    static const struct {
        const char *word;
        duration_unit unit;
    } units[] = {{"step", DURATION_STEPS},
                 {"steps", DURATION_STEPS},
                 {"epoch", DURATION_EPOCHS},
                 {"epochs", DURATION_EPOCHS},
                 {"%", DURATION_PERCENT}};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (string_equal_fold(word, units[i].word)) {
            *unit = units[i].unit;
            return true;
        }
    }
    return false;
}

ablate_status duration_parse(duration *span, const char *written, ablate_error *error) {
    *span = (duration){DURATION_NEVER, 0};
    if (string_equal_fold(written, "never")) {
        return ABLATE_OK;
    }
    const char *word = number_parse_start(written, &span->amount);
    if (word && span->amount == 0 && (!*word || parse_unit(&span->unit, word))) {
        *span = (duration){DURATION_STEPS, 0};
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
        (span->unit == DURATION_STEPS && span->amount != floor(span->amount))) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "expected a duration such as 23%%, 3 epochs or 109 steps, not '%.80s'%s",
                           written, has_decimal_comma(written) ? "; decimals use a point" : "");
    }
    return ABLATE_OK;
}

char *duration_text(duration span) {
    static const char *const units[] = {
        [DURATION_STEPS] = " steps", [DURATION_EPOCHS] = " epochs", [DURATION_PERCENT] = "%"};
    if (span.unit == DURATION_NEVER) {
        return string_copy("never");
    }
    return string_printf("%s%s", number_print(span.amount).string,
                         span.amount == 0 ? "" : units[span.unit]);
}

int64_t duration_steps(duration span, int64_t steps_per_epoch, int64_t total_steps) {
    double steps = span.amount;
    /* Rounding to 14 digits first keeps 1.1 epochs of 50 steps from becoming 56. */
    if (span.unit == DURATION_EPOCHS) {
        steps = ceil(number_round(span.amount * (double)steps_per_epoch, 14));
    } else if (span.unit == DURATION_PERCENT) {
        steps = floor(number_round(span.amount * (double)total_steps / 100, 14));
    }
    return span.unit == DURATION_NEVER || steps >= (double)INT64_MAX ? INT64_MAX : (int64_t)steps;
}
