#include "run/stated_metric.h"

#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <regex.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define NUMBER "(-?[0-9]*[.]?[0-9]+(e[-+]?[0-9]+)?|nan|inf)"

/* `words` has a space on both sides of each, and `line` is in lower case. */
static bool has_word(const char *line, const char *words) {
    bool found = false;
    for (const char *at = line; !found && *(at += strcspn(at, LETTERS));) {
        const size_t length = strspn(at, LETTERS);
        AUTO_FREE char *word = string_printf(" %.*s ", (int)length, at);
        found = strstr(words, word) != NULL;
        at += length;
    }
    return found;
}

bool states_an_end(const char *line) {
    AUTO_FREE char *lower = string_lower(string_copy(line));
    return has_word(lower, " final test result results ");
}

static bool has_other_word(const char *line, const char *name, const char *words) {
    return has_word(line, words) && !has_word(name, words);
}

static bool is_about_something_else(const char *line, const char *name) {
    return has_other_word(line, name, " best max min highest lowest initial target ") ||
           has_other_word(line, name, " train ") || strstr(line, "%|") ||
           (has_other_word(line, name, " step epoch iter iteration batch ") &&
            !has_word(line, " final "));
}

/* Returns where the pattern's group of that number starts, or NULL. Takes `pattern`. */
static const char *find_group(const char *line, char *pattern, size_t group) {
    regex_t compiled;
    regmatch_t groups[12];
    bool found = regcomp(&compiled, pattern, REG_EXTENDED) == 0;
    if (found) {
        found = regexec(&compiled, line, group + 1, groups, 0) == 0;
        regfree(&compiled);
    }
    free(pattern);
    return found ? line + groups[group].rm_so : NULL;
}

/* "test_acc=0.9", "accuracy on the 10000 test images: 90", or "90% accuracy". */
static const char *find_number(const char *line, const char *name) {
    AUTO(text) words = {0};
    for (const char *at = name; *at; at++) {
        text_add_bytes(&words, strchr(LETTERS "0123456789", *at) ? at : ".", 1);
    }
    const char *number = find_group(
        line,
        string_printf(
            "(^|[^a-z0-9_]|test_|final_|eval_)%s"
            "([]\"' (%%)]*(:|=| is| was| of| )| (on|of|in|over|after) [^:=,]*(:|=| is| was))"
            "[ \t]*(tensor[(]|np.float..[(])?" NUMBER "([^a-z]|$)",
            text_string(&words)),
        7);
    if (!number) {
        number = find_group(line, string_printf(NUMBER " ?%% (test )?%s", text_string(&words)), 1);
    }
    return number;
}

static bool rounds_to(double value, const char *number) {
    char *end = NULL;
    const double stated = strtod(number, &end);
    const char *point = memchr(number, '.', (size_t)(end - number));
    const char *exponent = memchr(number, 'e', (size_t)(end - number));
    const double decimals = point ? (double)strspn(point + 1, "0123456789") : 0;
    const double unit = pow(10, (exponent ? strtod(exponent + 1, NULL) : 0) - decimals);
    return fabs(stated - value) <= fmax(0.51 * unit, 1e-6 * fabs(value));
}

statement stated_metric(const char *line, const char *name, double value) {
    AUTO_FREE char *lower = string_lower(string_copy(line));
    AUTO_FREE char *wanted = string_lower(string_copy(name));
    AUTO_FREE char *start = string_slice(wanted, strspn(wanted, LETTERS));
    const char *number = strstr(lower, start) && !is_about_something_else(lower, wanted)
                             ? find_number(lower, wanted)
                             : NULL;
    const bool agrees = number && (rounds_to(value, number) || rounds_to(100 * value, number) ||
                                   rounds_to(value / 100, number));
    return !number ? STATES_NOTHING : agrees ? STATES_THE_SAME : STATES_ANOTHER;
}
