/* The module's entry: which places to try, and in what order. */
#include "data/fetch/fetch.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/terminal.h"
#include "data/fetch/download.h"
#include "data/fetch/unpack.h"
#include "data/source.h"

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
    AUTO(strings) names = file_list(folder);
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        AUTO_FREE char *path = path_join(folder, name);
        if (unpack_wants(order, name) && file_is_regular(path) &&
            !is_destination(order, folder, name)) {
            TRY(take_file(order, path, error));
        } else if (depth > 0 && file_is_folder(path)) {
            TRY(take_folder(order, path, depth - 1, error));
        } else {
            strings_add(order->passed_over, path);
        }
    }
    return ABLATE_OK;
}

static ablate_status take(const fetch_order *order, const char *path, ablate_error *error) {
    unpack_tidy(order);
    return file_is_folder(path) ? take_folder(order, path, MOST_DEPTH, error)
                                : take_file(order, path, error);
}

/* A whole download is removed, good or bad, unless it could not be unpacked for want of room. */
static ablate_status download_and_unpack(const fetch_order *order, const ablate_data_file *download,
                                         const char *url, const char *part, download_pace *pace,
                                         ablate_error *error) {
    AUTO_FREE char *label = download_label(url);
    struct stat facts;
    if (stat(part, &facts) == 0) {
        terminal_say("  Resuming %s after %s", label, size_print(facts.st_size).string);
    } else {
        terminal_say("  Downloading %s", label);
    }
    ablate_status status = download_file(part, url, download, pace, error);
    if (status == ABLATE_BAD_INPUT) {
        terminal_say("  %s: %s.", label, error->message);
    } else if (status == ABLATE_OK) {
        status = unpack_parcel(order, (parcel){part, download->name, label}, error);
    }
    if (status == ABLATE_OK) {
        (void)remove(part);
    }
    return status;
}

/* If a resumed file is bad, the fault may lie in its first part, so the host gets a second try. */
static ablate_status fetch_download(const fetch_order *order, const ablate_data_file *download,
                                    const char *place, download_pace *pace, ablate_error *error) {
    AUTO_FREE char *url = path_join(place, download->name);
    AUTO_FREE char *part = string_printf("%s/%s.part", order->folder, download->name);
    for (int tries = file_is_regular(part) ? 2 : 1;
         tries > 0 && unpack_wants(order, download->name); tries--) {
        TRY(download_and_unpack(order, download, url, part, pace, error));
    }
    return ABLATE_OK;
}

static bool is_url(const char *place) {
    return strstr(place, "://") != NULL;
}

static size_t count_hosts(const strings *places) {
    size_t count = 0;
    for (size_t i = 0; i < places->count; i++) {
        count += is_url(places->items[i]);
    }
    return count;
}

/* Takes the fastest of the hosts that gave way off the list; `count` if there is none. */
static size_t take_fastest(download_pace *paces, size_t count) {
    size_t best = count;
    for (size_t i = 0; i < count; i++) {
        if (paces[i].gave_way &&
            (best == count || paces[i].bytes_per_s > paces[best].bytes_per_s)) {
            best = i;
        }
    }
    if (best < count) {
        paces[best] = (download_pace){0};
    }
    return best;
}

/* Starts at the host `*first`, and leaves there the one that served, so that a dead host is waited
 * for once. One that crawls gives way, and has its turn again if no other does better. */
static ablate_status fetch_file(const fetch_order *order, size_t index, const strings *places,
                                size_t *first, ablate_error *error) {
    const ablate_data_file *download =
        source_download_of(order->source, &order->source->files[index]);
    const size_t start = *first;
    const size_t count = places->count;
    AUTO_FREE download_pace *paces = memory_new(count, sizeof *paces);
    ablate_status status = ABLATE_OK;
    for (size_t turn = 0; order->wanted[index] && status != ABLATE_FAILED; turn++) {
        const size_t place = turn < count ? (start + turn) % count : take_fastest(paces, count);
        if (place == count) {
            break;
        }
        *first = place;
        paces[place].impatient = turn < count && count_hosts(places) > 1;
        if (is_url(places->items[place])) {
            status = fetch_download(order, download, places->items[place], &paces[place], error);
        }
    }
    return status == ABLATE_FAILED ? status : ABLATE_OK;
}

static ablate_status fetch(const fetch_order *order, const strings *places, ablate_error *error) {
    unpack_tidy(order);
    for (size_t i = 0; i < places->count; i++) {
        TRY(is_url(places->items[i]) ? ABLATE_OK : take_folder(order, places->items[i], 0, error));
    }
    size_t host = 0;
    for (size_t i = 0; order->source->files[i].name; i++) {
        TRY(fetch_file(order, i, places, &host, error));
        if (order->wanted[i]) {
            break; /* the data set cannot be completed */
        }
    }
    return ABLATE_OK;
}

ABLATE_EXPORT const fetch_module ablate_fetch_module_1 = {fetch, take, unpack_matches};
