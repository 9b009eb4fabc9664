/* Numbers and truth values to and from text, whatever the locale. */
#ifndef ABLATE_BASE_NUMBER_H
#define ABLATE_BASE_NUMBER_H

#include <stdbool.h>
#include <stdint.h>

/* Each takes the whole string, with no spaces around it, and leaves `value` alone on failure. */

/* Decimal digits with an optional sign. */
bool number_parse_int(const char *string, int64_t *value);
/* A finite decimal number with a point, and perhaps an exponent. Not hex, "nan" or "inf". */
bool number_parse_real(const char *string, double *value);
/* true, on, yes, 1 and false, off, no, 0, in any letter case. */
bool number_parse_bool(const char *string, bool *value);
/* A time such as "90", "90 s", "10min" or "2 h". */
bool number_parse_seconds(const char *string, double *value);

/* Reads the real number at the start of "3 epochs". Returns what follows it and its spaces, or
 * NULL if there is no number. */
const char *number_parse_start(const char *string, double *value);

/* Returned by value, for `printf("%s", number_print(x).string)`. */
typedef struct number_text {
    char string[40];
} number_text;

/* The shortest text that reads back as the same double: 0.1, 2000, 1e-07. */
number_text number_print(double value);
/* The double nearest to `value` written with that many significant digits. */
double number_round(double value, int digits);

/* Returned by value: "170 MB", "4.5 kB". */
typedef struct size_text {
    char string[24];
} size_text;

size_text size_print(int64_t bytes);

#endif
