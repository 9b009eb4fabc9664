/* A first layer that whitens the image's patches: Page, "How to Train Your ResNet" (2019), in the
 * form of Jordan's arXiv 2404.00498. Each eigenvector of the patches' second moment gives two
 * filters, of opposite signs, so that the activation after them loses nothing. */
#include <ablate/trick.h>

#include <gsl/gsl_eigen.h>

typedef struct whitening {
    int64_t images;
    double epsilon;

    const ablate_image_ops *ops;
    const ablate_param *stem;
    size_t size;           /* of a patch */
    ablate_tensor moments; /* [size][size] */
    float *host;           /* [2][size][size]: the moments, and then the filters */
    gsl_matrix *matrix, *vectors;
    gsl_vector *values;
    gsl_eigen_symmv_workspace *workspace;
} whitening;

static const ablate_option options[] = {
    {ABLATE_OPTION(whitening, images, INT), .preset = "5000", .min = 1, .max = 1e9,
     .help = "The patches come from this many of the first training images, or from all"},
    {ABLATE_OPTION(whitening, epsilon, REAL), .preset = "5e-4", .min = 1e-12, .max = 1e6,
     .help = "Added to each eigenvalue"},
    {0},
};

/* The first stem [replicas][out][side][side][channels] with two filters for each entry of a patch.
 */
static const ablate_param *find_stem(const ablate_trial *trial) {
    for (int32_t i = 0; i < trial->param_count; i++) {
        const int64_t *shape = trial->params[i]->value.shape;
        if (trial->params[i]->role == ABLATE_ROLE_STEM && shape[2] == shape[3] &&
            shape[1] == 2 * shape[2] * shape[3] * shape[4]) {
            return trial->params[i];
        }
    }
    return NULL;
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    whitening *self = state;
    self->ops = trial->backend->family(trial->device, ABLATE_IMAGE_OPS, ABLATE_IMAGE_OPS_REVISION);
    self->stem = find_stem(trial);
    if (!self->stem || !self->ops) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "the model has no stem with two filters for each entry of a patch");
    }
    const int64_t size = self->stem->value.shape[1] / 2;
    self->size = (size_t)size;
    trial->host->transient(trial, self, sizeof *self);
    self->moments = trial->host->scratch(trial, "moments", ABLATE_SHAPE(size, size));
    self->host = calloc(2 * self->size * self->size, sizeof *self->host);
    self->matrix = gsl_matrix_alloc(self->size, self->size);
    self->vectors = gsl_matrix_alloc(self->size, self->size);
    self->values = gsl_vector_alloc(self->size);
    self->workspace = gsl_eigen_symmv_alloc(self->size);
    if (!self->host || !self->matrix || !self->vectors || !self->values || !self->workspace) {
        return ablate_fail(error, ABLATE_FAILED, "out of memory");
    }
    return ablate_need_images(trial, error);
}

static void destroy(void *state) {
    const whitening *self = state;
    free(self->host);
    gsl_matrix_free(self->matrix);
    gsl_matrix_free(self->vectors);
    gsl_vector_free(self->values);
    gsl_eigen_symmv_free(self->workspace);
}

/* From the moments in `host` to `values` and the columns of `vectors`, the largest first. */
static bool decompose(const whitening *self) {
    for (size_t i = 0; i < self->size * self->size; i++) {
        if (!isfinite(self->host[i])) {
            return false; /* GSL would report success */
        }
        gsl_matrix_set(self->matrix, i / self->size, i % self->size, self->host[i]);
    }
    return gsl_eigen_symmv(self->matrix, self->values, self->vectors, self->workspace) == 0 &&
           gsl_eigen_symmv_sort(self->values, self->vectors, GSL_EIGEN_SORT_VAL_DESC) == 0;
}

static void write_filters(const whitening *self) {
    const size_t size = self->size;
    for (size_t k = 0; k < size; k++) {
        /* An eigenvector's sign is arbitrary. The first entry fixes it: the largest would not,
         * since the symmetry of images makes several entries equally large. */
        const double sign = gsl_matrix_get(self->vectors, 0, k) < 0 ? -1 : 1;
        const double scale = sign / sqrt(fmax(gsl_vector_get(self->values, k), 0) + self->epsilon);
        for (size_t i = 0; i < size; i++) {
            const float weight = (float)(scale * gsl_matrix_get(self->vectors, i, k));
            self->host[k * size + i] = weight;
            self->host[(size + k) * size + i] = -weight;
        }
    }
}

static void after_init(void *state, ablate_trial *trial) {
    const whitening *self = state;
    const int64_t count = self->images < trial->train_count ? self->images : trial->train_count;
    self->ops->patch_moments(trial->device, self->moments, trial->train_images, (int32_t)count,
                             (int32_t)self->stem->value.shape[2]);
    ablate_download(trial, self->host, self->moments);
    if (!decompose(self)) {
        trial->host->fail(trial, "the moments of the images' patches are not finite");
        return;
    }
    write_filters(self);
    for (int32_t replica = 0; replica < trial->replicas; replica++) {
        ablate_upload(trial, ablate_tensor_at(self->stem->value, replica), self->host);
    }
}

static const ablate_trick hooks = {
    .data_kinds = 1U << ABLATE_DATA_IMAGES, .setup = setup, .after_init = after_init};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "whitening",
    .summary = "Sets the stem's filters so that they whiten the training images' patches",
    .options = options,
    .state_size = sizeof(whitening),
    .destroy = destroy,
};
