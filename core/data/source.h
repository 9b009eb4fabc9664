/* Questions to a data set's published source. */
#ifndef ABLATE_DATA_SOURCE_H
#define ABLATE_DATA_SOURCE_H

#include <ablate/dataset.h>

/* What is wrong with the plugin's table, or NULL. The rest need a sound one. */
const char *source_flaw(const ablate_data_source *source);

size_t source_file_count(const ablate_data_source *source);
/* The row of `files` that has this name, be it with an ending such as .gz, or with dots for its
 * hyphens; or NULL. */
const ablate_data_file *source_find_file(const ablate_data_source *source, const char *name);
/* The row of `forms` that has this name, or NULL. */
const ablate_data_form *source_find_form(const ablate_data_source *source, const char *name);
/* The row of `downloads` that has this name, or NULL. */
const ablate_data_file *source_find_download(const ablate_data_source *source, const char *name);
/* What must be downloaded to get the file: a row of `downloads`, or the file itself. */
const ablate_data_file *source_download_of(const ablate_data_source *source,
                                           const ablate_data_file *file);
int64_t source_download_bytes(const ablate_data_source *source);

#endif
