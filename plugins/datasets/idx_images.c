#include "idx_images.h"

ablate_status idx_load(void *state, const char *folder, ablate_data *data, ablate_error *error) {
    idx_data *self = state;
    idx_split *train = &self->train;
    idx_split *test = &self->test;
    ablate_status status = idx_read(train, idx_set, IDX_TRAIN, folder, error);
    if (status == ABLATE_OK) {
        status = idx_read(test, idx_set, IDX_TEST, folder, error);
    }
    if (status != ABLATE_OK) {
        return status;
    }
    if (test->height != train->height || test->width != train->width) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has images of %d x %d pixels, but the training images have %d x %d",
                           test->path, test->height, test->width, train->height, train->width);
    }
    *data->shape = (ablate_data_shape){.kind = ABLATE_DATA_IMAGES,
                                       .classes = idx_set->classes,
                                       .height = train->height,
                                       .width = train->width,
                                       .channels = 1,
                                       .mean = &idx_set->mean,
                                       .deviation = &idx_set->deviation};
    *data->train = (ablate_split){train->count, train->pixels, train->labels};
    *data->test = (ablate_split){test->count, test->pixels, test->labels};
    return ABLATE_OK;
}

void idx_files(const void *state, const char *folder,
               void (*visit)(void *visitor, const char *path), void *visitor) {
    (void)state;
    idx_visit(idx_set, IDX_TRAIN, folder, visit, visitor);
    idx_visit(idx_set, IDX_TEST, folder, visit, visitor);
}

const ablate_data_source *idx_origin(const void *state) {
    (void)state;
    return &idx_set->published;
}

/* As all three are published. */
bool idx_outline(const void *state, ablate_data_shape *shape) {
    (void)state;
    *shape = (ablate_data_shape){ABLATE_DATA_IMAGES, idx_set->classes, 28, 28, 1};
    return true;
}

void idx_destroy(void *state) {
    idx_data *self = state;
    idx_free(&self->train);
    idx_free(&self->test);
}
