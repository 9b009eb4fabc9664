/* The training files and then the test files are one stream of tokens, which is cut into two splits
 * and each of those into shards. */
#include "prepare.h"

#include "corpus.h"
#include "token_file.h"

#include <ablate/random.h>

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct press {
    const shard_options *options;
    ablate_preparation *job;
    corpus made;
    int64_t total, train_total; /* tokens to be written */
    bool from_text;

    int64_t position;
    int32_t largest; /* token so far */
    uint16_t *shard; /* the one being filled */
    int64_t filled;
} press;

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* Looks at every file before any is read, so that a bad one is refused at once. */
static ablate_status survey(press *self, const char *const *paths, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (; *paths && status == ABLATE_OK; paths++) {
        token_file input;
        status = token_file_open(&input, *paths, (token_format)self->options->format, error);
        if (status == ABLATE_OK && self->total > 0 && input.is_text != self->from_text) {
            status = ablate_fail(error, ABLATE_BAD_INPUT, "%s holds %s, unlike the files before it",
                                 *paths, input.is_text ? "text" : "tokens");
        }
        self->from_text = input.is_text;
        self->total += status == ABLATE_OK ? input.values.count : 0;
        token_file_close(&input);
    }
    return status;
}

static ablate_status plan(press *self, ablate_error *error) {
    const shard_options *options = self->options;
    const ablate_preparation *job = self->job;
    const bool any_file = job->train_files[0] || job->test_files[0];
    if (options->random_tokens ? any_file || !options->vocabulary : !job->train_files[0]) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "name files of text or of tokens; or no file, and --set both "
                           "dataset.random_tokens and dataset.vocabulary");
    }
    self->total = options->random_tokens;
    ablate_status status = survey(self, job->train_files, error);
    self->train_total = self->total;
    if (status == ABLATE_OK && job->test_files[0]) {
        status = survey(self, job->test_files, error);
    } else {
        self->train_total -= llround(options->test_share * (double)self->total);
    }
    if (status == ABLATE_OK && least(self->train_total, self->total - self->train_total) < 2) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%" PRId64 " training and %" PRId64 " test tokens are too few; give "
                           "more, or change dataset.test_share",
                           self->train_total, self->total - self->train_total);
    }
    return status;
}

static ablate_status write_file(const char *path, const void *bytes, size_t count,
                                ablate_error *error) {
    if (!path || !bytes) {
        return out_of_memory(error);
    }
    FILE *file = fopen(path, "wbe");
    const bool written = file && fwrite(bytes, 1, count, file) == count;
    return file && fclose(file) == 0 && written ? ABLATE_OK : fail_on(path, ABLATE_FAILED, error);
}

static ablate_status write_shard(press *self, size_t split, ablate_error *error) {
    char name[64];
    (void)snprintf(name, sizeof name, "%s-%05zu.bin", split_names[split],
                   self->made.splits[split].shard_count);
    const size_t bytes = (size_t)self->filled * sizeof *self->shard;
    const shard added = {.path = path_in(self->job->folder, name),
                         .tokens = self->filled,
                         .checksum = sha256_of_bytes(self->shard, bytes)};
    self->filled = 0;
    const ablate_status status = corpus_add(&self->made.splits[split], added, error);
    return status == ABLATE_OK ? write_file(added.path, self->shard, bytes, error) : status;
}

static ablate_status take(uint16_t *tokens, const press *self, token_file *input, int64_t count,
                          ablate_error *error) {
    const int32_t vocabulary = (int32_t)self->options->vocabulary;
    if (input) {
        return token_file_read(tokens, input, count, vocabulary ? vocabulary : MOST_VOCABULARY,
                               error);
    }
    const ablate_key key = ablate_random_key(0, "tokens.random");
    for (int64_t i = 0; i < count; i++) {
        tokens[i] = (uint16_t)ablate_random_below(key, (uint64_t)(self->position + i),
                                                  (uint32_t)vocabulary);
    }
    return ABLATE_OK;
}

