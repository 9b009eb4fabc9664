/* Users' text, made to stay text. Each function returns a copy for the caller to free, in which
 * control characters are spelled out. */
#ifndef ABLATE_BASE_ESCAPE_H
#define ABLATE_BASE_ESCAPE_H

char *escape_markdown(const char *string);
/* For text mode, in any font encoding and without packages. */
char *escape_latex(const char *string);
/* For the text and the quoted attributes of HTML and XML. */
char *escape_html(const char *string);

#endif
