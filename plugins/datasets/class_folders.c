#include "class_folders.h"

#include "own_images.h"

#include <dirent.h>
#include <errno.h>
#include <regex.h>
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
    size_t filled = 0;
    for (size_t i = 0; i < here.folders.count && status == ABLATE_OK; i++) {
        const size_t before = self->paths.count;
        status = gather(self, here.folders.items[i], depth + 1, error);
        filled += self->paths.count > before;
        if (filled == 2 && !self->nested) {
            self->nested = strdup(here.folders.items[i]);
        }
    }
    listing_free(&here);
    return status;
}

static const char *last_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static ablate_status pass_over(class_folders *self, const char *folder, const char *why,
                               ablate_error *error) {
    char *line = NULL;
    return asprintf(&line, "%s/ (%s)", last_name(folder), why) < 0
               ? own_out_of_memory(error)
               : adopt(&self->unused, line, error);
}

/* The count of classes if there is none of that name. */
static size_t find_class(const class_folders *self, const char *folder) {
    size_t label = 0;
    while (label < self->classes.count &&
           strcmp(self->classes.items[label], last_name(folder)) != 0) {
        label++;
    }
    return label;
}

/* A folder without pictures is no class. */
static ablate_status add_class(class_folders *self, const char *folder, bool training,
                               ablate_error *error) {
    const size_t first = self->paths.count;
    ablate_status status = gather(self, folder, 0, error);
    if (status != ABLATE_OK || self->paths.count == first) {
        return status == ABLATE_OK ? pass_over(self, folder, "no PNG or JPEG", error) : status;
    }
    const size_t label = training ? self->classes.count : find_class(self, folder);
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

/* Archives are often unpacked into a folder of their own name, so a lone folder is entered if it
 * holds folders and no pictures. */
static ablate_status list_split(listing *self, const class_folders *found, const char *folder,
                                ablate_error *error) {
    ablate_status status = list_folder(self, folder, error);
    for (int depth = 0; depth < MOST_DEPTH && status == ABLATE_OK && self->folders.count == 1 &&
                        find_class(found, self->folders.items[0]) == found->classes.count;
         depth++) {
        listing inner;
        status = list_folder(&inner, self->folders.items[0], error);
        if (!inner.folders.count || inner.pictures.count) {
            listing_free(&inner);
            break;
        }
        listing_free(self);
        *self = inner;
    }
    return status;
}

/* Pictures beside the classes' folders have no class, and count as strays. Nor have test pictures
 * in a lone folder with a name such as images/ or unknown/. */
static ablate_status add_split(class_folders *self, const char *folder, bool training,
                               ablate_error *error) {
    listing here;
    ablate_status status = list_split(&here, self, folder, error);
    const bool unlabelled = !training && here.folders.count == 1 &&
                            find_class(self, here.folders.items[0]) == self->classes.count;
    for (size_t i = 0; i < here.folders.count && !unlabelled && status == ABLATE_OK; i++) {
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

/* What splits are called, in the order of preference: train, training_set, seg_train, train2017...
 */
#define WITHIN(words) "(^|[^a-z])(" words ")(set|data|images|imgs)?($|[^a-z])"
static const char *const train_names[] = {"^train$", "^training$", WITHIN("train|training"), NULL};
static const char *const test_names[] = {
    "^test$",
    "^testing$",
    "^val$",
    "^valid$",
    "^validation$",
    WITHIN("test|testing"),
    WITHIN("val|valid|validation|validate|dev|eval|evaluation|holdout"),
    NULL};

static bool is_called(const char *folder, const char *name) {
    regex_t pattern;
    if (regcomp(&pattern, name, (unsigned)REG_EXTENDED | REG_ICASE | REG_NOSUB) != 0) {
        return false;
    }
    const bool same = regexec(&pattern, last_name(folder), 0, NULL, 0) == 0;
    regfree(&pattern);
    return same;
}

/* The place of the folder's name among `names`; -1 if it has none. */
static int rank_of(const char *folder, const char *const *names) {
    for (int i = 0; names[i]; i++) {
        if (is_called(folder, names[i])) {
            return i;
        }
    }
    return -1;
}

/* What the names of a folder's folders suggest. */
typedef struct split_names {
    const char *train; /* the likeliest; it may yet be a class of vehicles */
    size_t tests, others;
} split_names;

static split_names survey_names(const name_list *folders) {
    split_names found = {0};
    int best = -1;
    for (size_t i = 0; i < folders->count; i++) {
        const int rank = rank_of(folders->items[i], train_names);
        if (rank >= 0 && (best < 0 || rank < best)) {
            best = rank;
            found.train = folders->items[i];
        }
        if (rank < 0) {
            ++*(rank_of(folders->items[i], test_names) < 0 ? &found.others : &found.tests);
        }
    }
    /* A class such as bullet_train is no split, unless a test split lies beside it. */
    if (found.train && !found.tests && found.others > 1 && !train_names[best + 1]) {
        found.train = NULL;
    }
    return found;
}

static ablate_status add_test_split(class_folders *self, const char *folder, ablate_error *error) {
    const ablate_status status = add_split(self, folder, false, error);
    if (status != ABLATE_OK || self->paths.count == self->train_count) {
        return status;
    }
    self->test_folder = strdup(last_name(folder));
    return self->test_folder ? ABLATE_OK : own_out_of_memory(error);
}

/* Takes the first test split that has classes, and notes why each other folder is left. */
static ablate_status add_siblings(class_folders *self, const name_list *folders, const char *train,
                                  ablate_error *error) {
    ablate_status status = ABLATE_OK;
    const int ranks = (int)(sizeof test_names / sizeof test_names[0]) - 1;
    for (int rank = -1; rank < ranks; rank++) {
        for (size_t i = 0; i < folders->count && status == ABLATE_OK; i++) {
            const char *folder = folders->items[i];
            if (folder == train || rank_of(folder, test_names) != rank) {
                continue;
            }
            const bool tried = rank >= 0 && !self->test_folder;
            status = tried ? add_test_split(self, folder, error) : ABLATE_OK;
            if (status == ABLATE_OK && !(tried && self->test_folder)) {
                status = pass_over(self, folder, tried ? "no classes" : "not needed", error);
            }
        }
    }
    return status;
}

static ablate_status scan_root(class_folders *self, const char *root, const char *test_root,
                               const listing *top, ablate_error *error) {
    const split_names names = survey_names(&top->folders);
    ablate_status status = names.train ? add_split(self, names.train, true, error) : ABLATE_OK;
    const bool split = self->paths.count > 0;
    if (status == ABLATE_OK && !split && names.train && names.tests && !names.others) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s has no folders of pictures in it, so their classes are unknown; "
                           "sort them into a folder for each class",
                           names.train);
    }
    if (status == ABLATE_OK && !split) {
        class_folders_free(self);
        status = add_split(self, root, true, error);
    }
    self->train_count = self->paths.count;
    if (status == ABLATE_OK && test_root[0]) {
        status = add_test_split(self, test_root, error);
        if (status == ABLATE_OK && !self->test_folder) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s has no folder of pictures that is named like a class of %s",
                               test_root, root);
        }
    }
    return status == ABLATE_OK && split ? add_siblings(self, &top->folders, names.train, error)
                                        : status;
}

ablate_status class_folders_scan(class_folders *self, const char *root, const char *test_root,
                                 ablate_error *error) {
    *self = (class_folders){0};
    listing top;
    ablate_status status = list_split(&top, self, root, error);
    if (status == ABLATE_OK) {
        status = scan_root(self, root, test_root, &top, error);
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
    name_list_free(&self->unused);
    free(self->labels);
    free(self->test_folder);
    free(self->nested);
    *self = (class_folders){0};
}
