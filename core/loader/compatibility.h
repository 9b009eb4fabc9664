/* Which plugins go with which kind of data. It all follows from their descriptors. */
#ifndef ABLATE_LOADER_COMPATIBILITY_H
#define ABLATE_LOADER_COMPATIBILITY_H

#include "loader/registry.h"

ablate_data_kind data_kind_of(const plugin *data);
/* "images", "vectors" or "tokens". */
const char *data_kind_name(ablate_data_kind kind);

/* Refuses a model or a trick that does not suit the data set. */
ablate_status compatibility_check(const plugin *user, const plugin *data, ablate_error *error);

#endif
