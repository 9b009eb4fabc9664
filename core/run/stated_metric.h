/* Recognises a result that a program states in words, as in "Final accuracy: 90%". Such a number
 * is too uncertain to record, but shows that the last epoch's JSON is not the result. */
#ifndef ABLATE_RUN_STATED_METRIC_H
#define ABLATE_RUN_STATED_METRIC_H

#include <stdbool.h>

typedef enum statement { STATES_NOTHING, STATES_THE_SAME, STATES_ANOTHER } statement;

/* Compares with `value` to the digits that the line has, as a share or a percentage. Lines about
 * a step, the training set or the best value so far state nothing. */
statement stated_metric(const char *line, const char *name, double value);
/* Whether the line has a word such as "final" or "test". */
bool states_an_end(const char *line);

#endif
