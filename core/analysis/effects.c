#include "analysis/effects.h"

#include "base/members.h"
#include "base/memory.h"

#include <math.h>

enum { MOST_FACTORS = 16 };

/* The settings of one sweep point. Bit f of a cell's number says that factor f is toggled. */
typedef struct cube {
    const plan *design;
    size_t cell_count;
    const sample **cells;
    const char *point;
} cube;

static size_t order_of(size_t cell) {
    return (size_t)__builtin_popcountll(cell);
}

/* NO_SETTING for a setting outside the factorial. */
static size_t cell_of(const plan *design, const results_setting *setting) {
    size_t cell = 0;
    for (size_t f = 0; f < design->factor_count; f++) {
        cell |= (size_t)strings_contain(&setting->planned->toggled, design->factors[f].name) << f;
    }
    const bool inside = cell > 0 || string_equal(setting->arm, design->reference);
    return inside && !setting->untuned && !setting->foreign && !setting->hidden ? cell : NO_SETTING;
}

/* Fills `values` with each cell's result for the seed. Seeds must be asked for in rising order. */
static bool gather(double *values, size_t *positions, const cube *self, uint64_t seed) {
    for (size_t cell = 0; cell < self->cell_count; cell++) {
        const sample *analysed = self->cells[cell];
        size_t *at = &positions[cell];
        while (analysed && *at < analysed->summary.n && analysed->trials[*at]->seed < seed) {
            ++*at;
        }
        if (!analysed || *at == analysed->summary.n || analysed->trials[*at]->seed != seed) {
            return false;
        }
        values[cell] = analysed->values[*at];
    }
    return true;
}

/* Yates's algorithm: along each factor, the pair of results becomes its mean and its difference. */
static void results_to_effects(double *values, size_t cell_count) {
    for (size_t bit = 1; bit < cell_count; bit *= 2) {
        for (size_t cell = 0; cell < cell_count; cell++) {
            if (!(cell & bit)) {
                const double without = values[cell];
                const double with = values[cell | bit];
                values[cell] = (with + without) / 2;
                values[cell | bit] = with - without;
            }
        }
    }
}

static char *name_of(const cube *self, size_t cell) {
    text name = {0};
    for (size_t f = 0; f < self->design->factor_count; f++) {
        const char *label = self->design->factors[f].label;
        if (cell & ((size_t)1 << f)) {
            text_printf(&name, "%s%s", name.length ? " \u00d7 " : "", label ? label : "?");
        }
    }
    return text_take(&name);
}

static int by_order_and_size(const void *left, const void *right) {
    const effect *a = left;
    const effect *b = right;
    if (a->order != b->order) {
        return a->order < b->order ? -1 : 1;
    }
    const double of_a = fabs(a->estimate.value);
    const double of_b = fabs(b->estimate.value);
    return (of_a < of_b) - (of_a > of_b);
}

static void add_effects(effect_list *list, const cube *self) {
    const sample *corner = self->cells[0];
    const size_t most_seeds = corner ? corner->summary.n : 0;
    AUTO_FREE double *by_seed = memory_new(most_seeds, self->cell_count * sizeof *by_seed);
    AUTO_FREE size_t *positions = memory_new(self->cell_count, sizeof *positions);
    size_t seeds = 0;
    double magnitude = 0;
    for (size_t i = 0; i < most_seeds; i++) {
        double *values = &by_seed[seeds * self->cell_count];
        if (gather(values, positions, self, corner->trials[i]->seed)) {
            results_to_effects(values, self->cell_count);
            magnitude = fmax(magnitude, fabs(values[0]));
            seeds++;
        }
    }
    const size_t first = list->count;
    const bool all_orders = self->design->factor_count <= EFFECTS_ALL_ORDERS_UP_TO;
    AUTO_FREE double *values = memory_new(seeds, sizeof *values);
    for (size_t cell = 1; cell < self->cell_count; cell++) {
        if (all_orders || order_of(cell) <= 2) {
            for (size_t i = 0; i < seeds; i++) {
                values[i] = by_seed[(i * self->cell_count) + cell];
            }
            const double operands = ldexp(magnitude, (int)order_of(cell));
            const stats_summary summary = stats_summarize_derived(values, seeds, operands);
            const stats_estimate mean = stats_mean(summary);
            *ARRAY_PUSH(list->items, list->count) =
                (effect){name_of(self, cell), self->point, order_of(cell), seeds, mean, mean.p};
        }
    }
    if (list->count > first) {
        qsort(&list->items[first], list->count - first, sizeof(effect), by_order_and_size);
    }
}

/* The cubes in the order of their points. */
static cube *fill_cubes(size_t *count, const analysis *analysed) {
    const results *subject = analysed->results;
    const size_t cell_count = (size_t)1 << subject->plan->factor_count;
    cube *cubes = NULL;
    json_auto_t *by_point = json_object();
    for (size_t i = 0; i < subject->setting_count; i++) {
        const size_t cell = cell_of(subject->plan, &subject->settings[i]);
        const char *point = subject->settings[i].point_label;
        if (cell == NO_SETTING) {
            continue;
        }
        const size_t index = members_enumerate(by_point, point);
        cube *owner = cubes && index < *count ? &cubes[index] : NULL;
        if (!owner) {
            owner = ARRAY_PUSH(cubes, *count);
            *owner = (cube){subject->plan, cell_count,
                            (const sample **)memory_new(cell_count, sizeof(void *)), point};
        }
        owner->cells[cell] = &analysed->samples[i];
    }
    return cubes;
}

effect_list effects_estimate(const analysis *analysed) {
    const results *subject = analysed->results;
    const char *design = subject->plan->design;
    effect_list list = {0};
    if (!design || !string_equal(design, "factorial") || !subject->reference ||
        subject->plan->factor_count > MOST_FACTORS) {
        return list;
    }
    size_t cube_count = 0;
    AUTO_FREE cube *cubes = fill_cubes(&cube_count, analysed);
    for (size_t i = 0; i < cube_count; i++) {
        add_effects(&list, &cubes[i]);
        free((void *)cubes[i].cells);
    }

    if (list.items) {
        correct_family(&list.items->p_holm, list.count, sizeof(effect));
    }
    return list;
}

void effects_free(effect_list *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].name);
    }
    free(self->items);
    *self = (effect_list){0};
}
