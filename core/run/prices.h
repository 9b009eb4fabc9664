/* What a second of each type of device costs; docs/cost.md describes the file. */
#ifndef ABLATE_RUN_PRICES_H
#define ABLATE_RUN_PRICES_H

#include "base/number.h"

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

#endif
