#include "npy.h"

#include "own_images.h"

#include <string.h>

static const char *const role_names[NPY_ROLES] = {"training images", "training labels",
                                                  "test images", "test labels"};

typedef enum named_split { UNNAMED, NAMED_TRAIN, NAMED_TEST, NAMED_VALIDATION } named_split;

static named_split split_of(const char *name) {
    if (strcasestr(name, "train")) {
        return NAMED_TRAIN;
    }
    if (strcasestr(name, "test")) {
        return NAMED_TEST;
    }
    return strcasestr(name, "val") ? NAMED_VALIDATION : UNNAMED;
}

/* numpy.savez names the arrays so that were given without a keyword. */
static bool is_positional(const npy_member *member) {
    return strncmp(member->name, "arr_", strlen("arr_")) == 0;
}

static bool is_named_like_labels(const char *name) {
    return name[0] == 'y' || name[0] == 'Y' || (name[0] && strchr("yY", name[strlen(name) - 1])) ||
           strcasestr(name, "lab") || strcasestr(name, "target") || strcasestr(name, "class");
}

/* How well an array suits a role; 0: not at all. Test images that no option asks for must be
 * named as such, or come second. */
static int rate_images(const npy_member *member, npy_role role, bool asked_for) {
    static const int by_name[2][4] = {{6, 8, 2, 2}, {4, 2, 8, 6}}; /* by role and named_split */
    const named_split split = split_of(member->name);
    const bool for_testing = split >= NAMED_TEST || (is_positional(member) && !member->used);
    if (member->array.rank < 3 || (!asked_for && (!for_testing || member->used))) {
        return 0;
    }
    return by_name[role == TEST_IMAGES][split] - member->used;
}

static int rate_labels(const npy_member *member, const npy_member *images) {
    if (member->array.rank < 1 || member->array.rank > 2 ||
        member->array.shape[0] != images->array.shape[0]) {
        return 0;
    }
    const named_split ours = split_of(member->name);
    const named_split theirs = split_of(images->name);
    if (ours != theirs && ours != UNNAMED && theirs != UNNAMED) {
        return 0;
    }
    return 1 + !member->used + 2 * is_named_like_labels(member->name) + 4 * (ours == theirs);
}

static ablate_status refuse_choice(const npy_archive *file, const char *why, npy_role role,
                                   ablate_error *error) {
    char list[sizeof error->message / 2] = "";
    for (size_t i = 0; i < file->count; i++) {
        const size_t used = strlen(list);
        (void)snprintf(list + used, sizeof list - used, "%s %s, ", file->members[i].name,
                       npy_print_shape(&file->members[i].array).string);
    }
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s has %sand %s the %s. Images are (N, H, W), (N, H, W, C) or (N, C, H, "
                       "W), with a label each; dataset.arrays = IMAGES LABELS [TEST_IMAGES "
                       "TEST_LABELS] names them",
                       file->path, list, why, role_names[role]);
}

typedef struct search {
    npy_role role;
    bool asked_for;
    const npy_member *images; /* for labels: those that they belong to */
    const char *name;         /* if the user has given it; it ends at a space */
} search;

static int rate(const npy_member *member, const search *wanted) {
    const size_t length = strcspn(wanted->name, " ");
    if (length) {
        return strlen(member->name) == length && strncmp(member->name, wanted->name, length) == 0;
    }
    return wanted->images ? rate_labels(member, wanted->images)
                          : rate_images(member, wanted->role, wanted->asked_for);
}

static ablate_status choose(npy_member **chosen, const npy_archive *file, const search *wanted,
                            ablate_error *error) {
    int best = 0;
    bool tied = false;
    for (size_t i = 0; i < file->count; i++) {
        const int rating = file->zipped ? rate(&file->members[i], wanted) : wanted->asked_for;
        if (rating > best) {
            *chosen = &file->members[i];
            best = rating;
            tied = false;
        } else if (rating && rating == best) {
            tied = tied || !is_positional(&file->members[i]);
        }
    }
    if (tied || (!best && wanted->asked_for)) {
        return refuse_choice(file, tied ? "several could be" : "none is", wanted->role, error);
    }
    if (best && (*chosen)->status != ABLATE_OK) {
        *error = (*chosen)->error;
        return (*chosen)->status;
    }
    return ABLATE_OK;
}

