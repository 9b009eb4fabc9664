#include "run/channel.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void channel_send(channel *self, json_t *message) {
    char *dumped = json_dumps(message, JSON_COMPACT);
    char *line = string_printf("%s\n", dumped ? dumped : "{}");
    size_t length = strlen(line);
    for (size_t sent = 0; sent < length;) {
        ssize_t count = send(self->socket, line + sent, length - sent, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) {
            break;
        }
        sent += count > 0 ? (size_t)count : 0;
    }
    free(line);
    free(dumped);
    json_decref(message);
}

bool channel_read(channel *self) {
    char block[1U << 14U];
    ssize_t count = read(self->socket, block, sizeof block);
    if (count > 0) {
        text_add_bytes(&self->unread, block, (size_t)count);
    }
    return count > 0 || (count < 0 && errno == EINTR);
}

json_t *channel_take(channel *self) {
    text *unread = &self->unread;
    const char *end = memchr(text_string(unread), '\n', unread->length);
    if (!end) {
        return NULL;
    }
    size_t length = (size_t)(end - unread->data) + 1;
    json_t *message = json_loadb(unread->data, length, 0, NULL);
    unread->length -= length;
    memmove(unread->data, end + 1, unread->length + 1);
    return message ? message : json_object();
}

void channel_close(channel *self) {
    if (self->socket >= 0) {
        (void)close(self->socket);
    }
    self->socket = -1;
    text_free(&self->unread);
}
