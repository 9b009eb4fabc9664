#include "data/fetch/download.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/progress.h"
#include "base/text.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

enum {
    CONNECT_S = 20,
    STALL_S = 60,
    TRIAL_S = 3, /* before a host's pace is judged */
    CRAWL_S = 300,
    MOST_REDIRECTS = 10,
    MOST_FRUITLESS_TRIES = 3,
    HTTP_OK = 200,
    HTTP_PARTIAL = 206,
    HTTP_BAD_RANGE = 416,
    HTTP_TOO_MANY = 429,
    HTTP_SERVER_ERROR = 500,
};

typedef struct transfer {
    const char *path;
    const ablate_data_file *row;
    CURL *curl;
    FILE *out;
    int64_t have; /* bytes in the file */
    progress display;
    download_pace *pace;
    double first_byte_at;
    int64_t received;      /* since then */
    bool accepted;         /* the reply's head has been looked at */
    ablate_status refusal; /* why `receive` ended the transfer */
    ablate_error *error;
} transfer;

static long http_status(const transfer *self) {
    long status = 0;
    curl_easy_getinfo(self->curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

static ablate_status fail_writing(const transfer *self) {
    return ablate_fail(self->error, ABLATE_FAILED, "cannot write %s: %s", self->path,
                       strerror(errno));
}

static ablate_status start_over(transfer *self) {
    self->have = 0;
    return ftruncate(fileno(self->out), 0) == 0 ? ABLATE_OK : fail_writing(self);
}

static bool is_web_page(const transfer *self, const char *bytes, size_t count) {
    const char *type = NULL;
    curl_easy_getinfo(self->curl, CURLINFO_CONTENT_TYPE, &type);
    if (type && strncasecmp(type, "text/html", strlen("text/html")) == 0) {
        return true;
    }
    AUTO_FREE char *start =
        string_lower(string_slice(bytes, strnlen(bytes, count < 64 ? count : 64)));
    string_trim(start);
    return string_after(start, "<!doctype html") || string_after(start, "<html");
}

/* A mirror may have packed the file anew, so its length need only be near the published one. */
static ablate_status accept_reply(transfer *self, const char *bytes, size_t count) {
    const long status = http_status(self);
    if (status != HTTP_OK && status != HTTP_PARTIAL) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT, "HTTP status %ld", status);
    }
    if (is_web_page(self, bytes, count)) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT, "the host sent a web page, not the file");
    }
    curl_off_t length = -1;
    curl_easy_getinfo(self->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (status == HTTP_OK && length >= 0 && length < self->row->bytes / 2) {
        return ablate_fail(self->error, ABLATE_BAD_INPUT, "the host offers %lld bytes, not %lld",
                           (long long)length, (long long)self->row->bytes);
    }
    return status == HTTP_OK ? start_over(self) : ABLATE_OK;
}

static size_t receive(char *bytes, size_t unit, size_t count, void *context) {
    transfer *self = context;
    (void)unit; /* always 1 */
    if (!self->accepted) {
        self->accepted = true;
        self->refusal = accept_reply(self, bytes, count);
    }
    if (self->refusal == ABLATE_OK && self->have + (int64_t)count > 2 * self->row->bytes) {
        self->refusal = start_over(self) != ABLATE_OK
                            ? ABLATE_FAILED
                            : ablate_fail(self->error, ABLATE_BAD_INPUT,
                                          "the host sends far more than the %lld bytes expected",
                                          (long long)self->row->bytes);
    }
    if (self->refusal == ABLATE_OK && fwrite(bytes, 1, count, self->out) != count) {
        self->refusal = fail_writing(self);
    }
    if (self->refusal != ABLATE_OK) {
        return 0;
    }
    self->have += (int64_t)count;
    self->first_byte_at = self->received ? self->first_byte_at : clock_seconds();
    self->received += (int64_t)count;
    return count;
}

static int show_progress(void *context, curl_off_t total, curl_off_t done, curl_off_t upload_total,
                         curl_off_t uploaded) {
    (void)total, (void)done, (void)upload_total, (void)uploaded;
    transfer *self = context;
    progress_bytes(&self->display, self->have, self->row->bytes);
    const double elapsed = clock_seconds() - self->first_byte_at;
    const double rate = (double)self->received / elapsed;
    if (self->pace->impatient && self->received && elapsed > TRIAL_S &&
        (double)(self->row->bytes - self->have) > rate * CRAWL_S) {
        *self->pace = (download_pace){.gave_way = true, .bytes_per_s = rate};
        self->refusal = ablate_fail(self->error, ABLATE_BAD_INPUT,
                                    "it gives only %s/s; trying the other hosts first",
                                    size_print((int64_t)rate).string);
    }
    return self->pace->gave_way;
}