/* Appends `count` tokens of `input`, or random ones without it. */
static ablate_status append(press *self, token_file *input, int64_t count, ablate_error *error) {
    const int64_t end = least(self->position + count, self->total);
    ablate_status status = ABLATE_OK;
    while (self->position < end && status == ABLATE_OK) {
        const size_t split = self->position < self->train_total ? TRAIN : TEST;
        const int64_t room =
            least(self->options->shard_tokens - self->filled,
                  (split == TRAIN ? self->train_total : self->total) - self->position);
        const int64_t taken = least(least(room, end - self->position), TOKEN_FILE_CHUNK);
        uint16_t *tokens = self->shard + self->filled;
        status = take(tokens, self, input, taken, error);
        for (int64_t i = 0; i < taken && status == ABLATE_OK; i++) {
            self->largest = tokens[i] > self->largest ? tokens[i] : self->largest;
        }
        self->position += taken;
        self->filled += taken;
        if (status == ABLATE_OK && taken == room) {
            status = write_shard(self, split, error);
        }
        if (!self->job->progress(self->job, 2 * self->position, 2 * self->total)) {
            status = ablate_fail(error, ABLATE_FAILED, "interrupted");
        }
    }
    return status;
}

static ablate_status append_files(press *self, const char *const *paths, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (; *paths && status == ABLATE_OK; paths++) {
        token_file input;
        status = token_file_open(&input, *paths, (token_format)self->options->format, error);
        if (status == ABLATE_OK) {
            status = append(self, &input, input.values.count, error);
        }
        token_file_close(&input);
    }
    return status;
}

static bool is_same_file(const char *a, const char *b) {
    struct stat ours;
    struct stat theirs;
    return stat(a, &ours) == 0 && stat(b, &theirs) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

/* A pattern for the training files easily takes in the test file too. */
static void warn_of_overlap(ablate_preparation *job) {
    for (const char *const *test = job->test_files; *test; test++) {
        for (const char *const *train = job->train_files; *train; train++) {
            const size_t used = strlen(job->remarks);
            if (is_same_file(*train, *test)) {
                (void)snprintf(
                    job->remarks + used, sizeof job->remarks - used,
                    "\nwarning: %s is in both splits, so the test loss is a training loss", *test);
                return;
            }
        }
    }
}

static ablate_status finish(press *self, ablate_error *error) {
    if (self->position < self->total) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "a file has changed while it was read");
    }
    corpus *made = &self->made;
    const char *basis = "";
    made->vocabulary = (int32_t)self->options->vocabulary;
    if (!made->vocabulary && self->from_text) {
        made->vocabulary = BYTE_VOCABULARY;
        basis = ", the bytes";
    } else if (!made->vocabulary) {
        made->vocabulary = self->largest > 0 ? self->largest + 1 : 2;
        basis = ", going by the largest token";
    }
    (void)snprintf(self->job->remarks, sizeof self->job->remarks,
                   "%" PRId64 " training and %" PRId64 " test tokens in %zu shards; a vocabulary "
                   "of %d%s",
                   self->train_total, self->total - self->train_total,
                   made->splits[TRAIN].shard_count + made->splits[TEST].shard_count,
                   made->vocabulary, basis);
    warn_of_overlap(self->job);
    char *path = path_in(self->job->folder, MANIFEST_NAME);
    char *manifest = manifest_print(made);
    const ablate_status status = write_file(path, manifest, manifest ? strlen(manifest) : 0, error);
    free(manifest);
    free(path);
    return status;
}

ablate_status prepare_shards(const shard_options *options, ablate_preparation *job,
                             ablate_error *error) {
    press self = {options, job};
    ablate_status status = plan(&self, error);
    if (status != ABLATE_OK) {
        return status;
    }
    self.shard =
        reallocarray(NULL, (size_t)least(options->shard_tokens, self.total), sizeof *self.shard);
    if (!self.shard) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "a shard does not fit in memory; lower dataset.shard_tokens");
    }
    status = append(&self, NULL, options->random_tokens, error);
    if (status == ABLATE_OK) {
        status = append_files(&self, job->train_files, error);
    }
    if (status == ABLATE_OK) {
        status = append_files(&self, job->test_files, error);
    }
    if (status == ABLATE_OK) {
        status = finish(&self, error);
    }
    free(self.shard);
    corpus_free(&self.made);
    return status;
}
