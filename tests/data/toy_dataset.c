#include "toy.h"

#include <ablate/dataset.h>

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef struct toy {
    bool unsound;
    char hosts[1024];
    const char *urls[8];
    ablate_data_source published;
    uint8_t *pixels;
    int32_t labels[TOY_COUNT];
} toy;

static const ablate_option options[] = {{ABLATE_OPTION(toy, unsound, BOOL), .preset = "false"},
                                        {0}};

static const ablate_data_file downloads[] = {
    {"toy.tar.gz", TOY_BYTES},
    {"labels.txt.gz", sizeof TOY_LABELS_GZIPPED - 1, TOY_LABELS_GZIPPED_CHECKSUM},
    {0},
};

static const ablate_data_file files[] = {
    {"pixels.bin", TOY_BYTES, TOY_PIXELS_CHECKSUM, "toy.tar.gz"},
    {"labels.txt", sizeof TOY_LABELS - 1, NULL, "labels.txt.gz"},
    {"note.txt", sizeof TOY_NOTE - 1, TOY_NOTE_CHECKSUM},
    {0},
};

static bool reverse(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t from_bytes) {
    for (size_t i = 0; i < to_bytes && to_bytes == from_bytes; i++) {
        to[i] = from[to_bytes - 1 - i];
    }
    return to_bytes == from_bytes;
}

static const ablate_data_form forms[] = {
    {"backward.zip", "the backward version"},
    {"eton", "the backward version", "note.txt", reverse},
    {0},
};

static const ablate_data_source *source(const void *state) {
    toy *self = (toy *)state;
    const char *hosts = getenv("TOY_URLS");
    (void)snprintf(self->hosts, sizeof self->hosts, "%s", hosts ? hosts : "");
    char *rest = NULL;
    for (size_t i = 0; i < 7; i++) {
        self->urls[i] = strtok_r(i ? NULL : self->hosts, " ", &rest);
    }
    self->published = (ablate_data_source){
        sizeof self->published,           "toy", "the tests", self->urls, files,
        self->unsound ? NULL : downloads, forms};
    return &self->published;
}

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    static const float half = 0.5F;
    toy *self = state;
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/toy/pixels.bin", folder);
    self->pixels = malloc(TOY_BYTES);
    FILE *file = fopen(path, "rbe");
    const bool whole = file && fread(self->pixels, TOY_BYTES, 1, file) == 1;
    if (file) {
        (void)fclose(file);
    }
    for (size_t i = 0; i < TOY_COUNT; i++) {
        self->labels[i] = TOY_LABELS[i % 4] - '0';
    }
    *data->shape = (ablate_data_shape){ABLATE_DATA_IMAGES, 2, TOY_SIDE, TOY_SIDE, 1, &half, &half};
    *data->train = (ablate_split){TOY_COUNT, self->pixels, self->labels};
    *data->test = (ablate_split){4, self->pixels, self->labels};
    return whole ? ABLATE_OK : ablate_fail(error, ABLATE_BAD_INPUT, "%s cannot be read", path);
}

static void destroy(void *state) {
    free(((toy *)state)->pixels);
}

static const ablate_dataset hooks = {.load = load, .source = source};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),     .name = "toy",      .options = options,
    .state_size = sizeof(toy), .destroy = destroy,
};
