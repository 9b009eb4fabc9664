/* A footnote appears only where a row needs it. */
#include "base/memory.h"
#include "render/cells.h"
#include "render/views.h"

#include <math.h>

enum { MOST_FAILURE_NOTES = 8 };

#define NOTE(notes, ...) strings_adopt(notes, string_printf(__VA_ARGS__))

typedef struct tally {
    size_t paired, unpaired, tested, unresolved, untestable, identical, best, ties;
    size_t versus; /* of all the comparisons, or NO_SETTING if they differ */
} tally;

static tally count_rows(const comparison_list *list) {
    tally counts = {.versus = NO_SETTING};
    for (size_t i = 0; i < list->count; i++) {
        const comparison_row *row = &list->rows[i];
        const comparison *compared = &row->comparison;
        counts.best += row->rank.best;
        counts.ties += row->rank.tie;
        if (compared->versus == NO_SETTING) {
            continue;
        }
        const bool agrees =
            counts.paired + counts.unpaired == 0 || counts.versus == compared->versus;
        counts.versus = agrees ? compared->versus : NO_SETTING;
        counts.paired += compared->paired;
        counts.unpaired += !compared->paired;
        counts.tested += !isnan(compared->p_holm);
        counts.unresolved += comparison_unresolved(compared);
        counts.identical += compared->identical;
        counts.untestable +=
            !compared->identical && !isnan(compared->difference.value) && isnan(compared->p_holm);
    }
    return counts;
}

static const char *name_reference(const results *subject, tally counts) {
    if (!subject->has_baseline) {
        return counts.best ? "the best" : "the best of those that fail least";
    }
    if (counts.versus != NO_SETTING) {
        return subject->settings[counts.versus].label;
    }
    return "its own baseline";
}

static void note_test(strings *notes, const results *subject, tally counts) {
    if (counts.paired + counts.unpaired == 0) {
        return;
    }
    const char *test = counts.paired ? "paired t test" : "Welch's t test";
    text note = {0};
    text_printf(&note, "diff: setting minus %s; %s%s.", name_reference(subject, counts), test,
                counts.paired && counts.unpaired ? ", or Welch's where none is shared" : "");
    if (counts.tested > 1) {
        text_printf(&note, " Holm p: over %zu tests; intervals unadjusted.", counts.tested);
    }
    strings_adopt(notes, text_take(&note));
}

static void note_doubts(strings *notes, const comparison_list *list, tally counts) {
    double *detectable = memory_new(list->count, sizeof *detectable);
    size_t count = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (isfinite(list->rows[i].comparison.detectable)) {
            detectable[count++] = list->rows[i].comparison.detectable;
        }
    }
    if (count) {
        NOTE(notes,
             "~N seeds would settle a diff of this size (80%% power); the present ones settle "
             "about %s.",
             number_print(number_round(stats_median(detectable, count), 2)).string);
    }
    free(detectable);
    if (counts.identical) {
        NOTE(notes, "identical: no result differs on any seed, so this change does nothing here.");
    }
    if (counts.untestable) {
        NOTE(notes, "With one seed or no variance, chance is unknown: there is no interval or p.");
    }
}

static void note_winners(strings *notes, const comparisons *found, tally counts) {
    const strings *reported = &found->results->metric_names;
    if (reported->count && !strings_contain(reported, found->by.name) &&
        !string_equal(found->by.name, found->metric.name)) {
        NOTE(notes, "No trial reported %s, which is to pick the best.", found->by.name);
    }
    if (!counts.best) {
        return;
    }
    const bool confirmed = found->results->fresh_seeds.count > 0 && !found->rule;
    NOTE(notes, "best: the %s mean %s%s, %s.%s", found->by.goal == GOAL_MIN ? "lowest" : "highest",
         found->by.name, found->results->reference ? " of its arm" : "",
         confirmed ? "rerun on fresh seeds" : "flattered by being picked",
         counts.ties ? " tie: not resolved from it." : "");
    if (found->by.goal == GOAL_UNKNOWN) {
        NOTE(notes, "Higher is taken to be better; if it is not, set goal = min or --goal min.");
    }
    strings edges = {0};
    for (size_t i = 0; i < found->main.count; i++) {
        if (found->main.rows[i].rank.edge) {
            selection_list_edges(&edges, found->results, found->main.rows[i].setting);
        }
    }
    if (edges.count) {
        char *axes = strings_join(&edges, " and ");
        NOTE(notes, "edge: the best is at an end of the range of %s; try beyond it.", axes);
        free(axes);
    }
    strings_free(&edges);
}

static double worst_value(const comparison_list *list) {
    double worst = NAN;
    for (size_t i = 0; i < list->count; i++) {
        const sample *observed = list->rows[i].sample;
        for (size_t j = 0; j < observed->summary.n; j++) {
            worst =
                (list->analysis.metric.goal == GOAL_MIN ? fmax : fmin)(worst, observed->values[j]);
        }
    }
    return worst;
}

