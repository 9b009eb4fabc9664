#include "server.h"

#include "base/file.h"
#include "support/support.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE "<!DOCTYPE html><html>Please sign in</html>"

typedef struct exchange {
    int socket;
    char manner[32], name[128];
    size_t first; /* byte asked for */
    size_t number;
} exchange;

static bool send_all(const exchange *self, const char *bytes, size_t count) {
    return send(self->socket, bytes, count, MSG_NOSIGNAL) == (ssize_t)count;
}

static bool behaves(const exchange *self, const char *manner) {
    return string_equal(self->manner, manner);
}

static void send_status(const exchange *self, int status) {
    dprintf(self->socket, "HTTP/1.1 %d Status\r\nConnection: close\r\n", status);
}

static void send_file(const exchange *self, text *file) {
    const size_t first = behaves(self, "whole") ? 0 : self->first;
    if (first >= file->length) {
        send_status(self, 416);
        dprintf(self->socket, "\r\n");
        return;
    }
    send_status(self, first ? 206 : 200);
    if (first) {
        dprintf(self->socket, "Content-Range: bytes %zu-%zu/%zu\r\n", first, file->length - 1,
                file->length);
    }
    size_t count = file->length - first;
    dprintf(self->socket, "Content-Length: %zu\r\n\r\n", count);
    if (behaves(self, "wrong")) {
        file->data[file->length / 2]++;
    }
    if (behaves(self, "flaky") && count > file->length / 5) {
        count = file->length / 5;
    }
    for (size_t sent = 0; behaves(self, "crawling") && !self->first; sent++) {
        if (!send_all(self, file->data + sent, 1) || sent + 1 == count) {
            return;
        }
        (void)usleep(file->length > 1000 ? 50000 : 0);
    }
    const size_t half = count / 2;
    send_all(self, file->data + first, half);
    while (behaves(self, "stalled") && !file_is_regular("go")) {
        (void)usleep(2000);
    }
    if (!behaves(self, "dying")) {
        send_all(self, file->data + first + half, count - half);
    }
}

/* False if the manner is none of those that send no file. */
static bool send_oddity(const exchange *self, const char *path) {
    if (behaves(self, "moved") || behaves(self, "loop")) {
        send_status(self, 302);
        dprintf(self->socket, "Location: /%s/%s\r\n\r\n" PAGE,
                behaves(self, "loop") ? "loop" : "good", self->name);
    } else if (behaves(self, "local")) {
        send_status(self, 302);
        dprintf(self->socket, "Location: file://%s\r\n\r\n", path);
    } else if (behaves(self, "page")) {
        send_status(self, 200);
        dprintf(self->socket, "Content-Type: text/html\r\n\r\nPlease sign in");
    } else if (behaves(self, "bare")) {
        send_status(self, 200);
        dprintf(self->socket, "\r\n\n" PAGE);
    } else if (behaves(self, "short")) {
        send_status(self, 200);
        dprintf(self->socket, "Content-Length: 14\r\n\r\nPlease sign in");
    } else if (behaves(self, "endless")) {
        static const char block[4096];
        send_status(self, 200);
        dprintf(self->socket, "\r\n");
        while (send_all(self, block, sizeof block)) {
        }
    } else {
        return false;
    }
    return true;
}

static void answer(const exchange *self) {
    char *served = path_join("served", self->name);
    char *path = path_absolute(served);
    text file = {0};
    ablate_error ignored;
    if (behaves(self, "busy") && self->number == 0) {
        send_status(self, 503);
        dprintf(self->socket, "\r\n" PAGE);
    } else if (behaves(self, "gone") || (behaves(self, "dying") && self->first) ||
               file_read(&file, path, SIZE_MAX, &ignored) != ABLATE_OK) {
        send_status(self, 404);
        dprintf(self->socket, "\r\n" PAGE);
    } else if (!send_oddity(self, path)) {
        send_file(self, &file);
    }
    text_free(&file);
    free(path);
    free(served);
}

static bool read_request(exchange *self) {
    char head[4096] = "";
    for (size_t used = 0; !strstr(head, "\r\n\r\n");) {
        const ssize_t count = read(self->socket, head + used, sizeof head - 1 - used);
        if (count <= 0) {
            return false;
        }
        used += (size_t)count;
    }
    const char *range = strstr(head, "Range: bytes=");
    self->first = range ? strtoul(strchr(range, '=') + 1, NULL, 10) : 0;
    return sscanf(head, "GET /%31[^/]/%127s", self->manner, self->name) == 2;
}

static _Noreturn void serve(int listener) {
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGPIPE, SIG_IGN);
    FILE *log = fopen("requests", "ae");
    if (!log) {
        _exit(1);
    }
    for (size_t number = 0;; number++) {
        exchange next = {accept4(listener, NULL, NULL, SOCK_CLOEXEC), .number = number};
        if (read_request(&next)) {
            fprintf(log, "/%s/%s %zu\n", next.manner, next.name, next.first);
            (void)fflush(log);
            answer(&next);
        }
        (void)close(next.socket);
    }
}

server server_start(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(listener, 8), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    write_file("requests", "");
    const server self = {fork(), ntohs(address.sin_port)};
    if (self.pid == 0) {
        serve(listener);
    }
    assert_true(self.pid > 0);
    assert_int_equal(close(listener), 0);
    return self;
}

void server_stop(const server *self) {
    assert_int_equal(kill(self->pid, SIGKILL), 0);
    assert_int_equal(waitpid(self->pid, NULL, 0), self->pid);
}
