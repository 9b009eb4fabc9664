/* The tables of time, energy and money, which come from the journals of run folders. */
#ifndef ABLATE_COST_COST_TABLES_H
#define ABLATE_COST_COST_TABLES_H

#include "analysis/sources.h"
#include "base/grid.h"

typedef struct cost_tables {
    grid **tables; /* those of which anything is recorded, and then NULL */
    size_t count;
} cost_tables;

/* `read` came from `request`. `device` may be NULL. A bad price file costs only its own table, and
 * is reported on standard error. */
cost_tables cost_tables_gather(const sources *read, const sources_request *request,
                               const char *device);
void cost_tables_free(cost_tables *self);

#endif
