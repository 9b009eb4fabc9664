#include "render/tables.h"

#include "analysis/comparisons.h"
#include "analysis/energies.h"
#include "base/memory.h"
#include "render/print.h"

#include <math.h>

ablate_status tables_print_plan(FILE *out, const char *folder, const records_store *store,
                                const json_t *stored, grid_format format, ablate_error *error) {
    results *subject = results_new(stored, store);
    energies_read(subject, folder);
    if (print_is_data(format)) {
        results_drop_labels(subject);
    }
    const ablate_status status = print_tables(out, subject, &(print_request){format}, error);
    results_free(subject);
    return status;
}

void tables_choose_finalists(bool *chosen, const records_store *store, const json_t *stored) {
    results *subject = results_new(stored, store);
    selection_finalists(chosen, subject);
    results_free(subject);
}

void tables_find_imprecise(bool *wanted, const records_store *store, const json_t *stored,
                           const seed_list *seeds, double target_se) {
    results *subject = results_new(stored, store);
    results_keep_seeds(subject, seeds);
    comparisons found = comparisons_new(subject, metric_of(subject, metric_headline(subject)), NAN);
    for (size_t i = 0; i < subject->setting_count; i++) {
        wanted[i] = false;
    }
    for (size_t i = 0; i < found.main.count; i++) {
        const comparison_row *row = &found.main.rows[i];
        const size_t own = (size_t)(row->setting - subject->settings);
        /* A lone setting has no difference, so the target is for its mean. */
        const bool lone = found.main.count == 1;
        const size_t other = lone ? own : row->comparison.versus;
        const double se =
            lone ? stats_mean(row->sample->summary).se : row->comparison.difference.se;
        if (other != NO_SETTING && found.main.analysis.samples[other].summary.n > 0 &&
            row->sample->summary.n > 0 && !(se <= target_se)) {
            wanted[own] = wanted[other] = true;
        }
    }
    comparisons_free(&found);
    results_free(subject);
}
