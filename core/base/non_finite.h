/* NaN and Infinity in JSON, which Python writes although JSON has no such numbers. */
#ifndef ABLATE_BASE_NON_FINITE_H
#define ABLATE_BASE_NON_FINITE_H

#define NOT_FINITE "NaN"

/* A copy, for the caller to free, with the string NOT_FINITE in place of each such number. */
char *quote_non_finite(const char *json);

#endif
