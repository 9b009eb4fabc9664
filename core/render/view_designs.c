/* The tables of factorials, selection rules and retuned ablations. */
#include "base/members.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>

static grid *titled_grid(const char *subject, metric measure) {
    char *described = describe_metric(measure);
    char *title = string_printf("%s: %s", subject, described);
    grid *table = grid_new(title);
    free(title);
    free(described);
    return table;
}

grid *view_effects(const comparisons *found) {
    const effect_list *effects = &found->effects;
    if (effects->count == 0) {
        return NULL;
    }
    const bool swept = *effects->items[0].point != '\0';
    const int decimals = decimals_of_effects(effects);
    grid *table = titled_grid("Main effects and interactions", found->metric);
    if (swept) {
        grid_column(table, "point", GRID_LEFT);
    }
    grid_column(table, "term", GRID_LEFT);
    grid_column(table, "n", GRID_RIGHT);
    columns_of_estimate(table, "effect");
    for (size_t i = 0; i < effects->count; i++) {
        const effect *row = &effects->items[i];
        if (swept) {
            grid_name(table, row->point);
        }
        grid_name(table, row->name);
        cell_count(table, row->seed_count);
        cells_of_estimate(table, row->estimate, row->p_holm, decimals);
    }
    grid_note(table, "A \u00d7 B is both - A - B + neither. Each effect is averaged over the other "
                     "toggles.");
    grid_note(
        table,
        "t test over the seeds that ended well in every setting. The intervals are not adjusted.");
    if (json_array_size(json_object_get(found->results->plan, "factors")) >
        EFFECTS_ALL_ORDERS_UP_TO) {
        grid_note(table, "Interactions of three or more toggles are not shown.");
    }
    return table;
}

static int decimals_of_candidates(const rule_outcome *rule) {
    double *errors = memory_new(rule->candidate_count, sizeof *errors);
    for (size_t i = 0; i < rule->candidate_count; i++) {
        errors[i] = stats_mean(rule->bounded.samples[rule->candidates[i].setting].summary).se;
    }
    const int decimals = decimals_for(errors, rule->candidate_count, fabs(rule->limit));
    free(errors);
    return decimals;
}

static void add_candidate(grid *table, const comparisons *found, const candidate *row,
                          int decimals) {
    const sample *observed = &found->rule->bounded.samples[row->setting];
    const bool picked = row->setting == found->rule->pick;
    const double cost = row->cost == floor(row->cost) ? row->cost : number_round(row->cost, 4);
    grid_name(table, found->results->settings[row->setting].label);
    if (picked) {
        grid_emphasize(table);
    }
    grid_number(table, row->cost, "%s", number_print(cost).string);
    cell_count(table, observed->summary.n);
    cell_value(table, observed->summary.mean, decimals);
    cell_value(table, stats_mean(observed->summary).se, decimals);
    if (row->meets) {
        grid_text(table, picked ? "yes, selected" : "yes");
    } else {
        grid_text(table, observed->failed ? "no, it failed" : "no");
    }
}

/* A long list is cut to the candidates around the pick. */
static void add_candidates(grid *table, const comparisons *found) {
    const rule_outcome *rule = found->rule;
    const size_t all = rule->candidate_count;
    const size_t count = found->most_rows && found->most_rows < all ? found->most_rows : all;
    size_t first = 0;
    for (size_t i = count / 2; i < all; i++) {
        first = rule->candidates[i].setting == rule->pick ? i - (count / 2) : first;
    }
    first = first + count > all ? all - count : first;
    const int decimals = decimals_of_candidates(rule);
    for (size_t i = first; i < first + count; i++) {
        add_candidate(table, found, &rule->candidates[i], decimals);
    }
    if (count < all) {
        grid_note(table, "These are numbers %zu to %zu of %zu by cost; --full shows all.",
                  first + 1, first + count, all);
    }
}

