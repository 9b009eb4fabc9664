#include "base/number.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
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
    char *digits = string_slice(string, length);
    const bool parsed = number_parse_real(digits, value);
    free(digits);
    return parsed ? string + length + strspn(string + length, " \t") : NULL;
}

bool number_parse_bool(const char *string, bool *value) {
    static const char *const words[] = {"false", "true", "off", "on", "no", "yes", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (string_equal_fold(string, words[i])) {
            *value = i % 2 == 1;
            return true;
        }
    }
    return false;
}

/* Returns the number that the text stands for. */
static double print_digits(number_text *printed, double value, int digits) {
    locale_t previous = enter_c_locale();
    (void)snprintf(printed->string, sizeof printed->string, "%.*g", digits, value);
    const double read_back = strtod(printed->string, NULL);
    leave_c_locale(previous);
    return read_back;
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
    number_text printed;
    /* %g drops trailing zeros, so 15 digits cover every shorter form too. */
    for (int digits = 15; digits <= DIGITS_OF_A_DOUBLE; digits++) {
        if (print_digits(&printed, value, digits) == value) {
            break;
        }
    }
    return printed;
}

double number_round(double value, int digits) {
    number_text printed;
    return print_digits(&printed, value, digits < DIGITS_OF_A_DOUBLE ? digits : DIGITS_OF_A_DOUBLE);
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
