#include "tables/tables.h"

#include "base/memory.h"
#include "tables/findings.h"
#include "tables/print.h"

#include <math.h>

ablate_status tables_print_plan(FILE *out, const records_store *store, const json_t *plan,
                                grid_format format, ablate_error *error) {
    study *subject = study_new(plan, store);
    const ablate_status status = print_tables(out, subject, &(print_request){format}, error);
    study_free(subject);
    return status;
}

ablate_status tables_choose_finalists(bool *chosen, const records_store *store, const json_t *plan,
                                      ablate_error *error) {
    (void)error;
    study *subject = study_new(plan, store);
    selection_finalists(chosen, subject);
    study_free(subject);
    return ABLATE_OK;
}

ablate_status tables_find_imprecise(bool *wanted, const records_store *store, const json_t *plan,
                                    const uint64_t *seeds, size_t seed_count, double target_se,
                                    ablate_error *error) {
    (void)error;
    study *subject = study_new(plan, store);
    study_keep_seeds(subject, &(seed_list){(uint64_t *)seeds, seed_count}, true);
    findings found = findings_new(subject, metric_of(subject, metric_headline(subject)), NAN);
    for (size_t i = 0; i < subject->setting_count; i++) {
        wanted[i] = false;
    }
    for (size_t i = 0; i < found.main.count; i++) {
        const finding *row = &found.main.rows[i];
        const size_t versus = row->comparison.versus;
        /* A lone setting has no difference, so the target is for its mean. */
        const double se = found.main.count == 1 ? stats_mean(row->sample->summary).se
                                                : row->comparison.difference.se;
        const bool measurable = versus == NO_SETTING
                                    ? found.main.count == 1
                                    : found.main.analysis.samples[versus].summary.n > 0;
        if (measurable && row->sample->summary.n > 0 && !(se <= target_se)) {
            wanted[row->setting - subject->settings] = true;
            wanted[versus == NO_SETTING ? (size_t)(row->setting - subject->settings) : versus] =
                true;
        }
    }
    findings_free(&found);
    study_free(subject);
    return ABLATE_OK;
}
