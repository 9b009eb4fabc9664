/* Reads a data file whole, and compares it with what was published. */
#ifndef ABLATE_DATA_VERIFY_H
#define ABLATE_DATA_VERIFY_H

#include "data/module.h"

typedef enum data_verdict {
    DATA_GOOD,
    DATA_UNCHECKED, /* there is nothing to compare it with */
    DATA_DAMAGED,
    DATA_MISSING,
} data_verdict;

/* It also renews the stored fingerprint, and approves a good file. */
data_verdict data_verify_file(const fetch_module *module, const ablate_data_source *source,
                              const char *path);
const char *data_verdict_name(data_verdict verdict);

#endif
