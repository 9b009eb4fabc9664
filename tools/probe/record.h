/* A probe record: one JSON object, described in docs/probe.md. The accessors also take an element
 * of its "devices", and whatever is missing or of another type counts as not measured. */
#ifndef ABLATE_PROBE_RECORD_H
#define ABLATE_PROBE_RECORD_H

#include "base/grid.h"
#include "machine/checks.h"

#include <jansson.h>

/* Fields may be added; this rises only if one changes its meaning. */
enum { PROBE_VERSION = 1, PROBE_DIGITS = 15 };

/* From the best to the worst. */
typedef enum verdict { VERDICT_OK, VERDICT_SKIPPED, VERDICT_WARNING, VERDICT_INVALID } verdict;
extern const char *const verdict_names[];

verdict record_verdict(const json_t *record, probe_check check);
const char *record_note(const json_t *record, probe_check check);
/* No check is invalid. */
bool record_is_valid(const json_t *record);
/* "8 x NVIDIA H100", for the caller to free. */
char *record_machine(const json_t *record);

/* Adds a line to the file with one write, so that many probes can share it. With a NULL record it
 * only makes sure that it could. */
ablate_status record_append(const char *path, const json_t *record, ablate_error *error);

/* As a table; in JSON, the record itself. */
void record_print(FILE *out, const json_t *record, grid_format format);
/* A cell with about four digits, or as many as a whole number has. */
void cell_figure(grid *table, double value);

#endif
