/* Recognises a result that a program states in words, as in "Final accuracy: 90%". Such a number
 * is too uncertain to record, but shows that the last epoch's JSON is not the result. */
#ifndef ABLATE_RUN_STATED_METRIC_H
#define ABLATE_RUN_STATED_METRIC_H

#include <jansson.h>
#include <stdbool.h>

typedef enum statement { STATES_NOTHING, STATES_THE_SAME, STATES_ANOTHER } statement;

/* Compares with the flat `report`, to the digits that the line has. A program that prints its JSON
 * as documented must not fail, so only a line that plainly gives the result states anything.
 * `follows` tells that the line is known to come after the report. */
statement stated_metric(const char *line, bool follows, const char *name, const json_t *report);

#endif
