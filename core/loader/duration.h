/* Durations to and from text. */
#ifndef ABLATE_LOADER_DURATION_H
#define ABLATE_LOADER_DURATION_H

#include <ablate/plugin.h>

/* A number other than 0 needs its unit. The messages name neither key nor place. */
ablate_status duration_parse(ablate_duration *span, const char *written, ablate_error *error);
ablate_status durations_parse(ablate_durations *spans, const char *written, ablate_error *error);

/* The one spelling that configurations store, for the caller to free. */
char *durations_text(const ablate_duration *spans, int64_t count);

#endif
