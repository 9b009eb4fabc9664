/* Option tables at work: from text to a typed JSON value, and from that into a field.
 *
 * In the host's own tables, an empty preset on a row that is not text means "may be absent". */
#ifndef ABLATE_LOADER_OPTION_H
#define ABLATE_LOADER_OPTION_H

#include "base/text.h"

#include <ablate/plugin.h>
#include <jansson.h>

/* Durations to and from text. */

/* A number other than 0 needs its unit. The messages name neither key nor place. */
ablate_status duration_parse(ablate_duration *span, const char *written, ablate_error *error);

/* NULL if the table has no such row. */
const ablate_option *option_find(const ablate_option *table, const char *name);
strings option_names(const ablate_option *table);
/* The size of the field that receives the option; 0 for an unknown type. */
size_t option_field_size(const ablate_option *option);

/* Gives a new value. A relative path starts at `folder`, or stays relative if that is NULL. The
 * message says what is wrong, but names neither the option nor its place. */
ablate_status option_parse(json_t **value, const ablate_option *option, const char *written,
                           const char *folder, ablate_error *error);
/* A new value; NULL if the option has no default. */
json_t *option_preset(const ablate_option *option);

/* Parses an option that is no text into its field of `state`. False if the value is refused. */
bool option_store(void *state, const ablate_option *option, const char *written);

/* Writes each option into `state`, from `config`'s key PREFIX + NAME or else from its preset, and
 * adds it to `values`, in which the texts live. */
ablate_status options_fill(void *state, json_t *values, const ablate_option *table,
                           const json_t *config, const char *prefix, ablate_error *error);

/* These are the caller's to free. */

/* What the option takes: "a number from 0 to 1", "alternating or random". */
char *option_describe(const ablate_option *option);
/* A value as a user would write it. */
char *option_value_text(const json_t *value);

/* Whether the text is digits, a comma and digits, as in "0,24". */
bool has_decimal_comma(const char *written);

#endif
