
#include "base/file.h"
#include "base/hash.h"
#include "base/members.h"
#include "base/memory.h"
#include "cost/expenses.h"

#include <math.h>
#include <string.h>

static hash digest_of(const json_t *config) {
    AUTO_FREE char *dumped = json_dumps(config, JSON_COMPACT | JSON_SORT_KEYS);
    return hash_bytes(dumped ? dumped : "", dumped ? strlen(dumped) : 0);
}

/* {digest of a configuration: seconds}. Identities would need the data, and a rebuild changes them
 * though it hardly changes the times. The newest version comes first, and wins. */
static json_t *known_times(const results *past, const char *device) {
    json_t *times = json_object();
    for (size_t i = 0; i < past->setting_count; i++) {
        json_auto_t *config = plan_config(past->settings[i].planned);
        const hash digest = digest_of(config);
        const double seconds = expenses_per_trial(&past->settings[i], 1, device);
        if (!isnan(seconds) && !json_object_get(times, digest.hex)) {
            (void)json_object_set_new(times, digest.hex, json_real(seconds));
        }
    }
    return times;
}

/* Settings that share a training count once, as the longest of them. */
static double sum_trainings(size_t *guessed, const plan *experiment, const json_t *times,
                            double usual_s) {
    AUTO_FREE double *longest = memory_new(experiment->setting_count, sizeof *longest);
    for (size_t i = 0; i < experiment->setting_count; i++) {
        const plan_setting *setting = &experiment->settings[i];
        const double known_s = member_number(times, digest_of(setting->config).hex);
        *guessed += isnan(known_s) && setting->seeds.count > 0;
        const double seconds = (isnan(known_s) ? usual_s : known_s) * (double)setting->seeds.count;
        const plan_setting *first = &experiment->settings[setting->training];
        const size_t group = seeds_equal(&setting->seeds, &first->seeds) ? setting->training : i;
        longest[group] = fmax(longest[group], seconds);
    }
    double sum = 0;
    for (size_t i = 0; i < experiment->setting_count; i++) {
        sum += longest[i];
    }
    return sum;
}

static void add_estimates(json_t *estimates, const plan *experiment, const sources *read,
                          const json_t *runs, const price_list *prices) {
    for (size_t i = 0; i < read->results->devices.count; i++) {
        const char *device = priced_name(read->results->devices.items[i]);
        const expenses past = expenses_on(device, read, runs);
        if (isnan(past.trial_s)) {
            continue;
        }
        json_auto_t *times = known_times(read->results, device);
        size_t guessed = 0;
        const double seconds =
            fmax(past.setup_s, 0) + sum_trainings(&guessed, experiment, times, past.trial_s);
        (void)json_array_append_new(
            estimates,
            json_pack("{s:s, s:f, s:o?, s:s, s:s, s:I}", "device", device, "seconds", seconds,
                      "cost", json_real(seconds * prices_per_second(prices, device)), "currency",
                      prices->currency, "price_date", prices->date, "guessed_settings",
                      (json_int_t)guessed));
    }
}

ablate_status estimate_plan(json_t **estimates, const plan *experiment, const char *folder,
                            ablate_error *error) {
    *estimates = json_array();
    const sources_request request = {.paths = &folder, .path_count = 1, .older = true};
    AUTO(sources) read = {0};
    AUTO(price_list) prices = {0};
    ablate_status status = ABLATE_OK;
    ablate_error no_records;
    if (file_is_folder(folder) && sources_read(&read, &request, &no_records) == ABLATE_OK) {
        status = prices_read(&prices, error);
        json_auto_t *runs = expenses_read_runs(&folder, 1);
        if (status == ABLATE_OK) {
            add_estimates(*estimates, experiment, &read, runs, &prices);
        }
    }
    return status;
}

char *estimate_describe(const json_t *estimate) {
    const double seconds = member_number(estimate, "seconds");
    const double cost = member_number(estimate, "cost");
    const double guessed = member_number(estimate, "guessed_settings");
    const bool hours = seconds >= 2 * 3600;
    const bool minutes = seconds >= 2 * 60;
    const double unit_s = hours ? 3600 : minutes ? 60 : 1;
    text line = {0};
    text_printf(&line, "By earlier trials, all of the settings' seeds take about %s %s on one %s",
                number_print(number_round(seconds / unit_s, 2)).string,
                hours     ? "h"
                : minutes ? "min"
                          : "s",
                member_or_empty(estimate, "device"));
    if (!isnan(cost)) {
        text_printf(&line, ", and cost %s %s at the prices of %s", show_money(cost).string,
                    member_or_empty(estimate, "currency"), member_or_empty(estimate, "price_date"));
    }
    if (guessed > 0) {
        text_printf(&line, "; for %.0f setting%s without a trial, that is a guess from the others",
                    guessed, guessed > 1 ? "s" : "");
    }
    text_add_char(&line, '.');
    return text_take(&line);
}
