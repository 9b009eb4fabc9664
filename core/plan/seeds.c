#include "plan/seeds.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "plan/syntax.h"

#include <inttypes.h>
#include <string.h>

static bool read_seed(int64_t *seed, const char **at) {
    const size_t length = strspn(*at, "0123456789");
    AUTO_FREE char *digits = string_slice(*at, length);
    /* A leading zero is what is left of "1,000". */
    const bool read = number_parse_int(digits, seed) && (length == 1 || *digits != '0');
    *at += length + strspn(*at + length, " \t");
    return read;
}

static ablate_status add_range(seed_list *seeds, int64_t first, int64_t last,
                               const assignment *item, ablate_error *error) {
    if ((uint64_t)(last - first) >= PLAN_MOST_SEEDS - seeds->count) {
        return refuse(error, item->at, "%s: over the limit of %d seeds", item->key,
                      PLAN_MOST_SEEDS);
    }
    for (uint64_t seed = (uint64_t)first; seed <= (uint64_t)last; seed++) {
        *ARRAY_PUSH(seeds->items, seeds->count) = seed;
    }
    return ABLATE_OK;
}

static ablate_status refuse_form(const assignment *item, ablate_error *error) {
    return refuse(error, item->at,
                  "%s: expected a count (50), a rising range (301..306) or a list (1, 2, 5) of "
                  "whole numbers, not '%.80s'",
                  item->key, item->value);
}

static ablate_status read_list(seed_list *seeds, const char *at, const assignment *item,
                               ablate_error *error) {
    do {
        int64_t first = 0;
        bool read = read_seed(&first, &at);
        int64_t last = first;
        if (read && string_after(at, "..")) {
            at += 2 + strspn(at + 2, " \t");
            read = read_seed(&last, &at) && first <= last;
        }
        TRY(read ? add_range(seeds, first, last, item, error) : refuse_form(item, error));
        at += strspn(at, ", \t");
    } while (*at);
    return ABLATE_OK;
}

static ablate_status refuse_repeats(const seed_list *seeds, const assignment *item,
                                    ablate_error *error) {
    AUTO(seed_list) sorted = {0};
    seeds_append(&sorted, seeds);
    seeds_sort(&sorted);
    for (size_t i = 1; i < sorted.count; i++) {
        if (sorted.items[i] == sorted.items[i - 1]) {
            return refuse(error, item->at,
                          "%s: duplicate seed %" PRIu64 ", which would count twice", item->key,
                          sorted.items[i]);
        }
    }
    return ABLATE_OK;
}

ablate_status seeds_parse(seed_list *seeds, bool *is_count, const assignment *item,
                          ablate_error *error) {
    AUTO_FREE char *written = string_trim(syntax_unquote(item->value));
    int64_t count = 0;
    const bool counted = number_parse_int(written, &count);
    if (counted && count <= 0) {
        return refuse(error, item->at,
                      "%s: a count must be at least 1, not %.30s; the single seed 0 is 0..0",
                      item->key, written);
    }
    if (is_count) {
        *is_count = counted;
    }
    TRY(counted ? add_range(seeds, 0, count - 1, item, error)
                : read_list(seeds, written, item, error));
    return refuse_repeats(seeds, item, error);
}

ablate_status seeds_parse_flag(seed_list *seeds, const char *written, ablate_error *error) {
    const assignment flag = {.key = "seeds", .value = (char *)written, .at.file = "--seeds"};
    return seeds_parse(seeds, NULL, &flag, error);
}

void seeds_append(seed_list *seeds, const seed_list *more) {
    for (size_t i = 0; i < more->count; i++) {
        *ARRAY_PUSH(seeds->items, seeds->count) = more->items[i];
    }
}

bool seeds_equal(const seed_list *a, const seed_list *b) {
    return a->count == b->count &&
           (!a->count || memcmp(a->items, b->items, a->count * sizeof *a->items) == 0);
}

static int compare_seeds(const void *left, const void *right) {
    const uint64_t a = *(const uint64_t *)left;
    const uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void seeds_sort(seed_list *seeds) {
    if (seeds->items) {
        qsort(seeds->items, seeds->count, sizeof *seeds->items, compare_seeds);
    }
}

bool seeds_contain(const seed_list *sorted, uint64_t seed) {
    return sorted->items &&
           bsearch(&seed, sorted->items, sorted->count, sizeof seed, compare_seeds);
}

seed_list seeds_unused(const seed_list *sorted, uint64_t first, size_t count) {
    seed_list unused = {0};
    for (uint64_t next = first; unused.count < count; next++) {
        const uint64_t seed = next & (uint64_t)INT64_MAX;
        if (!seeds_contain(sorted, seed)) {
            *ARRAY_PUSH(unused.items, unused.count) = seed;
        }
    }
    return unused;
}

void seed_list_free(seed_list *seeds) {
    free(seeds->items);
    *seeds = (seed_list){0};
}

char *seeds_text(const seed_list *seeds) {
    text list = {0};
    for (size_t first = 0; first < seeds->count;) {
        size_t last = first;
        while (last + 1 < seeds->count && seeds->items[last + 1] == seeds->items[last] + 1) {
            last++;
        }
        text_printf(&list, "%s%" PRIu64, first ? ", " : "", seeds->items[first]);
        if (last > first || seeds->count == 1) {
            text_printf(&list, "..%" PRIu64, seeds->items[last]);
        }
        first = last + 1;
    }
    return text_take(&list);
}
