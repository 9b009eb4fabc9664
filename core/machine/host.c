#include "machine/host.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

static char *system_identity(void) {
    AUTO_FREE char *id = file_content("/etc/machine-id", 256);
    struct utsname names;
    return string_join(id, uname(&names) == 0 ? names.nodename : "");
}

host_fingerprint host_fingerprint_of(const nvml *library) {
    AUTO(strings) uuids = nvml_uuids(library);
    AUTO_FREE char *identity = uuids.count > 0 ? strings_join(&uuids, "\n") : system_identity();
    const hash whole = hash_bytes(identity, strlen(identity));
    host_fingerprint fingerprint = {.gpus = (int)uuids.count};
    memcpy(fingerprint.hex, whole.hex, sizeof fingerprint.hex - 1);
    return fingerprint;
}

bool host_has_gpu(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (!visible[0] || visible[0] == '-')) {
        return false;
    }
    nvml *library = nvml_open();
    AUTO(strings) uuids = nvml_uuids(library);
    /* After an upgrade of the driver without a restart, or in some containers, only these show. */
    glob_t nodes;
    const bool found = glob("/dev/nvidia[0-9]*", 0, NULL, &nodes) == 0 || uuids.count > 0;
    globfree(&nodes);
    nvml_close(library);
    return found;
}