static ablate_status open_file(npy_archive **file, npy_roles *self, const char *path,
                               ablate_error *error) {
    for (*file = self->files; *file < self->files + self->file_count; ++*file) {
        if (strcmp((*file)->path, path) == 0) {
            return ABLATE_OK;
        }
    }
    self->file_count++;
    return npy_archive_read(*file, path, error);
}

/* Two archives given in a row, as train.npz and test.npz are, fill the first two options. */
static ablate_status check_labels_file(const npy_archive *file, const npy_archive *images_file,
                                       npy_role role, ablate_error *error) {
    if (file == images_file && !file->zipped) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s holds one array, so dataset.%s_labels must name another file",
                           file->path, role == TRAIN_LABELS ? "train" : "test");
    }
    for (size_t i = 0; i < file->count && file->zipped && file != images_file; i++) {
        if (file->members[i].array.rank >= 3) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s holds images of its own, so its labels are not those of %s; if "
                               "it is the test split, name it with --set dataset.test_images=FILE",
                               file->path, images_file->path);
        }
    }
    return ABLATE_OK;
}

static void tell_choices(const npy_roles *self, npy_member *const chosen[NPY_ROLES],
                         ablate_data *data) {
    for (npy_role role = TRAIN_IMAGES; role < NPY_ROLES && chosen[role]; role += 2) {
        if (chosen[role]->name[0] && chosen[role + 1]->name[0]) {
            own_remark(data, "the %s are '%s', with the labels '%s'", role_names[role],
                       chosen[role]->name, chosen[role + 1]->name);
        }
    }
    char unused[sizeof data->remarks / 8] = "";
    for (const npy_archive *file = self->files; file < self->files + self->file_count; file++) {
        for (size_t i = 0; i < file->count; i++) {
            const size_t used = strlen(unused);
            if (!file->members[i].used) {
                (void)snprintf(unused + used, sizeof unused - used, " %s", file->members[i].name);
            }
        }
    }
    if (unused[0]) {
        own_remark(data, "arrays passed over:%s", unused);
    }
}

ablate_status npy_roles_find(npy_roles *self, const char *const paths[NPY_ROLES], const char *names,
                             ablate_data *data, ablate_error *error) {
    *self = (npy_roles){0};
    npy_member *chosen[NPY_ROLES] = {0};
    npy_archive *files[NPY_ROLES] = {0};
    const bool named = names[0] != '\0';
    for (npy_role role = TRAIN_IMAGES; role < NPY_ROLES; role++) {
        const bool labels = role % 2 != 0;
        const search wanted = {role, labels || paths[role][0] || names[0],
                               labels ? chosen[role - 1] : NULL, names};
        if ((labels && !wanted.images) || (named && !wanted.asked_for)) {
            break;
        }
        files[role] = files[labels ? role - 1 : TRAIN_IMAGES];
        ablate_status status = paths[role][0] || !files[role]
                                   ? open_file(&files[role], self, paths[role], error)
                                   : ABLATE_OK;
        if (status == ABLATE_OK && labels && (!named || !files[role]->zipped)) {
            status = check_labels_file(files[role], files[role - 1], role, error);
        }
        if (status == ABLATE_OK) {
            status = choose(&chosen[role], files[role], &wanted, error);
        }
        if (status != ABLATE_OK) {
            return status;
        }
        if (chosen[role]) {
            chosen[role]->used = true;
            self->arrays[role] = &chosen[role]->array;
        }
        names += strcspn(names, " ");
        names += strspn(names, " ");
    }
    tell_choices(self, chosen, data);
    return ABLATE_OK;
}

void npy_roles_free(npy_roles *self) {
    for (size_t i = 0; i < self->file_count; i++) {
        npy_archive_free(&self->files[i]);
    }
}
