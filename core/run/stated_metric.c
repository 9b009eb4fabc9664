#include "run/stated_metric.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/text.h"

#include <math.h>
#include <regex.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyz"
#define NUMBER "(-?[0-9]*[.]?[0-9]+(e[-+]?[0-9]+)?|nan|inf)"
#define END_WORDS " final test result results "
#define FILLERS " the a with reached achieved got info "

/* Of the line's first `limit` bytes, which are in lower case. `words` has a space on both sides of
 * each, and NULL stands for all. */
static size_t count_words(const char *line, size_t limit, const char *words) {
    size_t count = 0;
    for (const char *at = line; *(at += strcspn(at, LETTERS)) && (size_t)(at - line) < limit;) {
        const size_t length = strspn(at, LETTERS);
        AUTO_FREE char *word = string_printf(" %.*s ", (int)length, at);
        count += !words || strstr(words, word);
        at += length;
    }
    return count;
}

static bool has_word(const char *line, const char *words) {
    return count_words(line, SIZE_MAX, words) > 0;
}

static bool has_other_word(const char *line, const char *name, const char *words) {
    return has_word(line, words) && !has_word(name, words);
}

static bool is_about_something_else(const char *line, const char *name) {
    return has_other_word(line, name, " best max min highest lowest initial before target ") ||
           has_other_word(line, name, " train class ") || strstr(line, "%|") ||
           (has_other_word(line, name, " step epoch iter iteration batch ") &&
            !has_word(line, " final "));
}

/* Any other word before the name makes it another quantity: "top-5 accuracy", "teacher accuracy".
 * The clause starts after a logger's prefix or a sentence's end. */
static bool is_unqualified(const char *line, const char *name_at) {
    const char *clause = name_at;
    while (clause > line && !strchr(":,;|]", clause[-1]) &&
           !(strchr(".!-", clause[-1]) && *clause == ' ')) {
        clause--;
    }
    const size_t length = (size_t)(name_at - clause);
    return count_words(clause, length, END_WORDS FILLERS) == count_words(clause, length, NULL);
}

enum { MOST_GROUPS = 12 };

/* Takes `pattern`. */
static bool match(regmatch_t groups[MOST_GROUPS], const char *line, char *pattern) {
    regex_t compiled;
    bool found = regcomp(&compiled, pattern, REG_EXTENDED) == 0;
    if (found) {
        found = regexec(&compiled, line, MOST_GROUPS, groups, 0) == 0;
        regfree(&compiled);
    }
    free(pattern);
    return found;
}

/* "test_acc=0.9", "accuracy on the 10000 test images: 90", or "90% accuracy". */
static const char *find_number(const char *line, const char *name) {
    AUTO(text) words = {0};
    for (const char *at = name; *at; at++) {
        text_add_bytes(&words, strchr(LETTERS "0123456789", *at) ? at : ".", 1);
    }
    regmatch_t groups[MOST_GROUPS];
    if (match(groups, line,
              string_printf("(^|[^a-z0-9_]|test_|final_)%s([]\"' (%%)]*(:|=| is| was| of| )|"
                            "( (on|of|in|over) [^:=,]*test| after )[^:=,]*(:|=| is| was))"
                            "[ \t]*(tensor[(]|np.float..[(])?" NUMBER "([^a-z]|$)",
                            text_string(&words)))) {
        return is_unqualified(line, line + groups[1].rm_eo) ? line + groups[8].rm_so : NULL;
    }
    return match(groups, line, string_printf(NUMBER " ?%% (test )?%s", text_string(&words))) &&
                   is_unqualified(line, line + groups[1].rm_so)
               ? line + groups[1].rm_so
               : NULL;
}

/* A program may round or cut off, and print a share as a percentage. */
static bool agrees(double value, const char *number) {
    char *end = NULL;
    const double stated = strtod(number, &end);
    const char *point = memchr(number, '.', (size_t)(end - number));
    const char *exponent = memchr(number, 'e', (size_t)(end - number));
    const double decimals = point ? (double)strspn(point + 1, "0123456789") : 0;
    const double unit = pow(10, (exponent ? strtod(exponent + 1, NULL) : 0) - decimals);
    const double forms[] = {value, 100 * value, value / 100};
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        found = found || fabs(stated - forms[i]) <= 1e-6 * fabs(forms[i]) ||
                fabs(stated - forms[i]) <= 0.51 * unit ||
                (forms[i] > stated && forms[i] < stated + unit && stated > 0);
    }
    return found;
}

/* Standard error is in no known order with the JSON, and often logs the steps. So a line there must
 * say that it is the end, or be an object. One that follows the JSON may also be bare. */
static bool is_a_result(const char *line, const char *name, bool follows) {
    if (has_other_word(line, name, END_WORDS) || has_word(line, " final ")) {
        return true;
    }
    return follows ? strncmp(line, name, strlen(name)) == 0 : *line == '{';
}

statement stated_metric(const char *line, bool follows, const char *name, const json_t *report) {
    AUTO_FREE char *lower = string_lower(string_copy(line));
    AUTO_FREE char *wanted = string_lower(string_copy(name));
    AUTO_FREE char *start = string_slice(wanted, strspn(wanted, LETTERS));
    const char *number = strstr(lower, start) && is_a_result(lower, wanted, follows) &&
                                 !is_about_something_else(lower, wanted)
                             ? find_number(lower, wanted)
                             : NULL;
    if (!number) {
        return STATES_NOTHING;
    }
    /* "Test loss" may repeat the object's test_loss, beside its loss. */
    FOR_EACH_MEMBER (other, value, report) {
        if (strstr(other, name) && json_is_number(value) &&
            agrees(json_number_value(value), number)) {
            return STATES_THE_SAME;
        }
    }
    return STATES_ANOTHER;
}
