/* The one way to write a whole file: to a draft beside it, which takes its place once it is on the
 * disk. A reader sees all of the file or none, and a failure leaves an earlier one as it was.
 *
 * A symbolic link is followed. What is no plain file, such as a pipe, is written in place. */
#ifndef ABLATE_BASE_DRAFT_H
#define ABLATE_BASE_DRAFT_H

#include <stdbool.h>
#include <stdio.h>

typedef struct file_draft {
    FILE *out; /* NULL if it could not be opened */
    char *path, *draft;
    int failure; /* the first errno */
} file_draft;

/* Creates the folders above the file. The draft is called `name`, or with NULL gets a hidden name
 * that no other writer has. One of the last two functions must follow, whatever the outcome. */
file_draft draft_open(const char *path, const char *name);
/* A failure shows in the commit. */
void draft_write(file_draft *self, const void *bytes, size_t count);
/* On failure `errno` says why. */
bool draft_commit(file_draft *self);
void draft_discard(file_draft *self);

/* Waits until a file, or a folder's list of names, is on the disk. On failure `errno` says why. */
bool file_sync(const char *path);

#endif
