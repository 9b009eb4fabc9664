#include "class_folders.h"

#include "own_images.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

enum { MOST_DEPTH = 4 }; /* of folders within a class; it also ends a loop of links */

/* What lies in one folder, as whole paths. */
typedef struct listing {
    name_list folders, pictures, others;
} listing;

/* The list takes over `item`, which is NULL if that could not be allocated. */
static ablate_status adopt(name_list *self, char *item, ablate_error *error) {
    if (!item) {
        return own_out_of_memory(error);
    }
    if (self->count == self->capacity) {
        char **items = reallocarray(self->items, 2 * self->count + 1, sizeof *items);
        if (!items) {
            free(item);
            return own_out_of_memory(error);
        }
        *self = (name_list){items, self->count, 2 * self->count + 1};
    }
    self->items[self->count++] = item;
    return ABLATE_OK;
}

static ablate_status append(name_list *self, const name_list *more, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < more->count && status == ABLATE_OK; i++) {
        status = adopt(self, strdup(more->items[i]), error);
    }
    return status;
}

static void name_list_free(name_list *self) {
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i]);
    }
    free(self->items);
    self->items = NULL;
    self->count = self->capacity = 0;
}

static void listing_free(listing *self) {
    name_list_free(&self->folders);
    name_list_free(&self->pictures);
    name_list_free(&self->others);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.' && strcmp(entry->d_name, "__MACOSX") != 0;
}

static int compare_entries(const struct dirent **a, const struct dirent **b) {
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* A broken link with a picture's name counts as one, so that reading it fails aloud. */
static name_list *list_for(listing *self, const char *path, unsigned char type) {
    struct stat facts;
    if ((type == DT_LNK || type == DT_UNKNOWN) && stat(path, &facts) == 0) {
        type = (unsigned char)IFTODT(facts.st_mode);
    }
    if (type == DT_DIR) {
        return &self->folders;
    }
    const char *dot = strrchr(path, '.');
    const bool named = dot && (strcasecmp(dot, ".png") == 0 || strcasecmp(dot, ".jpg") == 0 ||
                               strcasecmp(dot, ".jpeg") == 0);
    return named && (type == DT_REG || type == DT_LNK) ? &self->pictures : &self->others;
}

static ablate_status list_folder(listing *self, const char *folder, ablate_error *error) {
    *self = (listing){0};
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_visible, compare_entries);
    if (count < 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", folder, strerror(errno));
    }
    ablate_status status = ABLATE_OK;
    for (int i = 0; i < count; i++) {
        char *path = NULL;
        if (status == ABLATE_OK) {
            status = asprintf(&path, "%s/%s", folder, entries[i]->d_name) < 0
                         ? own_out_of_memory(error)
                         : adopt(list_for(self, path, entries[i]->d_type), path, error);
        }
        free(entries[i]);
    }
    free(entries);
    return status;
}

static ablate_status gather(class_folders *self, const char *folder, int depth,
                            ablate_error *error) {
    if (depth > MOST_DEPTH) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s lies over %d folders deep in its class; is there a loop of links?",
                           folder, MOST_DEPTH);
    }
    listing here;
    ablate_status status = list_folder(&here, folder, error);
    if (status == ABLATE_OK) {
        status = append(&self->paths, &here.pictures, error);
    }
    if (status == ABLATE_OK) {
        status = append(&self->strays, &here.others, error);
    }
    for (size_t i = 0; i < here.folders.count && status == ABLATE_OK; i++) {
        status = gather(self, here.folders.items[i], depth + 1, error);
    }
    listing_free(&here);
    return status;
}

static const char *last_name(const char *path) {
    return strrchr(path, '/') + 1;
}

/* A folder without pictures is no class. */
static ablate_status add_class(class_folders *self, const char *folder, bool training,
                               ablate_error *error) {
    const size_t first = self->paths.count;
    ablate_status status = gather(self, folder, 0, error);
    if (status != ABLATE_OK || self->paths.count == first) {
        return status;
    }
    size_t label = training ? self->classes.count : 0;
    while (label < self->classes.count &&
           strcmp(self->classes.items[label], last_name(folder)) != 0) {
        label++;
    }
    if (!training && label == self->classes.count) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: this class has no training pictures",
                           folder);
    }
    int32_t *labels = reallocarray(self->labels, self->paths.count, sizeof *labels);
    if (!labels) {
        return own_out_of_memory(error);
    }
    self->labels = labels;
    for (size_t i = first; i < self->paths.count; i++) {
        labels[i] = (int32_t)label;
    }
    return training ? adopt(&self->classes, strdup(last_name(folder)), error) : ABLATE_OK;
}

/* Pictures beside the classes' folders have no class, and count as strays. */
static ablate_status add_split(class_folders *self, const char *folder, bool training,
                               ablate_error *error) {
    listing here;
    ablate_status status = list_folder(&here, folder, error);
    for (size_t i = 0; i < here.folders.count && status == ABLATE_OK; i++) {
        status = add_class(self, here.folders.items[i], training, error);
    }
    if (status == ABLATE_OK) {
        status = append(&self->strays, &here.pictures, error);
    }
    if (status == ABLATE_OK) {
        status = append(&self->strays, &here.others, error);
    }
    listing_free(&here);
    return status;
}

static const char *find_folder(const listing *root, const char *name) {
    for (size_t i = 0; i < root->folders.count; i++) {
        if (strcasecmp(last_name(root->folders.items[i]), name) == 0) {
            return root->folders.items[i];
        }
    }
    return NULL;
}

/* The first of the names whose folder has classes with pictures; NULL if none has. A folder named
 * train that holds only pictures may well be a class of vehicles. */
static ablate_status add_first_split(const char **chosen, class_folders *self, const listing *root,
                                     const char *const *names, ablate_error *error) {
    const size_t before = self->paths.count;
    ablate_status status = ABLATE_OK;
    *chosen = NULL;
    for (; *names && !*chosen && status == ABLATE_OK; names++) {
        const char *folder = find_folder(root, *names);
        status = folder ? add_split(self, folder, before == 0, error) : ABLATE_OK;
        *chosen = self->paths.count > before ? *names : NULL;
    }
    return status;
}

static ablate_status scan_root(class_folders *self, const char *root, const listing *top,
                               ablate_error *error) {
    static const char *const train_names[] = {"train", "training", NULL};
    static const char *const test_names[] = {"test", "testing", "val", "valid", "validation", NULL};
    const char *train_folder = NULL;
    ablate_status status = add_first_split(&train_folder, self, top, train_names, error);
    if (status == ABLATE_OK && !train_folder) {
        class_folders_free(self);
        status = add_split(self, root, true, error);
    }
    self->train_count = self->paths.count;
    if (status == ABLATE_OK && train_folder) {
        status = add_first_split(&self->test_folder, self, top, test_names, error);
    }
    return status;
}

ablate_status class_folders_scan(class_folders *self, const char *root, ablate_error *error) {
    *self = (class_folders){0};
    listing top;
    ablate_status status = list_folder(&top, root, error);
    if (status == ABLATE_OK) {
        status = scan_root(self, root, &top, error);
    }
    listing_free(&top);
    if (status == ABLATE_OK && self->classes.count < 2) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s needs two folders or more of .png or .jpg files, one for each "
                           "class, in it or in its train/; it has %zu",
                           root, self->classes.count);
    }
    return status;
}

void class_folders_free(class_folders *self) {
    name_list_free(&self->classes);
    name_list_free(&self->paths);
    name_list_free(&self->strays);
    free(self->labels);
    self->labels = NULL;
}
