/* Compares a stream of bytes with a published file's size and checksum. */
#ifndef ABLATE_DATA_FETCH_CHECKSUM_H
#define ABLATE_DATA_FETCH_CHECKSUM_H

#include <ablate/dataset.h>
#include <openssl/evp.h>

typedef struct checksum {
    const ablate_data_file *row;
    EVP_MD_CTX *digest; /* NULL if the row has no checksum: then only the size counts */
    int64_t bytes;
} checksum;

checksum checksum_begin(const ablate_data_file *row);
void checksum_add(checksum *self, const void *bytes, size_t count);
/* Frees it. A mismatch is ABLATE_BAD_INPUT, with a message that has no subject: "has 5 bytes...".
 */
ablate_status checksum_end(checksum *self, ablate_error *error);

#endif
