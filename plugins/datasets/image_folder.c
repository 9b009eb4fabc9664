/* Users' own PNG and JPEG pictures, in a folder for each class. */
#include "class_folders.h"
#include "own_images.h"
#include "picture.h"

#include <ablate/cores.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { AUTO, GREY, RGB };
enum { MOST_THREADS = 16, FILES_WORTH_A_THREAD = 16 };

typedef struct image_folder {
    own_images images;
    const char *path, *test_path;
    ablate_ints size;
    int color;
    int64_t background;
} image_folder;

static const ablate_option options[] = {
    {ABLATE_OPTION(image_folder, path, PATH),
     .help = "Holds a folder for each class, or train/ and test/ that do"},
    {ABLATE_OPTION(image_folder, test_path, PATH), .preset = "",
     .help = "The test images' folder of classes, if it lies elsewhere or has an unusual name"},
    {ABLATE_OPTION(image_folder, size, INTS), .preset = "0", .max = OWN_MOST_SIDE,
     .help = "Crop and scale to this side, or height and width; 0: all have one size"},
    {ABLATE_OPTION(image_folder, color, CHOICE), .preset = "auto",
     .choices = (const char *const[]){"auto", "grey", "rgb", NULL},
     .help = "One channel or three; auto: grey if every file is"},
    {ABLATE_OPTION(image_folder, background, INT), .preset = "255", .max = 255,
     .help = "The grey level behind transparent pixels"},
    OWN_IMAGES_OPTIONS,
    {0},
};

typedef struct loader {
    image_folder *self;
    class_folders found;
    picture *headers; /* of each file */
} loader;

typedef ablate_status (*file_task)(const loader *work, size_t index, ablate_error *error);

typedef struct stint {
    const loader *work;
    file_task task;
    size_t first, end;
    pthread_t thread;
    bool threaded;
    ablate_status status;
    ablate_error error;
} stint;

static void *run_stint(void *argument) {
    stint *self = argument;
    for (size_t i = self->first; i < self->end && self->status == ABLATE_OK; i++) {
        self->status = self->task(self->work, i, &self->error);
    }
    return NULL;
}

/* The error is that of the lowest index, however many threads there are. */
static ablate_status for_each_file(const loader *work, file_task task, ablate_error *error) {
    const size_t count = work->found.paths.count;
    size_t threads = (size_t)ablate_usable_cores();
    while (threads > MOST_THREADS || (threads > 1 && threads * FILES_WORTH_A_THREAD > count)) {
        threads--;
    }
    stint stints[MOST_THREADS];
    for (size_t i = 0; i < threads; i++) {
        stints[i] = (stint){work, task, count * i / threads, count * (i + 1) / threads};
        stints[i].threaded =
            i > 0 && !pthread_create(&stints[i].thread, NULL, run_stint, &stints[i]);
    }
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < threads; i++) {
        if (stints[i].threaded) {
            pthread_join(stints[i].thread, NULL);
        } else {
            run_stint(&stints[i]);
        }
        if (status == ABLATE_OK && stints[i].status != ABLATE_OK) {
            status = stints[i].status;
            *error = stints[i].error;
        }
    }
    return status;
}

static ablate_status probe_file(const loader *work, size_t index, ablate_error *error) {
    return picture_probe(&work->headers[index], work->found.paths.items[index], error);
}

static ablate_status read_row(const loader *work, size_t row, ablate_error *error) {
    const own_images *images = &work->self->images;
    const picture target = {images->shape.height, images->shape.width, images->shape.channels,
                            images->pixels + row * own_images_bytes_each(images)};
    return picture_read(&target, work->found.paths.items[images->origins[row]],
                        (uint8_t)work->self->background, error);
}

