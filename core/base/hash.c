#include "base/hash.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

static hash to_hex(XXH128_hash_t digest) {
    hash result;
    (void)snprintf(result.hex, sizeof result.hex, "%016" PRIx64 "%016" PRIx64, digest.high64,
                   digest.low64);
    return result;
}

hash hash_bytes(const void *bytes, size_t count) {
    return to_hex(XXH3_128bits(bytes, count));
}

ablate_status hash_file(hash *result, const char *path, ablate_error *error) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", path, strerror(errno));
    }
    XXH3_state_t *state = XXH3_createState();
    bool good = state && XXH3_128bits_reset(state) == XXH_OK;
    while (good && !feof(file)) {
        char block[1U << 16U];
        const size_t count = fread(block, 1, sizeof block, file);
        good = !ferror(file) && XXH3_128bits_update(state, block, count) == XXH_OK;
    }
    if (good) {
        *result = to_hex(XXH3_128bits_digest(state));
    } else {
        (void)ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", path, strerror(errno));
    }
    (void)XXH3_freeState(state);
    (void)fclose(file);
    return good ? ABLATE_OK : ABLATE_BAD_INPUT;
}
