/* The arrays of one of NumPy's files: the only one of an .npy, or all of an .npz. */
#ifndef ABLATE_DATASETS_NPY_ARCHIVE_H
#define ABLATE_DATASETS_NPY_ARCHIVE_H

#include "npy_file.h"

typedef struct npy_member {
    char *label;      /* for messages: "x.npy", or "set.npz:x_train" */
    const char *name; /* "" in an .npy file */
    npy_array array;
    /* An archive may hold objects beside what is wanted, so this waits until one is asked for. */
    ablate_status status;
    ablate_error error;
    bool used; /* the caller's */
} npy_member;

typedef struct npy_archive {
    const char *path;
    bool zipped;
    npy_member *members;
    size_t count;
} npy_archive;

/* A refusal is ABLATE_BAD_INPUT, and names the file. Free `self` whatever the outcome. */
ablate_status npy_archive_read(npy_archive *self, const char *path, ablate_error *error);
void npy_archive_free(npy_archive *self);

#endif
