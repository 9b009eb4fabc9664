/* CIFAR-10 (Krizhevsky, Nair and Hinton), from the official binary batches. A record is a label and
 * three planes of 32 x 32 bytes. Each file has a thread, since start-up waits for them. */
#include <ablate/dataset.h>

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
    CLASSES = 10,
    PLANE_BYTES = SIDE * SIDE,
    IMAGE_BYTES = PLANE_BYTES * CHANNELS,
    RECORD_BYTES = 1 + IMAGE_BYTES,
    FILE_RECORDS = 10000,
    CHUNK_RECORDS = 50, /* read at a time: few calls, and still within the cache */
    FILES = 6,
    TRAIN_COUNT = 50000,
};

static const char *const file_names[FILES] = {"data_batch_1.bin", "data_batch_2.bin",
                                              "data_batch_3.bin", "data_batch_4.bin",
                                              "data_batch_5.bin", "test_batch.bin"};
static const float mean[CHANNELS] = {0.4914F, 0.4822F, 0.4465F};
static const float deviation[CHANNELS] = {0.2470F, 0.2435F, 0.2616F};

/* The training images, followed by the test images. */
typedef struct cifar10 {
    uint8_t *pixels;
    int32_t *labels;
} cifar10;

typedef struct reader {
    char path[PATH_MAX];
    uint8_t *pixels;
    int32_t *labels;
    pthread_t thread;
    bool threaded;
    ablate_status status;
    ablate_error error;
} reader;

static void find_file(char path[PATH_MAX], const char *folder, size_t index) {
    (void)snprintf(path, PATH_MAX, "%s/cifar-10-batches-bin/%s", folder, file_names[index]);
}

static void interleave(uint8_t *restrict image, const uint8_t *restrict planes) {
    for (size_t pixel = 0; pixel < PLANE_BYTES; pixel++) {
        image[CHANNELS * pixel] = planes[pixel];
        image[CHANNELS * pixel + 1] = planes[PLANE_BYTES + pixel];
        image[CHANNELS * pixel + 2] = planes[PLANE_BYTES + PLANE_BYTES + pixel];
    }
}

static ablate_status read_records(reader *self, FILE *file) {
    uint8_t chunk[CHUNK_RECORDS][RECORD_BYTES];
    for (size_t i = 0; i < FILE_RECORDS; i++) {
        if (i % CHUNK_RECORDS == 0 && fread(chunk, sizeof chunk, 1, file) != 1) {
            return ablate_fail(&self->error, ABLATE_BAD_INPUT, "%s: cannot read image %zu",
                               self->path, i);
        }
        const uint8_t *record = chunk[i % CHUNK_RECORDS];
        if (record[0] >= CLASSES) {
            return ablate_fail(&self->error, ABLATE_BAD_INPUT,
                               "%s is damaged: image %zu has the label %d, not 0 to 9", self->path,
                               i, record[0]);
        }
        self->labels[i] = record[0];
        interleave(self->pixels + i * IMAGE_BYTES, record + 1);
    }
    return ABLATE_OK;
}

static ablate_status read_file(reader *self) {
    const long long expected = (long long)FILE_RECORDS * RECORD_BYTES;
    struct stat facts;
    if (stat(self->path, &facts) != 0) {
        return ablate_fail(&self->error, ABLATE_BAD_INPUT,
                           "%s: %s. Unpack https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz "
                           "in the data folder, or set ABLATE_DATA to the folder that holds "
                           "cifar-10-batches-bin",
                           self->path, strerror(errno));
    }
    if (facts.st_size != expected) {
        return ablate_fail(&self->error, ABLATE_BAD_INPUT,
                           "%s is %s: it has %lld bytes, not %lld; unpack it again", self->path,
                           facts.st_size < expected ? "truncated" : "damaged",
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

static ablate_status read_files(const cifar10 *self, const char *folder, ablate_error *error) {
    reader readers[FILES];
    for (size_t i = 0; i < FILES; i++) {
        readers[i] = (reader){.pixels = self->pixels + i * FILE_RECORDS * IMAGE_BYTES,
                              .labels = self->labels + i * FILE_RECORDS};
        find_file(readers[i].path, folder, i);
        readers[i].threaded = !pthread_create(&readers[i].thread, NULL, run_reader, &readers[i]);
    }
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < FILES; i++) {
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

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    cifar10 *self = state;
    const size_t count = (size_t)FILES * FILE_RECORDS;
    self->pixels = allocate_huge(count * IMAGE_BYTES);
    self->labels = malloc(count * sizeof *self->labels);
    if (!self->pixels || !self->labels) {
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    *data->shape =
        (ablate_data_shape){ABLATE_DATA_IMAGES, CLASSES, SIDE, SIDE, CHANNELS, mean, deviation};
    *data->train = (ablate_split){TRAIN_COUNT, self->pixels, self->labels};
    *data->test = (ablate_split){FILE_RECORDS, self->pixels + (size_t)TRAIN_COUNT * IMAGE_BYTES,
                                 self->labels + TRAIN_COUNT};
    return read_files(self, folder, error);
}

static void files(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)state;
    for (size_t i = 0; i < FILES; i++) {
        char path[PATH_MAX];
        find_file(path, folder, i);
        visit(visitor, path);
    }
}

static void destroy(void *state) {
    const cifar10 *self = state;
    free(self->pixels);
    free(self->labels);
}

static const ablate_dataset hooks = {.load = load, .files = files};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "cifar10",
    .summary = "50,000 + 10,000 colour photos of 32 x 32 pixels, in 10 classes",
    .state_size = sizeof(cifar10),
    .destroy = destroy,
};
