/* The report: one HTML page that holds its figures, and has no script and no link outside. */
#ifndef ABLATE_RENDER_PAGE_H
#define ABLATE_RENDER_PAGE_H

#include "base/grid.h"
#include "render/figures.h"

/* `costs` ends with NULL. `name` heads the page if the plan has none. The same comparisons always
 * give the same bytes. */
ablate_status page_save(const char *path, const comparisons *found, const figures *drawn,
                        grid *const *costs, const char *name, ablate_error *error);

#endif
