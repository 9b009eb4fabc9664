#include "store/csv_number.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define DIGITS "0123456789"

enum { LONGEST_NUMBER = 400, GROUP = 3 };

/* Copies the cell in ASCII, without a percent sign, and with a space for any blank or apostrophe
 * between digits. */
static void simplify(char *plain, const char *cell) {
    static const char *const swaps[][2] = {{"\u2212", "-"}, {"\u00a0", " "}, {"\u202f", " "},
                                           {"\u2009", " "}, {"\u2019", " "}, {"'", " "}};
    char *end = plain;
    while (*cell) {
        const char *rest = cell + 1;
        *end = *cell;
        for (size_t i = 0; (*cell < '+' || *cell > '~') && i < COUNT_OF(swaps); i++) {
            const char *after = string_after(cell, swaps[i][0]);
            if (after) {
                rest = after;
                *end = swaps[i][1][0];
            }
        }
        end++;
        cell = rest;
    }
    end -= end > plain && end[-1] == '%';
    *end = '\0';
    (void)string_trim(plain);
}

/* The end of digits in groups, such as 12,345,678, or NULL if `digits` starts otherwise. */
static char *skip_groups(char *digits, char *separator) {
    const size_t lead = strspn(digits, DIGITS);
    char *at = digits + lead;
    *separator = *at;
    if (lead < 1 || lead > GROUP || *digits == '0' || !*at || !strchr(",. ", *at)) {
        return NULL;
    }
    while (*at == *separator && strspn(at + 1, DIGITS) == GROUP) {
        at += 1 + GROUP;
    }
    const bool ends_well = !*at || ((*at == '.' || *at == ',') && *at != *separator);
    return ends_well ? at : NULL;
}

static void remove_all(char *string, char unwanted) {
    char *end = string;
    for (; *string; string++) {
        if (*string != unwanted) {
            *end++ = *string;
        }
    }
    *end = '\0';
}

static csv_number read_plain(char *plain, char decimal_mark) {
    csv_number number = {.kind = CSV_NUMBER};
    char separator = 0;
    const char *end = skip_groups(plain + (*plain == '-' || *plain == '+'), &separator);
    const bool ambiguous =
        end && !*end && separator != ' ' && strchr(plain, separator) == end - GROUP - 1;
    if (ambiguous && !decimal_mark) {
        return (csv_number){.kind = CSV_AMBIGUOUS};
    }
    if (end && !(ambiguous && separator == decimal_mark)) {
        remove_all(plain, separator);
    }
    char *mark = strpbrk(plain, ".,");
    if (mark) {
        number.proven_mark = (char)(ambiguous ? 0 : *mark);
        *mark = '.';
    }
    return number_parse_real(plain, &number.value) ? number : (csv_number){.kind = CSV_NOT_NUMBER};
}

csv_number csv_number_read(const char *cell, char decimal_mark) {
    static const char *const missing[] = {"",    "-",    "--",   "\u2013", "\u2014", "na",
                                          "n/a", "#n/a", "<na>", "null",   "none",   NULL};
    static const char *const not_finite[] = {"nan",  "-nan",     "inf",       "+inf",
                                             "-inf", "infinity", "-infinity", NULL};
    const bool has_digit = strpbrk(cell, DIGITS) != NULL;
    if (!has_digit && string_find_fold(missing, cell) >= 0) {
        return (csv_number){.kind = CSV_MISSING};
    }
    if (!has_digit && string_find_fold(not_finite, cell) >= 0) {
        return (csv_number){.kind = CSV_NUMBER, .value = NAN};
    }
    if (!has_digit || strlen(cell) >= LONGEST_NUMBER) {
        return (csv_number){.kind = CSV_NOT_NUMBER};
    }
    char plain[LONGEST_NUMBER];
    simplify(plain, cell);
    return read_plain(plain, decimal_mark);
}

/* The mark that the cells agree on, 0 if they disagree, and `otherwise` if none shows it. */
static char agreed_mark(csv_marks marks, char otherwise) {
    if (marks.points && marks.commas) {
        return 0;
    }
    if (marks.points || marks.commas) {
        return marks.points ? '.' : ',';
    }
    return otherwise;
}

char csv_infer_mark(const char *cell, csv_marks column, csv_marks file, char delimiter) {
    /* Without evidence a point is decimal, and so is a comma in a file with semicolons. */
    char usual = '.';
    if (strchr(cell, ',')) {
        usual = delimiter == ';' ? ',' : 0;
    }
    return agreed_mark(column, agreed_mark(file, usual));
}
