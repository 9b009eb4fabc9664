/* The report: one HTML page that holds its figures, and has no script and no link outside. */
#ifndef ABLATE_RENDER_PAGE_H
#define ABLATE_RENDER_PAGE_H

#include "render/figures.h"
#include "render/print.h"

/* Of the request's first metric. */
report report_new(const results *all, const print_request *request);
void report_free(report *self);

/* `costs` ends with NULL. `name` heads the page if the plan has none. The same results always
 * give the same bytes. */
ablate_status page_save(const char *path, const report *shown, const figures *drawn,
                        grid *const *costs, const char *name, ablate_error *error);

#endif
