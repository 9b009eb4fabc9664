/* The tables of two-key grids, factorials, selection rules and retuned ablations. */
#include "analysis/axis.h"
#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>

grid *view_effects(const comparisons *found) {
    const effect_list *effects = &found->effects;
    if (effects->count == 0) {
        return NULL;
    }
    const bool swept = *effects->items[0].point != '\0';
    const int decimals = decimals_of_effects(effects);
    grid *table = grid_of_metric(view_title(found, "Main effects and interactions"), found->metric);
    if (swept) {
        grid_columns(table, "point");
    }
    grid_columns(table, "term,>n");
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
    if (found->results->plan->factor_count > EFFECTS_ALL_ORDERS_UP_TO) {
        grid_note(table, "Interactions of three or more toggles are not shown.");
    }
    return table;
}

static int decimals_of_candidates(const rule_outcome *rule) {
    AUTO_FREE double *errors = memory_new(rule->candidate_count, sizeof *errors);
    for (size_t i = 0; i < rule->candidate_count; i++) {
        errors[i] = stats_mean(rule->bounded.samples[rule->candidates[i].setting].summary).se;
    }
    return decimals_for(errors, rule->candidate_count, fabs(rule->limit));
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
    AUTO(text) title = {0};
    text_printf(&title, "Selection: the least %s with mean %s %s %s", rule->stated->cheapest,
                rule->bounded.metric.name, rule->stated->at_most ? "\u2264" : "\u2265",
                number_print(rule->stated->bound).string);
    if (rule->stated->margin != 0) {
        text_printf(&title, " %c %s", rule->stated->at_most ? '-' : '+',
                    number_print(rule->stated->margin).string);
    }
    AUTO_FREE char *whole = view_title(found, text_string(&title));
    grid *table = grid_headed(whole, "setting");
    grid_column(table, rule->stated->cheapest, GRID_RIGHT);
    grid_columns(table, ">n,>mean,>se,meets it");
    add_candidates(table, found);
    if (rule->candidate_count == 0) {
        grid_note(table, "No setting has a number for %s.", rule->stated->cheapest);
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
    const comparison_row *tuned = comparisons_finalist(found, untuned->setting->group);
    grid_name(table, untuned->setting->label);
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
              found->results->objective->by ? " by " : "",
              found->results->objective->by ? found->by.name : "");
    grid_note(table, "diff: minus the first arm, tuned alike; paired t test; \u00b1 one se. The "
                     "intervals are not adjusted.");
    strings notes = {0};
    view_failure_notes(&notes, &found->fresh);
    view_goal_note(&notes, found->by);
    grid_add_notes(table, notes);
}

grid *view_retuned(const comparisons *found) {
    if (!found->results->plan->retune) {
        return NULL;
    }
    grid *table = grid_of_metric(view_title(found, "Retuned, on fresh seeds"), found->metric);
    grid_columns(table, "arm,best point,>n,>retuned");
    columns_of_estimate(table, "diff");
    grid_columns(table, ">untuned,>untuned diff");
    const int decimals = decimals_of_rows(&found->fresh);
    for (size_t i = 0; i < found->fresh.count; i++) {
        if (found->fresh.rows[i].setting->untuned) {
            add_arm(table, found, &found->fresh.rows[i], decimals);
        }
    }
    note_retuning(table, found);
    return table;
}

static void add_cell(grid *table, const comparison_row *row, int decimals) {
    if (!row) {
        grid_blank(table);
        return;
    }
    const double mean = row->sample->summary.mean;
    grid_number(table, mean, "%s%s", show_value(mean, decimals).string,
                mark_of_rank(row->sample->failed > 0, row->rank.best, row->rank.tie));
    if (row->rank.best) {
        grid_emphasize(table);
    }
}

static grid *start_matrix(const comparisons *found, const results_setting *any,
                          const plan_axis *down, const plan_axis *across) {
    AUTO_FREE char *group = view_group_label(found->results, any);
    AUTO_FREE char *subject =
        string_printf("%s%smean %s by %s (down) and %s (across)", group, *group ? ": " : "",
                      found->metric.name, down->name, across->name);
    AUTO_FREE char *title = view_title(found, subject);
    grid *table = grid_new(title);
    grid_column(table, down->name, GRID_LEFT);
    for (size_t i = 0; i < axis_size(across); i++) {
        AUTO_FREE char *label = axis_label(across, i);
        grid_column(table, label, GRID_RIGHT);
    }
    return table;
}

static grid *draw_matrix(const comparisons *found, const comparison_row **cells,
                         const results_setting *any, const plan_axis *down,
                         const plan_axis *across) {
    const int decimals = decimals_of_rows(&found->main);
    grid *table = start_matrix(found, any, down, across);
    bool failures = false;
    for (size_t i = 0; i < axis_size(down); i++) {
        cell_taken(table, axis_label(down, i));
        for (size_t j = 0; j < axis_size(across); j++) {
            const comparison_row *row = cells[(i * axis_size(across)) + j];
            add_cell(table, row, decimals);
            failures |= row && row->sample->failed;
        }
    }
    grid_note(table, "* best; ~ tied with it%s.", failures ? "; ! has failed trials" : "");
    return table;
}

/* The axes on which the group's points differ, if they are two. */
static bool find_two_axes(size_t *found, const results *subject, const results_setting *any) {
    size_t count = 0;
    for (size_t a = 0; a < subject->plan->axis_count; a++) {
        if (plan_coordinate(any->planned, a) && !subject->plan->axes[a].separate && count++ < 2) {
            found[count - 1] = a;
        }
    }
    return count == 2 && !subject->sampled;
}

grid *view_matrix(const comparisons *found, size_t group) {
    const comparison_row *row = found->main.rows;
    const comparison_row *end = row + found->main.count;
    while (row < end && (row->setting->group != group || !row->setting->point)) {
        row++;
    }
    size_t axes[2];
    if (row == end || !find_two_axes(axes, found->results, row->setting)) {
        return NULL;
    }
    const results_setting *any = row->setting;
    const plan_axis *down = &found->results->plan->axes[axes[0]];
    const plan_axis *across = &found->results->plan->axes[axes[1]];
    AUTO_FREE const comparison_row **cells =
        (const comparison_row **)memory_new(axis_size(down), axis_size(across) * sizeof(void *));
    for (; row < end; row++) {
        const size_t y = axis_index(down, json_array_get(row->setting->point, axes[0]));
        const size_t x = axis_index(across, json_array_get(row->setting->point, axes[1]));
        if (row->setting->group == group && y < axis_size(down) && x < axis_size(across)) {
            cells[(y * axis_size(across)) + x] = row;
        }
    }
    return draw_matrix(found, cells, any, down, across);
}
