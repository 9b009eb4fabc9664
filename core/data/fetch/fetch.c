/* The module's entry: which places to try, and in what order. */
#include "data/fetch/fetch.h"

#include "base/file.h"
#include "base/number.h"
#include "base/terminal.h"
#include "data/fetch/download.h"
#include "data/fetch/unpack.h"
#include "data/source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_DEPTH = 4 }; /* of folders to import from */

static ablate_status take_file(const fetch_order *order, const char *path, ablate_error *error) {
    terminal_say("  Reading %s", path);
    return unpack_parcel(order, (parcel){path, path_name(path), path}, error);
}

static bool is_destination(const fetch_order *order, const char *folder, const char *name) {
    const ablate_data_file *file = source_find_file(order->source, name);
    return file && string_equal(file->name, name) && string_equal(folder, order->folder);
}

static ablate_status take_folder(const fetch_order *order, const char *folder, int depth,
                                 ablate_error *error) {
    strings names = file_list(folder);
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < names.count && status == ABLATE_OK; i++) {
        const char *name = names.items[i];
        char *path = path_join(folder, name);
        if (unpack_wants(order, name) && file_is_regular(path) &&
            !is_destination(order, folder, name)) {
            status = take_file(order, path, error);
        } else if (depth > 0 && file_is_folder(path)) {
            status = take_folder(order, path, depth - 1, error);
        }
        free(path);
    }
    strings_free(&names);
    return status;
}

static ablate_status take(const fetch_order *order, const char *path, ablate_error *error) {
    unpack_tidy(order);
    return file_is_folder(path) ? take_folder(order, path, MOST_DEPTH, error)
                                : take_file(order, path, error);
}

/* A whole download is removed, good or bad, unless it could not be unpacked for want of room. */
static ablate_status download_and_unpack(const fetch_order *order, const ablate_data_file *download,
                                         const char *url, const char *part, ablate_error *error) {
    char *label = download_label(url);
    struct stat facts;
    if (stat(part, &facts) == 0) {
        terminal_say("  Resuming %s after %s", label, size_print(facts.st_size).string);
    } else {
        terminal_say("  Downloading %s", label);
    }
    ablate_status status = download_file(part, url, download, error);
    if (status == ABLATE_BAD_INPUT) {
        terminal_say("  %s: %s.", label, error->message);
    } else if (status == ABLATE_OK) {
        status = unpack_parcel(order, (parcel){part, download->name, label}, error);
    }
    if (status == ABLATE_OK) {
        (void)remove(part);
    }
    free(label);
    return status;
}

/* If a resumed file is bad, the fault may lie in its first part, so the host gets a second try. */
static ablate_status fetch_download(const fetch_order *order, const ablate_data_file *download,
                                    const char *place, ablate_error *error) {
    char *url = path_join(place, download->name);
    char *part = string_printf("%s/%s.part", order->folder, download->name);
    ablate_status status = ABLATE_OK;
    for (int tries = file_is_regular(part) ? 2 : 1;
         tries > 0 && status == ABLATE_OK && unpack_wants(order, download->name); tries--) {
        status = download_and_unpack(order, download, url, part, error);
    }
    free(part);
    free(url);
    return status;
}

static bool is_url(const char *place) {
    return strstr(place, "://") != NULL;
}

/* Starts at the host `*first`, and leaves there the one that served, so that a dead host is waited
 * for once. */
static ablate_status fetch_file(const fetch_order *order, size_t index, const strings *places,
                                size_t *first, ablate_error *error) {
    const ablate_data_file *download =
        source_download_of(order->source, &order->source->files[index]);
    const size_t start = *first;
    for (size_t i = 0; i < places->count && order->wanted[index]; i++) {
        *first = (start + i) % places->count;
        const char *place = places->items[*first];
        if (is_url(place) && fetch_download(order, download, place, error) == ABLATE_FAILED) {
            return ABLATE_FAILED;
        }
    }
    return ABLATE_OK;
}

static ablate_status fetch(const fetch_order *order, const strings *places, ablate_error *error) {
    unpack_tidy(order);
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < places->count && status == ABLATE_OK; i++) {
        if (!is_url(places->items[i])) {
            status = take_folder(order, places->items[i], 0, error);
        }
    }
    size_t host = 0;
    for (size_t i = 0; order->source->files[i].name && status == ABLATE_OK; i++) {
        status = fetch_file(order, i, places, &host, error);
        if (order->wanted[i]) {
            break; /* the data set cannot be completed */
        }
    }
    return status;
}

ABLATE_EXPORT const fetch_module ablate_fetch_module_1 = {fetch, take, unpack_matches};
