/* PNG and JPEG files, told apart by their content, and turned upright as their EXIF data say.
 * Colour profiles are ignored. */
#ifndef ABLATE_DATASETS_PICTURE_H
#define ABLATE_DATASETS_PICTURE_H

#include <ablate/plugin.h>

typedef struct picture {
    int32_t height, width;
    int32_t channels; /* 1: grey; 3: RGB. Transparency is resolved in the reading. */
    uint8_t *pixels;  /* [height][width][channels] */
    bool turned;      /* the file holds it rotated or mirrored */
} picture;

/* A refusal is ABLATE_BAD_INPUT, and names the file. */

/* Reads the size and the channels only. */
ablate_status picture_probe(picture *self, const char *path, ablate_error *error);
/* Reads the file into `target`, whose size, channels and memory the caller has set. What is
 * transparent gets the grey level `background`. A picture of another size is cropped about its
 * centre to the target's proportions, and then scaled. */
ablate_status picture_read(const picture *target, const char *path, uint8_t background,
                           ablate_error *error);

#endif
