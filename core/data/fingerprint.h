/* Fingerprints of data files. They are stored in the data folder's .fingerprints/, and a file is
 * only read again once its size, times or inode have changed. A data folder that cannot be written
 * to costs time, and nothing else. */
#ifndef ABLATE_DATA_FINGERPRINT_H
#define ABLATE_DATA_FINGERPRINT_H

#include "base/hash.h"
#include "base/text.h"

/* The hash of one file's content; for several, of their contents and their names below their
 * common folder. "unreadable" if one is. These two neither use nor store a record. */
hash files_content(const strings *paths);
/* Whether `stamp`, a hash of their sizes, times and inodes, still holds; if not, it is renewed.
 * Files that were written so lately that the next write might not show get one that never holds. */
bool files_keep_stamp(hash *stamp, const strings *paths);

/* A data set of up to so many files has a fingerprint for each; a larger one has one for all. */
enum { DATA_MOST_FILES_APART = 16 };

/* `files_content`, from the record if that is current. */
hash data_fingerprint(const strings *paths);
/* Reads a data set's files whatever the records say, and stores what it finds. */
void data_fingerprints_renew(const strings *paths);

/* Notes that the file, as it is now, has its published content. */
void data_approve(const char *path);

typedef enum data_approval {
    DATA_NEVER_APPROVED,
    DATA_AS_APPROVED,
    DATA_CHANGED_SINCE,
} data_approval;

data_approval data_approval_of(const char *path);

/* The length of the folder that all the paths lie in, with its slash. */
size_t paths_common_folder(const strings *paths);

#endif
