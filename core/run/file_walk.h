/* The files that a pattern of `depends`, or a folder of code, stands for. A walk remembers the
 * folders that it listed, so that it can tell of new files without reading them all again. */
#ifndef ABLATE_RUN_FILE_WALK_H
#define ABLATE_RUN_FILE_WALK_H

#include "base/hash.h"
#include "base/text.h"

#include <jansson.h>

typedef struct walk_request {
    const char *folder; /* where names start, unless they are absolute */
    const char *start;  /* the name of a file or folder, or "" for `folder` itself */
    /* What follows `start`, or NULL. Besides the shell's wildcards, `**` is any depth of folders.
     * A folder at the end stands for all that is in it, but for caches and run folders. */
    const char *pattern;
    const strings *depends; /* those that start with `!` are left out */
    /* Source files, outside hidden folders and Python environments. From above `folder`, it is
     * passed over, so that its files have one name. */
    bool code_only;
} walk_request;

/* A folder that was searched for one part of the pattern. */
typedef struct walk_listing {
    char *name, *path;
    size_t part;
    size_t parent; /* the listing that led to it, or SIZE_MAX */
    dev_t device;
    ino_t inode;
    hash stamp;
    bool has_match; /* at the first walk */
    int watch;      /* for the walk's owner to use */
} walk_listing;

typedef struct file_walk {
    strings files;    /* names, as of the first walk */
    strings appeared; /* code that has come since, in folders that had none */
    char *intruder;   /* the first other file that has come since, or NULL */
    bool has_excluded;
    walk_listing *listings;
    size_t listing_count;

    char *folder, *real_folder;
    dev_t device;
    ino_t inode;
    strings parts, depends;
    bool code_only, finished;
    json_t *seen; /* a set of files' names, and of listings */
} file_walk;

file_walk *file_walk_new(const walk_request *request);
void file_walk_free(file_walk *self);

/* Looks at one entry of a listing's folder; with NULL, at all, if the folder has changed. */
void file_walk_revisit(file_walk *self, size_t listing, const char *entry);

/* Whether one of the patterns that start with `!` names `path` or a folder above it. */
bool path_is_excluded(const strings *depends, const char *path);
/* By its ending. */
bool path_is_code(const char *path);

#endif
