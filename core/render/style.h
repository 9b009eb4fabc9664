#ifndef ABLATE_RENDER_STYLE_H
#define ABLATE_RENDER_STYLE_H

#include <stdio.h>

/* The page's CSS, for light and dark screens and for paper. */
void style_print(FILE *out);

#endif
