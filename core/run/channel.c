#include "run/channel.h"

#include "base/memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

typedef union file_parcel {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
} file_parcel;

void channel_send_file(channel *self, json_t *message, int file) {
    AUTO_FREE char *dumped = json_dumps(message, JSON_COMPACT);
    AUTO_FREE char *line = string_printf("%s\n", dumped ? dumped : "{}");
    size_t length = strlen(line);
    file_parcel parcel = {.room = {0}};
    parcel.header.cmsg_len = CMSG_LEN(sizeof file);
    parcel.header.cmsg_level = SOL_SOCKET;
    parcel.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&parcel.header), &file, sizeof file);
    for (size_t sent = 0; sent < length;) {
        const struct msghdr rest = {.msg_iov = &(struct iovec){line + sent, length - sent},
                                    .msg_iovlen = 1,
                                    .msg_control = &parcel,
                                    .msg_controllen = file >= 0 && sent == 0 ? sizeof parcel : 0};
        ssize_t count = sendmsg(self->socket, &rest, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR) {
            break;
        }
        sent += count > 0 ? (size_t)count : 0;
    }
    json_decref(message);
}

void channel_send(channel *self, json_t *message) {
    channel_send_file(self, message, -1);
}

bool channel_read(channel *self) {
    char block[1U << 14U];
    file_parcel parcel;
    struct msghdr received = {.msg_iov = &(struct iovec){block, sizeof block},
                              .msg_iovlen = 1,
                              .msg_control = &parcel,
                              .msg_controllen = sizeof parcel};
    ssize_t count = recvmsg(self->socket, &received, MSG_CMSG_CLOEXEC);
    if (count > 0) {
        text_add_bytes(&self->unread, block, (size_t)count);
    }
    if (count > 0 && CMSG_FIRSTHDR(&received)) {
        memcpy(ARRAY_PUSH(self->files, self->file_count), CMSG_DATA(&parcel.header), sizeof(int));
    }
    return count > 0 || (count < 0 && errno == EINTR);
}

int channel_take_file(channel *self) {
    if (self->file_count == 0) {
        return -1;
    }
    const int file = self->files[0];
    memmove(self->files, self->files + 1, --self->file_count * sizeof file);
    return file;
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
    while (self->file_count > 0) {
        (void)close(channel_take_file(self));
    }
    free(self->files);
    self->files = NULL;
}
