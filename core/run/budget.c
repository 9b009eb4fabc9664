#include "run/budget.h"

#include "base/status.h"

#include <math.h>

ablate_status budget_parse(budget *self, const char *written, ablate_error *error) {
    *self = (budget){0};
    if (!written || (number_parse_seconds(written, &self->amount) && self->amount > 0)) {
        return ABLATE_OK;
    }
    TRY(prices_read(&self->prices, error));
    const char *currency = self->prices.currency;
    const char *dollars = string_equal_fold(currency, "USD") ? string_after(written, "$") : NULL;
    const char *unit = number_parse_start(dollars ? dollars : written, &self->amount);
    if (!unit || !string_equal_fold(unit, dollars ? "" : currency) || self->amount <= 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--budget takes a time or a sum above 0, such as 90s, 10min, 2h or "
                           "0.5%s, not '%.80s'",
                           currency, written);
    }
    return ABLATE_OK;
}

void budget_free(budget *self) {
    price_list_free(&self->prices);
}

ablate_status budget_seconds(double *seconds, const budget *self, const strings *devices,
                             ablate_error *error) {
    *seconds = self->amount > 0 ? self->amount : INFINITY;
    if (!self->prices.path) {
        return ABLATE_OK;
    }
    double per_second = 0;
    for (size_t i = 0; i < devices->count; i++) {
        per_second += prices_per_second(&self->prices, devices->items[i]);
        if (isnan(per_second)) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "--budget: %s has no [device.%s]; add its price, or give a time",
                               self->prices.path, devices->items[i]);
        }
    }
    *seconds = per_second > 0 ? self->amount / per_second : INFINITY;
    return ABLATE_OK;
}
