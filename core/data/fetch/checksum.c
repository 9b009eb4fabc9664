#include "data/fetch/checksum.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

checksum checksum_begin(const ablate_data_file *row) {
    checksum self = {.row = row};
    if (row->checksum) {
        char *algorithm = string_slice(row->checksum, strcspn(row->checksum, ":"));
        self.digest = EVP_MD_CTX_new();
        if (self.digest && !EVP_DigestInit_ex(self.digest, EVP_get_digestbyname(algorithm), NULL)) {
            EVP_MD_CTX_free(self.digest);
            self.digest = NULL;
        }
        free(algorithm);
    }
    return self;
}

void checksum_add(checksum *self, const void *bytes, size_t count) {
    self->bytes += (int64_t)count;
    if (self->digest) {
        (void)EVP_DigestUpdate(self->digest, bytes, count);
    }
}

ablate_status checksum_end(checksum *self, ablate_error *error) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    unsigned length = 0;
    if (self->digest) {
        (void)EVP_DigestFinal_ex(self->digest, digest, &length);
        EVP_MD_CTX_free(self->digest);
        self->digest = NULL;
    }
    char found[2 * EVP_MAX_MD_SIZE + 1] = "(not available)";
    for (size_t i = 0; i < length; i++) {
        (void)snprintf(found + 2 * i, 3, "%02x", digest[i]);
    }
    const ablate_data_file *row = self->row;
    if (self->bytes > row->bytes) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "has more than the %lld bytes expected",
                           (long long)row->bytes);
    }
    if (self->bytes < row->bytes) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "has %lld bytes, not %lld",
                           (long long)self->bytes, (long long)row->bytes);
    }
    if (row->checksum && !string_equal_fold(found, strchr(row->checksum, ':') + 1)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "has the checksum %s, not %s", found,
                           row->checksum);
    }
    return ABLATE_OK;
}
