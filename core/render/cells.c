#include "render/cells.h"

#include "base/members.h"
#include "base/memory.h"
#include "loader/option.h"

#include <math.h>

enum { MOST_DECIMALS = 8, MOST_EXTRA_DECIMALS = 2, LONGEST_MANTISSA = 6 };
#define LARGEST_FIXED 1e10
#define SMALLEST_P 0.001

/* The decimals at which `value` has that many significant digits. */
static int decimals_at(double value, int digits) {
    return digits - 1 - (int)floor(log10(number_round(value, digits)));
}

int decimals_for(double *errors, size_t count, double magnitude) {
    size_t positive = 0;
    double smallest = INFINITY;
    for (size_t i = 0; i < count; i++) {
        if (errors[i] > 0 && errors[i] < 1e300) {
            smallest = fmin(smallest, errors[i]);
            errors[positive++] = errors[i];
        }
    }
    int decimals = magnitude > 0 && magnitude < 1e300 ? decimals_at(magnitude, 4) : 0;
    if (positive) {
        const int typical = decimals_at(stats_median(errors, positive), 2);
        const int extra = decimals_at(smallest, 1) - typical;
        decimals = typical + (int)fmin(fmax(extra, 0), MOST_EXTRA_DECIMALS);
    }
    return decimals > 0 ? decimals : 0;
}

int decimals_of_rows(const comparison_list *list) {
    AUTO_FREE double *errors = memory_new(list->count, sizeof *errors);
    double magnitude = INFINITY;
    for (size_t i = 0; i < list->count; i++) {
        const stats_summary summary = list->rows[i].sample->summary;
        const double of_difference = list->rows[i].comparison.difference.se;
        errors[i] = of_difference > 0 ? of_difference : summary.sd / sqrt((double)summary.n);
        magnitude = summary.mean != 0 ? fmin(magnitude, fabs(summary.mean)) : magnitude;
    }
    return decimals_for(errors, list->count, magnitude);
}

int decimals_of_effects(const effect_list *effects) {
    AUTO_FREE double *errors = memory_new(effects->count, sizeof *errors);
    double magnitude = 0;
    for (size_t i = 0; i < effects->count; i++) {
        errors[i] = effects->items[i].estimate.se;
        magnitude = fmax(magnitude, fabs(effects->items[i].estimate.value));
    }
    return decimals_for(errors, effects->count, magnitude);
}

int decimals_of_seconds(double shortest) {
    return (int)fmin(fmax(decimals_for(NULL, 0, shortest) - 1, 0), 3);
}

static number_text show(double value, int decimals, const char *plus) {
    number_text shown = {""};
    if (!isfinite(value)) {
        return shown;
    }
    const char *sign = value > 0 ? plus : "";
    if (value == 0) {
        (void)snprintf(shown.string, sizeof shown.string, "%.*f",
                       decimals > MOST_DECIMALS ? 0 : decimals, 0.0);
    } else if (decimals > MOST_DECIMALS || fabs(value) >= LARGEST_FIXED) {
        const double mantissa = fmin(decimals + floor(log10(fabs(value))), LONGEST_MANTISSA);
        (void)snprintf(shown.string, sizeof shown.string, "%s%.*e", sign, (int)fmax(mantissa, 1),
                       value);
    } else {
        (void)snprintf(shown.string, sizeof shown.string, "%s%.*f", sign, decimals, value);
    }
    return shown;
}

number_text show_value(double value, int decimals) {
    return show(value, decimals, "");
}

number_text show_difference(double value, int decimals) {
    return show(value, decimals, "+");
}

void cell_taken(grid *table, char *string) {
    grid_text(table, "%s", string);
    free(string);
}

void cell_count(grid *table, size_t count) {
    grid_number(table, (double)count, "%zu", count);
}

void cell_value(grid *table, double value, int decimals) {
    grid_number(table, value, "%s", show_value(value, decimals).string);
}

void cell_p(grid *table, double p) {
    grid_number(table, p, "%s", p < SMALLEST_P ? "<0.001" : show_value(p, 3).string);
}

void cell_joules(grid *table, double joules) {
    const double rounded = joules > 0 ? number_round(joules, 3) : NAN;
    grid_number(table, joules, "%s",
                isfinite(rounded) ? show_value(rounded, decimals_at(fmin(rounded, 100), 3)).string
                                  : "n/a");
}

void columns_of_estimate(grid *table, const char *heading) {
    grid_column(table, heading, GRID_RIGHT);
    grid_columns(table, ">se,>95% interval,>Holm p");
}

char *show_interval(stats_estimate estimate, int decimals) {
    return isfinite(estimate.ci_low) && isfinite(estimate.ci_high)
               ? string_printf("[%s, %s]", show_difference(estimate.ci_low, decimals).string,
                               show_difference(estimate.ci_high, decimals).string)
               : string_copy("");
}

char *show_spread(double value, double spread, int decimals) {
    return string_printf("%s%s%s", show_value(value, decimals).string,
                         isfinite(spread) ? " \u00b1 " : "", show_value(spread, decimals).string);
}

void cells_of_estimate(grid *table, stats_estimate estimate, double p_holm, int decimals) {
    grid_number(table, estimate.value, "%s", show_difference(estimate.value, decimals).string);
    cell_value(table, estimate.se, decimals);
    cell_taken(table, show_interval(estimate, decimals));
    cell_p(table, p_holm);
}

const char *mark_of_rank(bool failed, bool best, bool tie) {
    if (failed || best) {
        return failed ? "!" : "*";
    }
    return tie ? "~" : " ";
}

const char *arrow_of(metric measure) {
    return measure.goal == GOAL_MIN ? "\u2193" : "\u2191";
}

char *metric_label(metric measure) {
    return measure.unit ? string_printf("%s (%s)", measure.name, measure.unit)
                        : string_copy(measure.name);
}

char *describe_metric(metric measure) {
    static const char *const goals[] = {
        [GOAL_UNKNOWN] = "", [GOAL_MIN] = ", lower is better", [GOAL_MAX] = ", higher is better"};
    AUTO_FREE char *label = metric_label(measure);
    return string_printf("%s%s", *label ? label : "no metric", goals[measure.goal]);
}

grid *grid_of_metric(char *subject, metric measure) {
    AUTO_FREE char *described = describe_metric(measure);
    grid *table = grid_titled("%s%s%s", subject, *subject ? ": " : "", described);
    free(subject);
    return table;
}

char *spell_value(const json_t *value) {
    return !value || json_is_null(value) || json_is_object(value) ? string_copy("none")
                                                                  : option_value_text(value);
}

grid *grid_of_members(const json_t *object, const char *title, const char *headings) {
    if (json_object_size(object) == 0) {
        return NULL;
    }
    grid *table = grid_new(title);
    grid_columns(table, headings);
    FOR_EACH_MEMBER (key, value, object) {
        AUTO_FREE char *spelling = spell_value(value);
        grid_name(table, key);
        grid_name(table, spelling);
    }
    return table;
}
