/* What `ablate data` shows of data sets. */
#ifndef ABLATE_DATA_INSPECT_H
#define ABLATE_DATA_INSPECT_H

#include "base/grid.h"
#include "data/set.h"

/* Every data set and whether it is there, from sizes and stored fingerprints alone. */
grid *inspect_list(const registry *plugins);

/* Hashes every file and reads each data set as a trial would. `*sound` says whether all is well. */
ablate_status inspect_verify(grid **table, bool *sound, const data_sets *sets, ablate_error *error);

/* Reads the data set, which uses up its plugin's state, and adds lines on what it holds. */
ablate_status inspect_content(strings *lines, data_set *set, ablate_error *error);

#endif
