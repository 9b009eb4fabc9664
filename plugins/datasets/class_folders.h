/* Finds the pictures in ROOT/CLASS/, or in ROOT/train/CLASS/ and ROOT/test/CLASS/ under the usual
 * names of such splits, without reading any. Classes and files are in the byte order of their
 * names; names that start with a dot are passed over. */
#ifndef ABLATE_DATASETS_CLASS_FOLDERS_H
#define ABLATE_DATASETS_CLASS_FOLDERS_H

#include <ablate/plugin.h>

typedef struct name_list {
    char **items;
    size_t count, capacity;
} name_list;

typedef struct class_folders {
    name_list classes;
    name_list paths; /* the training pictures, then the test pictures */
    int32_t *labels;
    size_t train_count;
    char *test_folder; /* its name, if there are test pictures */
    char *nested;      /* one of several folders of pictures within a class, if there are such */
    name_list unused;  /* folders that are neither class nor split: their names, and why */
    name_list strays;  /* other files */
} class_folders;

/* `test_root` may be empty. `self` must be freed whatever the outcome. */
ablate_status class_folders_scan(class_folders *self, const char *root, const char *test_root,
                                 ablate_error *error);
void class_folders_free(class_folders *self);

#endif
