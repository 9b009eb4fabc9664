/* Data sets: plugins that read examples into host memory. The host applies `train_limit`,
 * `test_limit` and `validation`, moves the examples to the device once, and keeps the labels of
 * test and validation examples from the learner. */
#ifndef ABLATE_DATASET_H
#define ABLATE_DATASET_H

#include <ablate/plugin.h>

/* The kind decides which fields of the shape hold, and how the host makes batches. */
typedef enum ablate_data_kind {
    ABLATE_DATA_IMAGES = 1, /* bytes [count][height][width][channels], a class each */
    ABLATE_DATA_VECTORS,    /* floats [count][features], a class each */
    ABLATE_DATA_TOKENS,     /* sequences of context + 1 tokens, which stay on disk; see `read` */
} ablate_data_kind;

typedef struct ablate_data_shape {
    ablate_data_kind kind;
    int32_t classes; /* for tokens, the size of the vocabulary */
    int32_t height, width, channels;
    const float *mean, *deviation; /* per channel, of byte / 255 */
    int32_t features;              /* of a vector */
    int32_t context;               /* the targets in a sequence of tokens */
    bool test_inputs_are_open;     /* the learner may train on them, without their labels */
} ablate_data_shape;

typedef struct ablate_split {
    int64_t count;
    const void *inputs;
    const int32_t *labels;
} ablate_split;

/* The host allocates these zeroed and the plugin fills them in, with memory that it owns until its
 * `destroy`. */
typedef struct ablate_data {
    ablate_data_shape *shape;
    ablate_split *train;
    ablate_split *test;
    /* Shown to the user before a run, a line each: classes found, files skipped or resized. */
    char remarks[1024];
} ablate_data;

/* Fixed. One row of a table of published files, which ends with `{0}`. */
typedef struct ablate_data_file {
    const char *name; /* without a folder */
    int64_t bytes;
    /* "sha256:", or "sha1:" or "md5:" if no other is published, and hex digits. With NULL, the file
     * is only taken from a download whose own checksum is right. */
    const char *checksum;
    /* The name of the row of `downloads` that holds it. NULL: it is downloaded as it is. */
    const char *download;
} ablate_data_file;

/* Fixed. A published file as other programs store it, in a table that ends with `{0}`. */
typedef struct ablate_data_form {
    const char *name;        /* without a folder */
    const char *description; /* for messages: "the Python version" */
    /* The row of `files` that it gives, which must have a checksum. NULL: it is an archive of other
     * forms. */
    const char *file;
    /* Writes all of that file's bytes. False if `from` is not what its name suggests. */
    bool (*convert)(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t from_bytes);
} ablate_data_form;

/* Where a data set is published. The host downloads or imports, unpacks, checks and stores it. */
typedef struct ablate_data_source {
    uint32_t size;           /* sizeof(ablate_data_source) */
    const char *folder;      /* in the data folder; it receives `files` */
    const char *credit;      /* who made it, for the message that announces a download */
    const char *const *urls; /* tried in turn, with a download's name appended; ends with NULL */
    const ablate_data_file *files;
    const ablate_data_file *downloads; /* tar or zip archives, or compressed files; may be NULL */
    const ablate_data_form *forms;     /* what an import takes besides; may be NULL */
} ablate_data_source;

/* Which sequences `read` is to fetch: numbers `first` to `first + count - 1` of an order. */
typedef struct ablate_sequence_request {
    bool training; /* which split */
    /* 0: the order of the files. Else the split's first so many sequences, in an order that depends
     * on `seed` alone; a number beyond them belongs to a later pass. */
    int64_t shuffled;
    uint64_t seed;
    int64_t first, count;
    /* Receives sequence `first + i` at rows[i]: context + 1 tokens, all but the first a target. */
    uint16_t *const *rows;
} ablate_sequence_request;

/* In every hook, `folder` is the user's data folder. */
typedef struct ablate_dataset {
    /* Missing or damaged files are ABLATE_BAD_INPUT. It may run on a thread of its own while the
     * device starts. */
    ablate_status (*load)(void *state, const char *folder, ablate_data *data, ablate_error *error);
    /* Calls `visit` with the path of each file that `load` would read, without reading any, so that
     * results from different data are never pooled. NULL: they are the files of `source`. */
    void (*files)(const void *state, const char *folder,
                  void (*visit)(void *visitor, const char *path), void *visitor);
    /* What to fetch when a file is missing; it lives as long as the state. The hook or its result
     * is NULL if the files are the user's own. */
    const ablate_data_source *(*source)(const void *state);
    /* Optional, for data that differ from seed to seed. Rewrites the examples and labels that
     * `load` has pointed to, but not their counts. It runs before each trial, off the clock. */
    ablate_status (*draw)(void *state, uint64_t seed, ablate_error *error);
    /* For tokens, whose splits have a count but no inputs. Called once a step, so it should read
     * ahead. */
    ablate_status (*read)(void *state, const ablate_sequence_request *request, ablate_error *error);
    /* The kind that `load` will give, so that `ablate check` needs no data. 0 stands for images. */
    ablate_data_kind kind;
    /* Optional. Gives the shape's kind, classes and sides, if it can without reading a file. Then
     * `ablate check --network` and `ablate bench` need no data. */
    bool (*outline)(const void *state, ablate_data_shape *shape);
} ablate_dataset;

#define ABLATE_DATASET(table) ABLATE_PLUGIN_OF(ABLATE_KIND_DATASET, table)

#endif