static char *describe_failures(const comparison_row *row, double worst, int decimals) {
    const sample *observed = row->sample;
    text note = {0};
    const char *separator = ": ";
    text_add(&note, row->setting->label);
    for (int status = 0; status < TRIAL_STATUS_COUNT; status++) {
        if (observed->failures[status]) {
            text_printf(&note, "%s%zu %s", separator, observed->failures[status],
                        status == TRIAL_TIMEOUT ? "timed out" : trial_status_name(status));
            separator = ", ";
        }
    }
    if (observed->cause) {
        text_printf(&note, " (%s)", observed->cause);
    }
    if (observed->summary.n > 0) {
        const double share =
            (double)observed->failed / (double)(observed->failed + observed->summary.n);
        const double mean = ((1 - share) * observed->summary.mean) + (share * worst);
        text_printf(&note, "; scoring failures as the worst trial, its mean is %s",
                    show_value(mean, decimals).string);
    }
    text_add_char(&note, '.');
    return text_take(&note);
}

static void note_lacking(strings *notes, const analysis *observed, size_t lacking) {
    const strings *names = &observed->results->metric_names;
    if (strings_contain(names, observed->metric.name) || names->count == 0) {
        NOTE(notes, "Left out: %zu ok trial%s without this metric.", lacking,
             lacking > 1 ? "s" : "");
    } else {
        char *known = strings_join(names, ", ");
        NOTE(notes, "No trial reported %s. They have: %s.", observed->metric.name, known);
        free(known);
    }
}

void view_failure_notes(strings *notes, const comparison_list *list) {
    const double worst = worst_value(list);
    const int decimals = decimals_of_rows(list);
    size_t failing = 0;
    size_t lacking = 0;
    for (size_t i = 0; i < list->count; i++) {
        lacking += list->rows[i].sample->lacking;
        if (list->rows[i].sample->failed && ++failing <= MOST_FAILURE_NOTES) {
            strings_adopt(notes, describe_failures(&list->rows[i], worst, decimals));
        }
    }
    if (failing > MOST_FAILURE_NOTES) {
        NOTE(notes, "%zu settings have failures in all; 'ablate export' lists the causes.",
             failing);
    }
    if (lacking) {
        note_lacking(notes, &list->analysis, lacking);
    }
}

void view_device_notes(strings *notes, const comparison_list *list) {
    const metric measure = list->analysis.metric;
    if (measure.device) {
        NOTE(notes, "Only trials on %s count, as times differ by device; --device picks another.",
             *measure.device ? measure.device : "an unknown device");
    }
    size_t shared = 0;
    for (size_t i = 0; i < list->count; i++) {
        for (size_t j = 0; j < list->rows[i].sample->summary.n; j++) {
            shared += list->rows[i].sample->trials[j]->shared;
        }
    }
    if (shared && metric_depends_on_device(measure.name)) {
        NOTE(notes, "%zu of these trials shared their device with others.", shared);
    }
}

static void note_confirmed_rule(strings *notes, const comparisons *found) {
    const rule_outcome *rule = found->rule;
    analysis again = analysis_new(found->results, rule->bounded.metric, STAGE_FRESH);
    const sample *observed = &again.samples[rule->pick];
    if (!sample_is_empty(observed)) {
        NOTE(notes, "On these seeds %s %s the selection rule.",
             found->results->settings[rule->pick].label,
             rule_is_met(rule, observed) ? "still meets" : "does not meet");
    }
    analysis_free(&again);
}

static void note_stage(strings *notes, const comparisons *found, plan_stage stage) {
    if (stage == STAGE_MAIN) {
        const size_t pending = results_pending_trials(found->results);
        if (pending) {
            NOTE(notes, "Incomplete: %zu planned trial%s no result.", pending,
                 pending > 1 ? "s have" : " has");
        }
        return;
    }
    NOTE(notes, "These seeds had no part in choosing the settings.");
    if (found->rule && found->rule->pick != NO_SETTING) {
        note_confirmed_rule(notes, found);
    }
}

strings view_notes(const comparisons *found, const comparison_list *list) {
    const tally counts = count_rows(list);
    strings notes = {0};
    note_stage(&notes, found, list->analysis.stage);
    note_test(&notes, found->results, counts);
    note_winners(&notes, found, counts);
    note_doubts(&notes, list, counts);
    if (!isnan(found->target)) {
        NOTE(&notes,
             "p target: one-sided t test for mean %s %s, not adjusted. met: the mean is there, and "
             "no trial failed.",
             found->metric.goal == GOAL_MIN ? "\u2264" : "\u2265",
             number_print(found->target).string);
    }
    view_failure_notes(&notes, list);
    view_device_notes(&notes, list);
    return notes;
}
