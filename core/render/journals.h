/* Tables from journals (see store/journal.h). A row never mixes two runs or two devices. */
#ifndef ABLATE_RENDER_JOURNALS_H
#define ABLATE_RENDER_JOURNALS_H

#include "render/print.h"

bool journals_have_part(table_part part);

/* Such a part of an array of journals of its kind, as a new grid. */
grid *journals_view(table_part part, const json_t *journals);

/* One such part of run folders as a new grid, or NULL if nothing is recorded. Of the passes on one
 * type of device only the newest is shown, unless `older`. `device` may be NULL. */
grid *journals_table(table_part part, const char *const *folders, size_t count, bool older,
                     const char *device);
ablate_status journals_print(FILE *out, const char *const *folders, size_t count, bool older,
                             const print_request *request, ablate_error *error);

#endif
