/* Starts from the weights that `--save weights` wrote: a safetensors file, which is the length of a
 * JSON header, that header, and the numbers. The optimizers and the schedule start afresh. */
#include <ablate/trick.h>

#include <errno.h>
#include <fnmatch.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_HEADER = 100 << 20 }; /* the format's own limit */

typedef struct pretrained {
    const char *path, *fresh;
    float **values; /* for each parameter; NULL for a fresh one */
} pretrained;

static const ablate_option options[] = {
    {ABLATE_OPTION(pretrained, path, PATH), .help = "A file from --save weights"},
    {ABLATE_OPTION(pretrained, fresh, TEXT), .preset = "",
     .help = "Parameters that keep their usual start, as patterns such as head.* stem.bias"},
    {0},
};

static bool is_fresh(const pretrained *self, const char *name) {
    bool found = false;
    for (const char *next = self->fresh; *next && !found; next += strspn(next, " ,")) {
        char pattern[256];
        const size_t length = strcspn(next, " ,");
        (void)snprintf(pattern, sizeof pattern, "%.*s", (int)length, next);
        found = fnmatch(pattern, name, 0) == 0;
        next += length;
    }
    return found;
}

static json_int_t entry_at(const json_t *entry, const char *list, size_t i) {
    return json_integer_value(json_array_get(json_object_get(entry, list), i));
}

/* NULL if it suits one replica of the parameter. */
static const char *find_misfit(const json_t *entry, ablate_tensor value) {
    const char *type = json_string_value(json_object_get(entry, "dtype"));
    bool fits = json_array_size(json_object_get(entry, "shape")) == (size_t)value.rank;
    for (int32_t axis = 0; axis < value.rank; axis++) {
        fits = fits && entry_at(entry, "shape", (size_t)axis) == value.shape[axis];
    }
    if (!type) {
        return "lacks";
    }
    if (strcmp(type, "F32") != 0) {
        return "has another type than F32 for";
    }
    return fits ? NULL : "has another shape for";
}

static ablate_status refuse(const pretrained *self, const char *fault, const char *name,
                            ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s %s %.200s; to do without it, name it in trick.pretrained.fresh",
                       self->path, fault, name);
}

/* Takes its entry out of the header. */
static ablate_status read_param(const pretrained *self, ablate_trial *trial, int32_t index,
                                json_t *header, FILE *file, off_t start, ablate_error *error) {
    const ablate_param *param = trial->params[index];
    const ablate_tensor value = ablate_tensor_at(param->value, 0);
    char name[512];
    (void)snprintf(name, sizeof name, "%s#%d", param->name, index); /* if its name is taken */
    if (!json_object_get(header, name)) {
        (void)snprintf(name, sizeof name, "%s", param->name);
    }
    const json_t *entry = json_object_get(header, name);
    const char *fault = find_misfit(entry, value);
    if (fault) {
        return refuse(self, fault, name, error);
    }
    const size_t bytes = ablate_tensor_bytes(value);
    const json_int_t first = entry_at(entry, "data_offsets", 0);
    self->values[index] = trial->host->host_state(trial, bytes);
    if (first < 0 || first > INT64_MAX / 2 ||
        entry_at(entry, "data_offsets", 1) != first + (json_int_t)bytes ||
        fseeko(file, start + first, SEEK_SET) != 0 ||
        fread(self->values[index], 1, bytes, file) != bytes) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s is damaged or cut short, at %.200s",
                           self->path, name);
    }
    json_object_del(header, name);
    return ABLATE_OK;
}

static ablate_status read_params(const pretrained *self, ablate_trial *trial, json_t *header,
                                 FILE *file, ablate_error *error) {
    const off_t start = ftello(file);
    ablate_status status = ABLATE_OK;
    for (int32_t i = 0; i < trial->param_count && status == ABLATE_OK; i++) {
        if (!is_fresh(self, trial->params[i]->name)) {
            status = read_param(self, trial, i, header, file, start, error);
        }
    }
    json_object_del(header, "__metadata__");
    const char *name = NULL;
    json_t *unused = NULL;
    json_object_foreach(header, name, unused) {
        if (status == ABLATE_OK && !is_fresh(self, name)) {
            status = refuse(self, "has a tensor that the model lacks:", name, error);
        }
    }
    return status;
}

static json_t *read_header(FILE *file) {
    uint64_t length = 0;
    if (fread(&length, sizeof length, 1, file) != 1 || length == 0 || length > LONGEST_HEADER) {
        return NULL;
    }
    char *bytes = malloc(length);
    json_t *header = bytes && fread(bytes, 1, length, file) == length
                         ? json_loadb(bytes, length, 0, NULL)
                         : NULL;
    free(bytes);
    return header;
}

static ablate_status setup(void *state, ablate_trial *trial, ablate_error *error) {
    pretrained *self = state;
    self->values =
        (float **)trial->host->host_state(trial, (size_t)trial->param_count * sizeof(float *));
    FILE *file = fopen(self->path, "rbe");
    if (!file) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", self->path, strerror(errno));
    }
    json_t *header = read_header(file);
    const ablate_status status =
        json_is_object(header)
            ? read_params(self, trial, header, file, error)
            : ablate_fail(error, ABLATE_BAD_INPUT, "%s is not a safetensors file", self->path);
    json_decref(header);
    (void)fclose(file);
    return status;
}

static void load(void *state, ablate_trial *trial) {
    const pretrained *self = state;
    for (int32_t i = 0; i < trial->param_count; i++) {
        if (self->values[i]) {
            ablate_upload(trial, ablate_tensor_at(trial->params[i]->value, 0), self->values[i]);
        }
    }
}

static const ablate_trick hooks = {
    .priority = 50, /* after the tricks that set first weights, before those that copy them */
    .setup = setup,
    .after_init = load,
};

ABLATE_EXPORT const ablate_plugin ablate_entry = {
    ABLATE_TRICK(hooks),
    .name = "pretrained",
    .summary = "Starts from saved weights",
    .options = options,
    .state_size = sizeof(pretrained),
};
