#include "plan/range.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

enum { EXACT_DIGITS = 14 };

static const char *read_start(double *from, const char *written) {
    const char *dots = strstr(written, "..");
    if (!dots) {
        return NULL;
    }
    AUTO_FREE char *start = string_trim(string_slice(written, (size_t)(dots - written)));
    const bool read = number_parse_real(start, from);
    return read ? dots + 2 + strspn(dots + 2, " \t") : NULL;
}

bool range_recognize(const char *written) {
    double from = 0;
    return read_start(&from, written) != NULL;
}

static bool set_step(range *self, double step) {
    const double span = self->to - self->from;
    self->step = copysign(step, span);
    self->count = floor(number_round(fabs(span / step), 10)) + 1;
    return step > 0 || (step < 0 && span < 0);
}

/* Reads what follows the range's end. */
static bool read_spacing(range *self, const strings *words, bool intervals) {
    double number = 0;
    if (!words->count) {
        return intervals || (self->from == floor(self->from) && self->to == floor(self->to) &&
                             set_step(self, 1));
    }
    const char *word = words->items[0];
    self->log = string_equal_fold(word, "log");
    const bool counted = self->log || string_equal_fold(word, "linear");
    if (words->count == 1) {
        return counted && intervals;
    }
    if (words->count > 2 || !number_parse_real(words->items[1], &number)) {
        return false;
    }
    self->count = number;
    return counted ? number >= 2 && number == floor(number)
                   : string_equal_fold(word, "step") && set_step(self, number);
}

ablate_status range_parse(range *self, const char *written, bool intervals, ablate_error *error) {
    *self = (range){0};
    const char *rest = read_start(&self->from, written);
    rest = rest && *rest != '.' ? number_parse_start(rest, &self->to) : NULL;
    size_t points = 0;
    for (const char *at = written; rest && at < rest; at++) {
        points += *at == '.';
    }
    self->whole_ends =
        points == 2 && self->from == floor(self->from) && self->to == floor(self->to);
    AUTO(strings) words = string_split(rest ? rest : "", " \t");
    const bool read =
        rest && isfinite(self->to - self->from) && read_spacing(self, &words, intervals);
    if (!read) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "expected a range such as 4..8, 0.1..0.5 step 0.1, 0..1 linear 5 or "
                           "0.001..1 log 4 (2 points or more), not '%.80s'",
                           written);
    }
    if (self->log && (self->from <= 0 || self->to <= 0)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "both ends of '%.80s' must be above 0",
                           written);
    }
    return ABLATE_OK;
}

static double between(const range *self, double share) {
    return self->log ? exp(log(self->from) + share * (log(self->to) - log(self->from)))
                     : self->from + share * (self->to - self->from);
}

/* To three digits, which makes readable names; to more where points lie only `gap` apart. */
static double round_to_resolve(double value, double gap) {
    const double digits = gap > 0 && value != 0 ? ceil(log10(fabs(value) / gap)) + 2 : 0;
    return number_round(value, (int)fmin(fmax(digits, 3), EXACT_DIGITS));
}

/* Removes the last bits' error, which is relative to the range's ends and not to the value. */
static double round_exactly(const range *self, double value) {
    const double scale = fmax(fabs(self->from), fabs(self->to));
    const double digits = value != 0 ? EXACT_DIGITS - ceil(log10(scale / fabs(value))) : 0;
    return digits >= 1 ? number_round(value, (int)fmin(digits, EXACT_DIGITS)) : 0;
}

double range_point(const range *self, int64_t index) {
    if (index == 0) {
        return self->from;
    }
    if (self->step != 0) {
        const double value = self->from + (double)index * self->step;
        return value == floor(value) ? value : round_exactly(self, value);
    }
    if ((double)index == self->count - 1) {
        return self->to;
    }
    const double value = between(self, (double)index / (self->count - 1));
    if (!self->log) {
        return round_exactly(self, value);
    }
    /* Points such as 1024 and 0.0625 are exact, and stay so. */
    const double exact = number_round(value, 6);
    const double next = between(self, (double)(index + 1) / (self->count - 1));
    return fabs(exact - value) <= 1e-12 * value ? exact
                                                : round_to_resolve(value, fabs(next - value));
}

double range_draw(const range *self, double share, bool whole) {
    const double low = fmin(self->from, self->to);
    const double high = fmax(self->from, self->to);
    if (whole) {
        const range widened = {.from = low, .to = high + 1, .log = self->log};
        return fmin(fmax(floor(between(&widened, share)), low), high);
    }
    const double value = between(self, share);
    return fmin(fmax(round_to_resolve(value, (high - low) / 10), low), high);
}
