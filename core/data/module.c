#include "data/module.h"

#include "base/file.h"

#include <dlfcn.h>
#include <stdlib.h>

ablate_status fetch_module_load(const fetch_module **module, ablate_error *error) {
    char *path = path_shipped("modules/fetch.so");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *module = library ? dlsym(library, FETCH_MODULE_SYMBOL) : NULL;
    const ablate_status status =
        *module ? ABLATE_OK
                : ablate_fail(error, ABLATE_BAD_INPUT,
                              "cannot fetch or check data on this machine: %s\nSet ABLATE_DATA to "
                              "a data folder that was filled elsewhere.",
                              dlerror());
    free(path);
    return status;
}
