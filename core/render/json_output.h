/* Comparisons for programs: JSON, and CSV with the same fields. See docs/formats.md. */
#ifndef ABLATE_RENDER_JSON_OUTPUT_H
#define ABLATE_RENDER_JSON_OUTPUT_H

#include "analysis/workloads.h"

#include <stdio.h>

/* Significant digits: all that a double keeps of a decimal number, so 0.12 stays 0.12. */
#define DATA_DIGITS 15

/* A new object. Each table in it is an array of flat rows. */
json_t *json_output_comparisons(const comparisons *found);
/* Makes the fit of the axes, and adds its table to such an object. */
void json_output_add_axes(json_t *object, const comparisons *found);

/* A new object with the tables `speedup` and `workloads`, and their notes. */
json_t *json_output_workloads(const workload_list *all);

/* Gives the field to each row of its tables that lacks it. */
void json_output_tag(json_t *object, const char *field, const char *value);
/* Adds the rows of `part` to the tables of `whole`, and frees `part`. */
void json_output_append(json_t *whole, json_t *part);

/* Prints the array `table` of each object in `all` as one CSV, with the metric as a last column. */
void json_output_print_csv(FILE *out, const json_t *all, const char *table);

#endif
