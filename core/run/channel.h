/* Messages between the runner and a worker: one JSON object a line, over a socket. */
#ifndef ABLATE_RUN_CHANNEL_H
#define ABLATE_RUN_CHANNEL_H

#include "base/text.h"

#include <jansson.h>

typedef struct channel {
    int socket;
    text unread;
    int *files; /* descriptors that came with the messages, and are not yet taken */
    size_t file_count;
} channel;

/* Frees `message`. A closed channel is no error here: the next read reports it. */
void channel_send(channel *self, json_t *message);
/* The same, and the other side gets a copy of the descriptor. */
void channel_send_file(channel *self, json_t *message, int file);
/* Reads what has arrived, waiting if nothing has. False once the other side has gone. */
bool channel_read(channel *self);
/* The next whole message among those read, for the caller to free, or NULL. */
json_t *channel_take(channel *self);
/* The next descriptor among those read, for the caller to close, or -1. */
int channel_take_file(channel *self);
void channel_close(channel *self);

#endif
