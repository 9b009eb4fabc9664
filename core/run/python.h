/* Trainings whose plugins name Python objects. The user's Python may have no library to embed, so
 * it is the other way round: python3 runs modules/python_host.py, which imports the objects and
 * then calls this program in its form as a library, modules/program.so. */
#ifndef ABLATE_RUN_PYTHON_H
#define ABLATE_RUN_PYTHON_H

#include "base/spawn.h"
#include "base/text.h"
#include "loader/registry.h"
#include "plan/plan.h"

#include <jansson.h>

/* The values of the settings' Python options, each once. Mostly there are none. */
strings python_objects(const plan_setting *settings, size_t count, const registry *plugins);

/* As `spawn_start`, for a request that would start this program. */
ablate_status python_spawn(pid_t *pid, spawn_request request, const strings *objects,
                           ablate_error *error);
/* Starts this command anew inside Python. It returns at once if there are no objects, or if this
 * is that new start. */
ablate_status python_enter(const strings *objects, ablate_error *error);

/* Imports the objects in a process of their own, and gives what each depends on:
 * {OBJECT: {"files": {MODULE: PATH}, "versions": {PACKAGE: VERSION}}}. The result is borrowed.
 * Since an import takes seconds, none is repeated. What is missing is ABLATE_BAD_INPUT. */
ablate_status python_inspect(const json_t **found, const strings *objects, ablate_error *error);

/* What a Python interpreter can import, by its own account. */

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
