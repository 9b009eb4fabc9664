/* What a Python interpreter can import, by its own account. */
#ifndef ABLATE_RUN_PYTHON_ENVIRONMENT_H
#define ABLATE_RUN_PYTHON_ENVIRONMENT_H

#include "base/text.h"

#include <jansson.h>

/* Runs `python` in `folder`, with `variables` (NAME=VALUE) set. A new object, or NULL if it gave
 * no answer:
 *
 *   version    of the interpreter
 *   packages   {name: a digest of its version and files, wherever it is installed}
 *   sites      [folder that packages are installed in]
 *   code       [file or folder that can be imported, and is neither the standard library's nor an
 *              installed package's]: PYTHONPATH, editable installs, modules copied in by hand */
json_t *python_environment(const char *python, const strings *variables, const char *folder);

#endif
