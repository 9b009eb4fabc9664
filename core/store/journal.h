/* What one `run`, `energy` or `time` did, and on what (see docs/formats.md):
 *
 *     journals/WRITER.jsonl
 *
 * A journal is one JSON object, written in parts as they become known, so a killed run leaves what
 * it had. Each line adds its fields; an array continues the earlier one of its name. */
#ifndef ABLATE_STORE_JOURNAL_H
#define ABLATE_STORE_JOURNAL_H

#include <ablate/plugin.h>
#include <jansson.h>

/* The file of `writer` with that ending (".jsonl", ".log"), for the caller to free. */
char *journal_path(const char *folder, const char *writer, const char *ending);
/* Appends one line with one write, and frees `fields`. Creates the file and its folder. */
ablate_status journal_add(const char *path, json_t *fields, ablate_error *error);

/* The same for any text, such as lines of the log. */
ablate_status journal_add_text(const char *path, const char *lines, ablate_error *error);

/* A new array of the folder's journals of that kind ("run", "energy", "time"), oldest first. Each
 * also has "writer". Damaged lines, and journals of a later format, are passed over. */
json_t *journals_read(const char *folder, const char *kind);

/* Adds a line's fields to a journal in memory. */
void journal_merge(json_t *whole, json_t *part);

/* The type of its first device. */
const char *journal_device(const json_t *journal);

#endif
