/* Messages between the runner and a worker: one JSON object a line, over a socket. */
#ifndef ABLATE_RUN_CHANNEL_H
#define ABLATE_RUN_CHANNEL_H

#include "base/text.h"

#include <jansson.h>

typedef struct channel {
    int socket;
    text unread;
} channel;

/* Frees `message`. A closed channel is no error here: the next read reports it. */
void channel_send(channel *self, json_t *message);
/* Reads what has arrived, waiting if nothing has. False once the other side has gone. */
bool channel_read(channel *self);
/* The next whole message among those read, for the caller to free, or NULL. */
json_t *channel_take(channel *self);
void channel_close(channel *self);

#endif
