/* Many probe records, each of one placement of a job on a machine, and their tables. */
#ifndef ABLATE_PROBE_PLACEMENTS_H
#define ABLATE_PROBE_PLACEMENTS_H

#include "probe/record.h"

/* Whether the path is a file of probe records, or a folder with such files and no trials. */
bool placements_found_at(const char *path);

/* A new array, oldest first, in which no record is twice. */
ablate_status placements_read(json_t **records, const char *const *paths, size_t count,
                              ablate_error *error);

/* A job takes the first valid placement that reaches the threshold, or else the last that it may
 * try. */
typedef struct retry_policy {
    probe_figure figure;
    double threshold; /* NAN: the median */
    int64_t attempts;
    double attempt_cost, budget; /* money; 0: unknown, and no limit */
} retry_policy;

/* CSV holds one table: the replay if `replay_first`, else the spread. */
void placements_print(FILE *out, const json_t *records, const retry_policy *policy,
                      bool replay_first, grid_format format);

#endif
