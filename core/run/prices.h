/* What a second of each type of device costs, and budgets. docs/cost.md describes the file. */
#ifndef ABLATE_RUN_PRICES_H
#define ABLATE_RUN_PRICES_H

#include "base/number.h"
#include "base/text.h"

#include <ablate/plugin.h>

typedef struct price {
    char *device;
    double per_second;
} price;

typedef struct price_list {
    char *path, *date, *currency;
    price *items;
    size_t count;
} price_list;

/* The file in force, for the caller to free: ABLATE_PRICES, the user's own, or the shipped one. */
char *prices_path(void);
/* Reads it. Free `self` whatever the outcome. */
ablate_status prices_read(price_list *self, ablate_error *error);
/* Accepts a zeroed list. */
void price_list_free(price_list *self);

/* NaN for a device that is not listed under just that name, letter case aside. */
double prices_per_second(const price_list *self, const char *device);

/* The name under which a trial's device is priced; a command may have run on an unknown one. */
const char *priced_name(const char *device);
/* Three digits or whole cents, whichever is finer, and never an exponent. */
number_text show_money(double amount);

/* A limit on a run, in time or in money. A zeroed one is no limit. */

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
