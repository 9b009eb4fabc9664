/* A limit on a run, in time or in money. A zeroed one is no limit. */
#ifndef ABLATE_RUN_BUDGET_H
#define ABLATE_RUN_BUDGET_H

#include "base/text.h"
#include "run/prices.h"

typedef struct budget {
    double amount;     /* seconds, or money if there are prices */
    price_list prices; /* read only for money */
} budget;

/* "90 s", "2 h", or "5 USD" in the price file's currency; NULL for none. Free `self` whatever the
 * outcome. */
ablate_status budget_parse(budget *self, const char *written, ablate_error *error);
void budget_free(budget *self);

/* How long it lasts, perhaps INFINITY, while all of `devices` (a type for each) are paid for. Money
 * cannot limit a device without a price: that is ABLATE_BAD_INPUT. */
ablate_status budget_seconds(double *seconds, const budget *self, const strings *devices,
                             ablate_error *error);

#endif
