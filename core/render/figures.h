/* The figures of the results. They draw the tables' comparisons, and estimate nothing in another
 * way. */
#ifndef ABLATE_RENDER_FIGURES_H
#define ABLATE_RENDER_FIGURES_H

#include "analysis/workloads.h"
#include "render/print.h"
#include "render/svg.h"

typedef struct figure_list {
    figure *items;
    size_t count;
} figure_list;

typedef enum figure_topic {
    TOPIC_WORKLOADS,
    TOPIC_SPEEDUP,
    TOPIC_EFFECTS,
    TOPIC_SWEEP,
    TOPIC_SEEDS,
    TOPIC_TIME,
    TOPIC_CURVES,
    TOPIC_COUNT,
} figure_topic;

typedef struct figures {
    figure_list of[TOPIC_COUNT];
} figures;

/* What a report shows. */
typedef struct report {
    const results *all;
    comparisons *parts; /* one for each workload, and again for each further folder */
    size_t part_count;
    workload_list *workloads; /* one for each folder */
    size_t folder_count;
} report;

/* Learning curves are looked for in `folders`, which ends with NULL. */
figures figures_draw(const report *shown, const char *const *folders);
void figures_free(figures *self);
/* Writes FOLDER/NAME.svg for each. */
ablate_status figures_save(const figures *self, const char *folder, ablate_error *error);

/* The rest is for the plots. */

/* Takes over the three strings. The figure stays in place until the next is added. */
figure *figure_add(figure_list *list, char *name, char *title, char *caption);

/* The rows in the table's order if there is a baseline, else the best first. The caller frees the
 * array. */
const comparison_row **rank_rows(const comparison_list *list);

/* Each adds nothing where the results has nothing to show. */
void plot_differences(figure_list *out, const comparison_list *list);
void plot_factorial(figure_list *out, const comparisons *found);
void plot_seeds(figure_list *out, const comparison_list *list);
void plot_sweep_curves(figure_list *out, const comparisons *found);
void plot_heat_maps(figure_list *out, const comparisons *found);
void plot_search_progress(figure_list *out, const comparisons *found);
void plot_speedup(figure_list *out, const workload_result *own);
void plot_workloads(figure_list *out, const workload_list *all);
void plot_time(figure_list *out, const comparisons *found);
void plot_learning_curves(figure_list *out, const comparisons *found, const char *const *folders);

/* The report: one HTML page that holds its figures, and has no script and no link outside. */

/* Of the request's first metric. */
report report_new(const results *all, const print_request *request);
void report_free(report *self);

/* `costs` ends with NULL. `name` heads the page if the plan has none. The same results always
 * give the same bytes. */
ablate_status page_save(const char *path, const report *shown, const figures *drawn,
                        grid *const *costs, const char *name, ablate_error *error);

#endif
