/* The data set `toy`, with a file of each sort: one in an archive, one that has only its gzipped
 * form's checksum, and one that is downloaded as it is. TOY_URLS has its hosts, between spaces. */
#ifndef ABLATE_TESTS_DATA_TOY_H
#define ABLATE_TESTS_DATA_TOY_H

#include <ablate/random.h>

enum { TOY_SIDE = 32, TOY_COUNT = 1024, TOY_BYTES = TOY_COUNT * TOY_SIDE * TOY_SIDE };

static inline uint8_t toy_pixel(uint64_t i) {
    return (uint8_t)ablate_random_mix(i);
}
#define TOY_PIXELS_CHECKSUM                                                                        \
    "sha256:788ab0013d37b6c5c3ad40fc51009df5bfd0d7e50f556f643ccd0ff5fd48a436"

#define TOY_LABELS "0110"
#define TOY_LABELS_GZIPPED                                                                         \
    "\x1f\x8b\x08\x00\x00\x00\x00\x00\x02\x03\x33\x30\x34\x34\x00\x00\x04\x9f\x42\x14\x04\x00\x00" \
    "\x00"
#define TOY_LABELS_GZIPPED_CHECKSUM "sha1:4ba6ff20bd520de2ee68b07412a6c3e618ffe269"

#define TOY_NOTE "Four labels, repeated.\n"
#define TOY_NOTE_CHECKSUM "md5:c327b2fb6c411bf17bade0014b01362f"

#endif
