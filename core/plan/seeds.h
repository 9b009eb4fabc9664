/* Lists of seeds. */
#ifndef ABLATE_PLAN_SEEDS_H
#define ABLATE_PLAN_SEEDS_H

#include "plan/overrides.h"

enum { PLAN_MOST_SEEDS = 100000 };

/* In the order written, without repeats, each at most INT64_MAX. */
typedef struct seed_list {
    uint64_t *items;
    size_t count;
} seed_list;

/* Reads a count (0 up), a range (301..306), or a list of seeds and ranges. `is_count` may be NULL.
 * Free the list whatever the outcome. */
ablate_status seeds_parse(seed_list *seeds, bool *is_count, const assignment *item,
                          ablate_error *error);

/* The same for the text of --seeds. */
ablate_status seeds_parse_flag(seed_list *seeds, const char *written, ablate_error *error);

void seeds_append(seed_list *seeds, const seed_list *more);
bool seeds_equal(const seed_list *a, const seed_list *b);
void seeds_sort(seed_list *seeds);
bool seeds_contain(const seed_list *sorted, uint64_t seed);
/* `count` seeds from `first` up that are not in `sorted`. */
seed_list seeds_unused(const seed_list *sorted, uint64_t first, size_t count);
void seed_list_free(seed_list *seeds);

/* Such as "0..49" or "1, 5, 7..9", for the caller to free. */
char *seeds_text(const seed_list *seeds);

#endif
