/* A libcuda.so.1 of CUDA 11.4. The runtime asks it for no more than that. */
#include <ablate/plugin.h>

/* NOLINTBEGIN(readability-identifier-naming): the driver's names */
ABLATE_EXPORT int cuDriverGetVersion(int *version);

int cuDriverGetVersion(int *version) {
    *version = 11040;
    return 0;
}
/* NOLINTEND(readability-identifier-naming) */
