/* The networks that every back end is tested on. */
#ifndef ABLATE_TESTS_GRAPH_CASES_H
#define ABLATE_TESTS_GRAPH_CASES_H

#include "base/text.h"

#include <stdint.h>

/* Each is its kind, a space, and a line for words.h. The seed draws the random graphs. */
strings cases_list(uint64_t seed);

#endif
