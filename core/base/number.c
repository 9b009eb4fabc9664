#include "base/number.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <float.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { DIGITS_OF_A_DOUBLE = 17 };

/* The program never sets a locale, but a plugin's library might. */
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static void leave_c_locale(locale_t previous) {
    locale_t c_locale = uselocale(previous);
    if (c_locale != previous) {
        freelocale(c_locale);
    }
}

static bool made_of(const char *string, const char *characters) {
    return *string && string[strspn(string, characters)] == '\0';
}

bool number_parse_int(const char *string, int64_t *value) {
    if (!made_of(string, "+-0123456789")) {
        return false;
    }
    char *end = NULL;
    errno = 0;
    const long long parsed = strtoll(string, &end, 10);
    if (errno || *end) {
        return false;
    }
    *value = parsed;
    return true;
}

bool number_parse_real(const char *string, double *value) {
    if (!made_of(string, "+-.0123456789eE")) {
        return false;
    }
    char *end = NULL;
    locale_t previous = enter_c_locale();
    const double parsed = strtod(string, &end);
    leave_c_locale(previous);
    if (*end || !isfinite(parsed)) {
        return false;
    }
    *value = parsed;
    return true;
}

const char *number_parse_start(const char *string, double *value) {
    size_t length = strspn(string, "+-.0123456789eE");
    while (length && strchr("eE", string[length - 1])) {
        length--; /* the start of a word, not of an exponent */
    }
    AUTO_FREE char *digits = string_slice(string, length);
    const bool parsed = number_parse_real(digits, value);
    return parsed ? string + length + strspn(string + length, " \t") : NULL;
}

bool number_parse_bool(const char *string, bool *value) {
    static const char *const words[] = {"false", "true", "off", "on", "no", "yes", "0", "1", NULL};
    const int index = string_find_fold(words, string);
    *value = index < 0 ? *value : index % 2 == 1;
    return index >= 0;
}

static number_text print_digits(double value, int digits) {
    number_text printed;
    locale_t previous = enter_c_locale();
    (void)snprintf(printed.string, sizeof printed.string, "%.*g", digits, value);
    leave_c_locale(previous);
    return printed;
}

static double read_back(number_text printed) {
    locale_t previous = enter_c_locale();
    const double value = strtod(printed.string, NULL);
    leave_c_locale(previous);
    return value;
}

/* How far the nearest number of so many digits is, in gaps between doubles; NaN if that cannot be
 * told. A long double holds the digits and the power of ten exactly, so this errs by under 0.01. */
static double distance_to_digits(double value, int digits) {
    const long double size = fabs(value);
    const long double least = digits == 15 ? 1e14L : 1e15L;
    long double scale = 1;
    while (size * scale < least && scale < 1e27L) {
        scale *= 10;
    }
    int exponent = 0;
    const bool is_power_of_two = frexp(fabs(value), &exponent) == 0.5; /* its two gaps differ */
    if (LDBL_MANT_DIG < 64 || !(size * scale >= least && size * scale < 10 * least) ||
        is_power_of_two) {
        return NAN;
    }
    return ldexp((double)fabsl((rintl(size * scale) / scale) - size), DBL_MANT_DIG - exponent);
}

bool number_parse_seconds(const char *string, double *value) {
    static const struct {
        const char *word;
        double seconds;
    } units[] = {{"", 1},      {"s", 1},       {"sec", 1},     {"second", 1},  {"seconds", 1},
                 {"ms", 1e-3}, {"m", 60},      {"min", 60},    {"minute", 60}, {"minutes", 60},
                 {"h", 3600},  {"hour", 3600}, {"hours", 3600}};
    double amount = 0;
    const char *word = number_parse_start(string, &amount);
    for (size_t i = 0; word && i < COUNT_OF(units); i++) {
        if (string_equal_fold(word, units[i].word)) {
            *value = amount * units[i].seconds;
            return true;
        }
    }
    return false;
}

number_text number_print(double value) {
    /* %g drops trailing zeros, so 15 digits cover every shorter form too. Printing and reading back
     * are slow, and only needed where the distance leaves a doubt. */
    for (int digits = 15; digits < DIGITS_OF_A_DOUBLE; digits++) {
        const double distance = distance_to_digits(value, digits);
        if (distance > 0.51) {
            continue;
        }
        const number_text printed = print_digits(value, digits);
        if (distance < 0.49 || read_back(printed) == value) {
            return printed;
        }
    }
    return print_digits(value, DIGITS_OF_A_DOUBLE);
}

double number_round(double value, int digits) {
    return read_back(
        print_digits(value, digits < DIGITS_OF_A_DOUBLE ? digits : DIGITS_OF_A_DOUBLE));
}

size_text size_print(int64_t bytes) {
    static const char *const units[] = {"bytes", "kB", "MB", "GB", "TB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 999.5 && unit + 1 < COUNT_OF(units); unit++) {
        amount /= 1000;
    }
    size_text result;
    (void)snprintf(result.string, sizeof result.string, "%.*f %s", unit > 0 && amount < 9.95,
                   amount, units[unit]);
    return result;
}
