/* The tables of time, energy and money, which come from the journals of run folders. */
#ifndef ABLATE_COST_COST_TABLES_H
#define ABLATE_COST_COST_TABLES_H

#include "base/grid.h"
#include "analysis/sources.h"

typedef struct bill {
    grid **tables; /* those of which anything is recorded */
    size_t count;
} bill;

/* `read` came from `request`. `device` may be NULL. A bad price file costs only its own table, and
 * is reported to `messages`. */
bill bill_gather(const sources *read, const sources_request *request, const char *device,
                 FILE *messages);
void bill_free(bill *self);

#endif
