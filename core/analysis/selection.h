/* Who wins: the best point of each arm, the selection rule's pick, and the finalists that go on to
 * fresh seeds. All of it is decided on the main seeds. */
#ifndef ABLATE_ANALYSIS_SELECTION_H
#define ABLATE_ANALYSIS_SELECTION_H

#include "analysis/analysis.h"

/* The metric that picks winners: the plan's choice, or else `shown`. */
metric selection_metric(const results *subject, metric shown);

typedef struct rank {
    size_t leader; /* of its group, or NO_SETTING */
    bool best;     /* it is the leader, and never failed */
    bool tie;      /* the data do not tell it from the best */
    bool edge;     /* it is the best, and lies on an edge of the grid */
} rank;

/* One for each setting, for the caller to free. */
rank *selection_ranks(const results *subject, metric by);

/* Adds the axes on whose lowest or highest value the setting lies, unless they are there. */
void selection_list_edges(strings *axes, const results *subject, const results_setting *setting);

typedef struct candidate {
    size_t setting;
    double cost;
    bool meets;
} candidate;

/* The cheapest setting that meets a bound with a margin. */
typedef struct rule_outcome {
    const plan_rule *stated;
    double limit;
    analysis bounded;
    candidate *candidates; /* the cheapest first */
    size_t candidate_count;
    size_t pick; /* a setting, or NO_SETTING */
} rule_outcome;

/* NULL if the plan has no rule. */
rule_outcome *selection_apply_rule(const results *subject);
void rule_outcome_free(rule_outcome *self);
bool rule_is_met(const rule_outcome *self, const sample *observed);

/* Sets `chosen[i]` for the settings that belong on the fresh seeds, and clears the others.
 * `subject` must have one section. */
void selection_finalists(bool *chosen, const results *subject);
/* The same over all its sections. */
void selection_all_finalists(bool *chosen, const results *all);

#endif