/* The curl program reads these variables, but the library does not. */
static void choose_certificates(CURL *curl) {
    static const struct {
        const char *variable;
        CURLoption option;
    } choices[] = {{"SSL_CERT_DIR", CURLOPT_CAPATH},
                   {"SSL_CERT_FILE", CURLOPT_CAINFO},
                   {"CURL_CA_BUNDLE", CURLOPT_CAINFO}};
    for (size_t i = 0; i < sizeof choices / sizeof choices[0]; i++) {
        const char *path = getenv(choices[i].variable);
        if (path && path[0]) {
            curl_easy_setopt(curl, choices[i].option, path);
        }
    }
}

static void configure(transfer *self, const char *url, char *trouble) {
    CURL *curl = self->curl;
    curl_easy_setopt(curl, CURLOPT_URL, url);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
    choose_certificates(curl);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "ablate");
    curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
    curl_easy_setopt(curl, CURLOPT_MAXREDIRS, (long)MOST_REDIRECTS);
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, (long)STALL_S);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, trouble);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, self);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, show_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, self);
}

/* A range, unlike libcurl's own resuming, lets a host that has none send the whole file. */
static CURLcode request(transfer *self) {
    char range[32];
    (void)snprintf(range, sizeof range, "%lld-", (long long)self->have);
    curl_easy_setopt(self->curl, CURLOPT_RANGE, self->have ? range : NULL);
    self->accepted = false;
    return curl_easy_perform(self->curl);
}

static bool may_pass(const transfer *self, CURLcode code) {
    const long status = http_status(self);
    if (code == CURLE_HTTP_RETURNED_ERROR) {
        return status >= HTTP_SERVER_ERROR || status == HTTP_TOO_MANY;
    }
    return code == CURLE_PARTIAL_FILE || code == CURLE_RECV_ERROR || code == CURLE_GOT_NOTHING;
}

static ablate_status request_until_done(transfer *self, const char *trouble) {
    int64_t most = self->have;
    for (int fruitless = 1;; fruitless++) {
        const CURLcode code = request(self);
        if (self->refusal != ABLATE_OK) {
            return self->refusal;
        }
        if (self->have && http_status(self) == HTTP_BAD_RANGE) {
            return ABLATE_OK; /* the host has no more to give */
        }
        if (code == CURLE_OK) {
            return self->accepted
                       ? ABLATE_OK
                       : ablate_fail(self->error, ABLATE_BAD_INPUT, "the reply is empty");
        }
        if (self->have > most) {
            most = self->have;
            fruitless = 0;
        } else if (fruitless == MOST_FRUITLESS_TRIES || !may_pass(self, code)) {
            return code == CURLE_HTTP_RETURNED_ERROR
                       ? ablate_fail(self->error, ABLATE_BAD_INPUT, "HTTP status %ld",
                                     http_status(self))
                       : ablate_fail(self->error, ABLATE_BAD_INPUT, "%s",
                                     trouble[0] ? trouble : curl_easy_strerror(code));
        }
        (void)usleep(200000U * (unsigned)(fruitless * fruitless));
    }
}

ablate_status download_file(const char *path, const char *url, const ablate_data_file *row,
                            download_pace *pace, ablate_error *error) {
    transfer self = {path, row, .pace = pace, .out = fopen(path, "abe"), .error = error};
    if (!self.out) {
        return fail_writing(&self);
    }
    /* Unbuffered, so that all that has arrived outlasts a kill. */
    (void)setvbuf(self.out, NULL, _IONBF, 0);
    self.have = ftello(self.out);
    self.display = progress_on(stderr);
    self.curl = curl_easy_init();
    char trouble[CURL_ERROR_SIZE] = "";
    ablate_status status = ablate_fail(error, ABLATE_FAILED, "libcurl does not start");
    if (self.curl) {
        configure(&self, url, trouble);
        status = request_until_done(&self, trouble);
    }
    curl_easy_cleanup(self.curl);
    progress_hide(&self.display);
    if (fclose(self.out) != 0 && status == ABLATE_OK) {
        status = fail_writing(&self);
    }
    if (self.have == 0) {
        (void)remove(path);
    }
    return status;
}

char *download_label(const char *url) {
    const char *scheme_end = strstr(url, "://");
    const char *host = scheme_end ? scheme_end + strlen("://") : url;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    return at ? string_printf("%.*s%s", (int)(host - url), url, at + 1) : string_copy(url);
}
