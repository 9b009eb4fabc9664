/* A record is its labels and three planes of 32 x 32 bytes. Each 10,000 records have a thread,
 * since start-up waits for them. */
#include "cifar.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    SIDE = 32,
    CHANNELS = 3,
    PLANE_BYTES = SIDE * SIDE,
    IMAGE_BYTES = PLANE_BYTES * CHANNELS,
    MOST_LABELS = 2,
    PART_RECORDS = 10000,
    CHUNK_RECORDS = 50, /* read at a time: few calls, and still within the cache */
    PARTS = 6,
    TRAIN_COUNT = 50000,
};

typedef struct reader {
    const cifar_format *format;
    const ablate_data_file *file;
    size_t first; /* record, within the file */
    char path[PATH_MAX];
    uint8_t *pixels;
    int32_t *labels;
    pthread_t thread;
    bool threaded;
    ablate_status status;
    ablate_error error;
} reader;

static size_t record_bytes(const cifar_format *format) {
    return format->labels + IMAGE_BYTES;
}

static void interleave(uint8_t *restrict image, const uint8_t *restrict planes) {
    for (size_t pixel = 0; pixel < PLANE_BYTES; pixel++) {
        image[CHANNELS * pixel] = planes[pixel];
        image[CHANNELS * pixel + 1] = planes[PLANE_BYTES + pixel];
        image[CHANNELS * pixel + 2] = planes[PLANE_BYTES + PLANE_BYTES + pixel];
    }
}

static ablate_status read_records(reader *self, FILE *file) {
    const cifar_format *format = self->format;
    const size_t size = record_bytes(format);
    uint8_t chunk[CHUNK_RECORDS * (MOST_LABELS + IMAGE_BYTES)];
    const bool placed = fseeko(file, (off_t)(self->first * size), SEEK_SET) == 0;
    for (size_t i = 0; i < PART_RECORDS; i++) {
        if (i % CHUNK_RECORDS == 0 &&
            (!placed || fread(chunk, CHUNK_RECORDS * size, 1, file) != 1)) {
            return ablate_fail(&self->error, ABLATE_BAD_INPUT, "%s: cannot read image %zu",
                               self->path, self->first + i);
        }
        const uint8_t *record = chunk + i % CHUNK_RECORDS * size;
        self->labels[i] = record[format->label];
        if (self->labels[i] >= format->classes) {
            return ablate_fail(&self->error, ABLATE_BAD_INPUT,
                               "%s is damaged: image %zu has the label %d, not 0 to %d", self->path,
                               self->first + i, self->labels[i], format->classes - 1);
        }
        interleave(self->pixels + i * IMAGE_BYTES, record + format->labels);
    }
    return ABLATE_OK;
}

static ablate_status read_file(reader *self) {
    const long long expected = self->file->bytes;
    struct stat facts;
    if (stat(self->path, &facts) != 0) {
        return ablate_fail(&self->error, ABLATE_BAD_INPUT, "%s: %s", self->path, strerror(errno));
    }
    if (facts.st_size != expected) {
        return ablate_fail(&self->error, ABLATE_BAD_INPUT,
                           "%s is %s: it has %lld bytes, not %lld; 'ablate data fetch' replaces it",
                           self->path, facts.st_size < expected ? "truncated" : "damaged",
                           (long long)facts.st_size, expected);
    }
    FILE *file = fopen(self->path, "rbe");
    if (!file) {
        return ablate_fail(&self->error, ABLATE_BAD_INPUT, "%s: %s", self->path, strerror(errno));
    }
    const ablate_status status = read_records(self, file);
    (void)fclose(file);
    return status;
}

static void *run_reader(void *argument) {
    reader *self = argument;
    self->status = read_file(self);
    return NULL;
}

static ablate_status read_files(const cifar_data *self, const cifar_format *format,
                                const char *folder, ablate_error *error) {
    reader readers[PARTS];
    const ablate_data_file *file = format->source->files;
    size_t first = 0;
    for (size_t i = 0; i < PARTS; i++, first += PART_RECORDS) {
        if (first * record_bytes(format) == (size_t)file->bytes) {
            file++;
            first = 0;
        }
        readers[i] =
            (reader){format, file, first, .pixels = self->pixels + i * PART_RECORDS * IMAGE_BYTES,
                     .labels = self->labels + i * PART_RECORDS};
        (void)snprintf(readers[i].path, PATH_MAX, "%s/%s/%s", folder, format->source->folder,
                       file->name);
        readers[i].threaded = !pthread_create(&readers[i].thread, NULL, run_reader, &readers[i]);
    }
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < PARTS; i++) {
        if (readers[i].threaded) {
            pthread_join(readers[i].thread, NULL);
        } else {
            run_reader(&readers[i]);
        }
        if (status == ABLATE_OK && readers[i].status != ABLATE_OK) {
            status = readers[i].status;
            *error = readers[i].error;
        }
    }
    return status;
}

/* With small pages, the page faults would cost more than the reading. */
static void *allocate_huge(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, 2U << 20U, bytes) != 0) {
        return NULL;
    }
    (void)madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

ablate_status cifar_load(cifar_data *self, const cifar_format *format, const char *folder,
                         ablate_data *data, ablate_error *error) {
    const size_t count = (size_t)PARTS * PART_RECORDS;
    self->pixels = allocate_huge(count * IMAGE_BYTES);
    self->labels = malloc(count * sizeof *self->labels);
    if (!self->pixels || !self->labels) {
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    *data->shape = (ablate_data_shape){ABLATE_DATA_IMAGES, format->classes,  SIDE, SIDE, CHANNELS,
                                       format->mean,       format->deviation};
    *data->train = (ablate_split){TRAIN_COUNT, self->pixels, self->labels};
    *data->test = (ablate_split){PART_RECORDS, self->pixels + (size_t)TRAIN_COUNT * IMAGE_BYTES,
                                 self->labels + TRAIN_COUNT};
    return read_files(self, format, folder, error);
}

bool cifar_outline(ablate_data_shape *shape, int32_t classes) {
    *shape = (ablate_data_shape){ABLATE_DATA_IMAGES, classes, SIDE, SIDE, CHANNELS};
    return true;
}

void cifar_destroy(void *state) {
    const cifar_data *self = state;
    free(self->pixels);
    free(self->labels);
}
