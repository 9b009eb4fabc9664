#include "analysis/decisions.h"

#include "analysis/comparisons.h"
#include "base/memory.h"

#include <math.h>
#include <string.h>

/* A change that does nothing has no variance, however many seeds it gets. */
enum { ENOUGH_IDENTICAL_SEEDS = 10 };

void decide_finalists(bool *chosen, const plan *design, const records_store *store) {
    AUTO_POINTER(results) *all = results_new(design, store);
    selection_all_finalists(chosen, all);
}

static bool is_precise(const comparison_row *row, stats_estimate estimate, double target_se,
                       bool last) {
    if (row->comparison.identical) {
        return last || row->comparison.pair_count >= ENOUGH_IDENTICAL_SEEDS;
    }
    /* The last look stops in any case, so it needs no margin. */
    return last ? estimate.se > 0 && estimate.se <= target_se
                : stats_precise_enough(estimate, target_se);
}

static void want_imprecise(bool *wanted, const results *subject, bool last) {
    AUTO(comparisons) found =
        comparisons_new(subject, metric_of(subject, metric_headline(subject)), NAN);
    for (size_t i = 0; i < found.main.count; i++) {
        const comparison_row *row = &found.main.rows[i];
        const size_t own = (size_t)(row->setting - subject->settings);
        /* A lone setting has no difference, so the target is for its mean. */
        const bool lone = found.main.count == 1;
        const size_t other = lone ? own : row->comparison.versus;
        const stats_estimate estimate =
            lone ? stats_mean(row->sample->summary) : row->comparison.difference;
        if (other != NO_SETTING && found.main.analysis.samples[other].summary.n > 0 &&
            row->sample->summary.n > 0 &&
            !is_precise(row, estimate, subject->plan->target_se, last)) {
            wanted[own] = wanted[other] = true;
        }
    }
}

void decide_more_seeds(bool *wanted, const plan *design, const records_store *store, bool last) {
    AUTO_POINTER(results) *all = results_new(design, store);
    memset(wanted, 0, design->setting_count * sizeof *wanted);
    for (size_t i = 0; i < results_section_count(all); i++) {
        AUTO_POINTER(results) *section = results_of_section(all, i);
        want_imprecise(wanted, section, last);
    }
}