grid *view_selection(const comparisons *found) {
    const rule_outcome *rule = found->rule;
    if (!rule) {
        return NULL;
    }
    text title = {0};
    text_printf(&title, "Selection: the least %s with mean %s %s %s", rule->cost_name,
                rule->bounded.metric.name, rule->at_most ? "\u2264" : "\u2265",
                number_print(rule->bound).string);
    if (rule->margin != 0) {
        text_printf(&title, " %c %s", rule->at_most ? '-' : '+', number_print(rule->margin).string);
    }
    grid *table = grid_new(text_string(&title));
    text_free(&title);
    grid_column(table, "setting", GRID_LEFT);
    grid_column(table, rule->cost_name, GRID_RIGHT);
    grid_column(table, "n", GRID_RIGHT);
    grid_column(table, "mean", GRID_RIGHT);
    grid_column(table, "se", GRID_RIGHT);
    grid_column(table, "meets it", GRID_LEFT);
    add_candidates(table, found);
    if (rule->candidate_count == 0) {
        grid_note(table, "No setting has a number for %s.", rule->cost_name);
    } else if (rule->pick == NO_SETTING) {
        grid_note(table, "No setting meets the rule.");
    }
    return table;
}

static void add_untuned(grid *table, const comparison_row *untuned, int decimals) {
    const stats_estimate loss = untuned->comparison.difference;
    cell_value(table, untuned->sample->summary.mean, decimals);
    grid_number(table, loss.value, "%s%s%s", show_difference(loss.value, decimals).string,
                isnan(loss.se) ? "" : " \u00b1 ", show_value(loss.se, decimals).string);
}

static void add_arm(grid *table, const comparisons *found, const comparison_row *untuned,
                    int decimals) {
    const comparison_row *tuned = comparisons_of_arm(found, untuned->setting->arm, false);
    grid_name(table, untuned->setting->name);
    grid_text(table, "%s", tuned ? tuned->setting->point_label : "none");
    cell_count(table, tuned ? tuned->sample->summary.n : 0);
    cell_value(table, tuned ? tuned->sample->summary.mean : NAN, decimals);
    cells_of_estimate(table,
                      tuned ? tuned->comparison.difference : stats_mean(stats_summarize(NULL, 0)),
                      tuned ? tuned->comparison.p_holm : NAN, decimals);
    add_untuned(table, untuned, decimals);
}

static void note_retuning(grid *table, const comparisons *found) {
    grid_note(table, "retuned: at the arm's own best point, chosen on other seeds%s%s.",
              member_text(found->results->select, "by") ? " by " : "",
              member_text(found->results->select, "by") ? found->by.name : "");
    grid_note(table, "diff: minus the first arm, tuned alike; paired t test; \u00b1 one se. The "
                     "intervals are not adjusted.");
    strings notes = {0};
    view_failure_notes(&notes, &found->fresh);
    for (size_t i = 0; i < notes.count; i++) {
        grid_note(table, "%s", notes.items[i]);
    }
    strings_free(&notes);
}

grid *view_retuned(const comparisons *found) {
    if (!found->results->retuned) {
        return NULL;
    }
    grid *table = titled_grid("Retuned, on fresh seeds", found->metric);
    grid_column(table, "arm", GRID_LEFT);
    grid_column(table, "best point", GRID_LEFT);
    grid_column(table, "n", GRID_RIGHT);
    grid_column(table, "retuned", GRID_RIGHT);
    columns_of_estimate(table, "diff");
    grid_column(table, "untuned", GRID_RIGHT);
    grid_column(table, "untuned diff", GRID_RIGHT);
    const int decimals = decimals_of_rows(&found->fresh);
    for (size_t i = 0; i < found->fresh.count; i++) {
        if (found->fresh.rows[i].setting->untuned) {
            add_arm(table, found, &found->fresh.rows[i], decimals);
        }
    }
    note_retuning(table, found);
    return table;
}
