#include "base/suggest.h"

#include "base/memory.h"

#include <string.h>

enum { LONGEST_NAME = 96, MOST_LISTED = 16 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* Insertions, deletions, changes and swaps of neighbours: optimal string alignment. */
static size_t edit_distance(const char *a, const char *b) {
    const size_t rows = strnlen(a, LONGEST_NAME);
    const size_t columns = strnlen(b, LONGEST_NAME);
    unsigned char cost[LONGEST_NAME + 1][LONGEST_NAME + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i && j) {
                best = least(least(cost[i - 1][j], cost[i][j - 1]) + 1,
                             cost[i - 1][j - 1] + (size_t)(a[i - 1] != b[j - 1]));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
                best = least(best, cost[i - 2][j - 2] + 1U);
            }
            cost[i][j] = (unsigned char)best;
        }
    }
    return cost[rows][columns];
}

const char *suggest_nearest(const char *name, const strings *candidates) {
    AUTO_FREE char *typed = string_lower(string_slice(name, strnlen(name, LONGEST_NAME)));
    const size_t tolerance = least((strlen(typed) + 2) / 3, 3);
    const char *nearest = NULL;
    size_t best = tolerance + 2;
    for (size_t i = 0; i < candidates->count; i++) {
        AUTO_FREE char *valid = string_lower(string_copy(candidates->items[i]));
        size_t distance = edit_distance(typed, valid);
        if (distance > tolerance) {
            /* A part of a name, as "smoothing" for "label_smoothing", ranks after every typo. */
            const bool part = least(strlen(typed), strlen(valid)) >= 4 &&
                              (strstr(valid, typed) || strstr(typed, valid));
            distance = tolerance + (part ? 1 : 2);
        }
        if (distance < best) {
            best = distance;
            nearest = candidates->items[i];
        }
    }
    return nearest;
}

char *suggest_hint(const char *name, const strings *candidates) {
    const char *nearest = suggest_nearest(name, candidates);
    if (nearest) {
        return string_printf("; did you mean '%s'?", nearest);
    }
    text hint = {0};
    for (size_t i = 0; i < least(candidates->count, MOST_LISTED); i++) {
        text_printf(&hint, "%s%s", i ? ", " : "; choose from ", candidates->items[i]);
    }
    if (candidates->count > MOST_LISTED) {
        text_printf(&hint, " and %zu more", candidates->count - MOST_LISTED);
    }
    return text_take(&hint);
}

ablate_status suggest_refuse(const char *complaint, const char *name, const strings *candidates,
                             ablate_error *error) {
    AUTO_FREE char *hint = suggest_hint(name, candidates);
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s '%.80s'%s", complaint, name, hint);
}

int suggest_find(const char *name, strings candidates, const char *complaint, ablate_error *error) {
    int found = (int)candidates.count - 1;
    while (found >= 0 && !string_equal_fold(candidates.items[found], name)) {
        found--;
    }
    if (found < 0) {
        (void)suggest_refuse(complaint, name, &candidates, error);
    }
    strings_free(&candidates);
    return found;
}
