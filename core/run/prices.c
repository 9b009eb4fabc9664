#include "run/prices.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "plan/ini_file.h"
#include "plan/syntax.h"

#include <math.h>

#define FILE_NAME "prices.ini"

enum { SECONDS_PER_HOUR = 3600 };

char *prices_path(void) {
    const char *chosen = getenv("ABLATE_PRICES");
    if (chosen && *chosen) {
        return string_copy(chosen);
    }
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    AUTO_FREE char *own = config && *config == '/'
                              ? path_join(config, "ablate/" FILE_NAME)
                              : path_join(home ? home : "/", ".config/ablate/" FILE_NAME);
    return file_is_regular(own) ? string_copy(own) : path_shipped(FILE_NAME);
}

/* Refuses any key but these two. */
static ablate_status check_keys(const ini_section *section, const char *first, const char *second,
                                ablate_error *error) {
    const strings valid = {(char *[]){(char *)first, (char *)second, NULL}, 2};
    for (size_t i = 0; i < section->keys.count; i++) {
        const assignment *item = &section->keys.items[i];
        if (!strings_contain(&valid, item->key)) {
            return refuse_unknown(error, item->at, "key", item->key, &valid);
        }
    }
    return ABLATE_OK;
}

static ablate_status read_heading(price_list *self, const ini_section *section,
                                  ablate_error *error) {
    const assignment *date = overrides_find(&section->keys, "date");
    const assignment *currency = overrides_find(&section->keys, "currency");
    TRY(check_keys(section, "date", "currency", error));
    if (self->date || !date || !currency) {
        return refuse(error, section->at, "[prices] must come once, with a date and a currency");
    }
    self->date = syntax_unquote(date->value);
    self->currency = syntax_unquote(currency->value);
    return ABLATE_OK;
}

static ablate_status read_device(price_list *self, const ini_section *section, const char *device,
                                 ablate_error *error) {
    TRY(check_keys(section, "per_second", "per_hour", error));
    if (section->keys.count != 1 || !isnan(prices_per_second(self, device))) {
        return refuse(error, section->at, "'%s' must have one price: per_second or per_hour",
                      device);
    }
    const assignment *item = &section->keys.items[0];
    double amount = 0;
    AUTO_FREE char *written = syntax_unquote(item->value);
    if (!number_parse_real(written, &amount) || amount < 0) {
        return refuse(error, item->at, "%s: expected a number such as 2.49, not '%.80s'", item->key,
                      item->value);
    }
    const double seconds = string_equal(item->key, "per_hour") ? SECONDS_PER_HOUR : 1;
    *ARRAY_PUSH(self->items, self->count) = (price){string_copy(device), amount / seconds};
    return ABLATE_OK;
}

static ablate_status read_section(price_list *self, const ini_section *section,
                                  ablate_error *error) {
    const char *device = string_after(section->name, "device.");
    if (device) {
        return read_device(self, section, device, error);
    }
    if (string_equal(section->name, "prices")) {
        return read_heading(self, section, error);
    }
    return refuse(error, section->at, "unknown section [%s]; did you mean [prices] or [device.%s]?",
                  section->name, section->name);
}

ablate_status prices_read(price_list *self, ablate_error *error) {
    *self = (price_list){.path = prices_path()};
    AUTO(ini_file) file = {0};
    TRY(ini_file_read(&file, self->path, error));
    for (size_t i = 0; i < file.count; i++) {
        TRY(read_section(self, &file.sections[i], error));
    }
    return self->date
               ? ABLATE_OK
               : refuse(error, (place){self->path, 0}, "add [prices], with a date and a currency");
}

void price_list_free(price_list *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].device);
    }
    free(self->items);
    free(self->currency);
    free(self->date);
    free(self->path);
    *self = (price_list){0};
}

double prices_per_second(const price_list *self, const char *device) {
    for (size_t i = 0; i < self->count; i++) {
        if (string_equal_fold(self->items[i].device, device)) {
            return self->items[i].per_second;
        }
    }
    return NAN;
}

const char *priced_name(const char *device) {
    return device && *device ? device : "auto";
}

number_text show_money(double amount) {
    const int decimals = amount > 0 ? (int)fmin(fmax(2 - floor(log10(amount)), 2), 9) : 2;
    number_text shown;
    (void)snprintf(shown.string, sizeof shown.string, "%.*f", decimals, amount);
    return shown;
}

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