static ablate_status choose_size(own_examples *examples, const loader *work, ablate_data *data,
                                 ablate_error *error) {
    const ablate_ints *size = &work->self->size;
    const name_list *paths = &work->found.paths;
    const bool given = size->values[0] > 0;
    examples->height = given ? (int32_t)size->values[0] : work->headers[0].height;
    examples->width = given ? (int32_t)size->values[size->count - 1] : work->headers[0].width;
    if (examples->height > OWN_MOST_SIDE || examples->width > OWN_MOST_SIDE) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has a side of over %d pixels; set dataset.size, say to 64",
                           paths->items[0], OWN_MOST_SIDE);
    }
    size_t resized = 0;
    size_t turned = 0;
    for (size_t i = 0; i < paths->count; i++) {
        const picture *header = &work->headers[i];
        turned += header->turned;
        resized += header->height != examples->height || header->width != examples->width;
        if (resized && !given) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s has %d x %d pixels, but %s has %d x %d; set dataset.size, say "
                               "to 32, to crop and scale them all",
                               paths->items[i], header->height, header->width, paths->items[0],
                               examples->height, examples->width);
        }
    }
    if (turned) {
        own_remark(data, "pictures turned upright by their EXIF orientation: %zu", turned);
    }
    if (resized) {
        own_remark(data, "pictures cropped and scaled: %zu", resized);
    }
    return ABLATE_OK;
}

static int32_t choose_channels(const loader *work) {
    bool color = work->self->color == RGB;
    for (size_t i = 0; i < work->found.paths.count && work->self->color == AUTO; i++) {
        color = color || work->headers[i].channels > 1;
    }
    return color ? 3 : 1;
}

static void tell_findings(const class_folders *found, ablate_data *data) {
    own_remark(data, "the classes run from '%s' to '%s'", found->classes.items[0],
               found->classes.items[found->classes.count - 1]);
    if (found->test_folder) {
        own_remark(data, "the test images are those in %s/", found->test_folder);
    }
    char folders[sizeof data->remarks / 5] = "";
    for (size_t i = 0; i < found->unused.count; i++) {
        const size_t used = strlen(folders);
        (void)snprintf(folders + used, sizeof folders - used, "%s %s", i ? "," : "",
                       found->unused.items[i]);
    }
    if (found->unused.count) {
        own_remark(data, "folders passed over:%s", folders);
    }
    if (found->strays.count) {
        own_remark(data, "files passed over: %zu, such as %s", found->strays.count,
                   found->strays.items[0]);
    }
    if (found->nested) {
        own_remark(data,
                   "folders within a class count as that class, such as %s; if they are "
                   "classes or splits, set dataset.path and dataset.test_path",
                   found->nested);
    }
}

static ablate_status read_found(loader *work, ablate_data *data, ablate_error *error) {
    const class_folders *found = &work->found;
    work->headers = calloc(found->paths.count, sizeof *work->headers);
    if (!work->headers) {
        return own_out_of_memory(error);
    }
    tell_findings(found, data);
    own_examples examples = {work->self->path, found->labels, (int64_t)found->paths.count,
                             (int64_t)found->train_count, (int32_t)found->classes.count};
    ablate_status status = for_each_file(work, probe_file, error);
    if (status == ABLATE_OK) {
        examples.channels = choose_channels(work);
        status = choose_size(&examples, work, data, error);
    }
    if (status == ABLATE_OK) {
        status = own_images_arrange(&work->self->images, &examples, data, error);
    }
    return status == ABLATE_OK ? for_each_file(work, read_row, error) : status;
}

static ablate_status load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    (void)folder;
    loader work = {state};
    ablate_status status =
        class_folders_scan(&work.found, work.self->path, work.self->test_path, error);
    if (status == ABLATE_OK) {
        status = read_found(&work, data, error);
    }
    if (status == ABLATE_OK) {
        own_images_publish(&work.self->images, data);
    }
    free(work.headers);
    class_folders_free(&work.found);
    return status;
}

static void files(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)folder;
    const image_folder *self = state;
    class_folders found;
    ablate_error left_to_load;
    (void)class_folders_scan(&found, self->path, self->test_path, &left_to_load);
    for (size_t i = 0; i < found.paths.count; i++) {
        visit(visitor, found.paths.items[i]);
    }
    class_folders_free(&found);
}

static ablate_status check(const void *state, ablate_error *error) {
    const ablate_ints *size = &((const image_folder *)state)->size;
    if (size->count < 1 || size->count > 2 || !size->values[0] != !size->values[size->count - 1]) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "size takes a side, or a height and a width, such as 32 or 32 48");
    }
    return ABLATE_OK;
}

static const ablate_dataset hooks = {.load = load, .files = files};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_DATASET(hooks),
    .name = "image_folder",
    .summary = "Your own PNG or JPEG pictures, in a folder for each class",
    .options = options,
    .state_size = sizeof(image_folder),
    .check = check,
    .destroy = own_images_destroy,
};
