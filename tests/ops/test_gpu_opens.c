/* Whether the GPU opens, on the kernel path that ABLATE_TEST_KERNELS names. */
#include "ops/devices.h"

#include <stdlib.h>

enum { SKIPPED = 77 };

int main(void) {
    test_device gpu;
    ablate_error error;
    const ablate_status status = test_device_open(&gpu, (device_spec){"cuda"}, &error);
    if (status != ABLATE_OK) {
        printf("%s: %s\n", status == ABLATE_BAD_INPUT ? "skipped" : "FAILED", error.message);
        return status == ABLATE_BAD_INPUT ? SKIPPED : EXIT_FAILURE;
    }
    test_device_close(&gpu);
    return EXIT_SUCCESS;
}
