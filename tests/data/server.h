/* A web server on the loopback address, for the files in served/. The first part of a URL's path
 * says how it behaves:
 *
 *   good      honours ranges                  whole     ignores them
 *   flaky     drops each connection early     busy      answers 503 the first time
 *   dying     sends half, and then only 404   stalled   sends half, and waits for the file "go"
 *   moved     redirects to good               loop      redirects to itself
 *   local     redirects to a file: URL        gone      answers 404 with a page
 *   page      answers 200 with a page         bare      the same, without type or length
 *   short     answers 200 with a few words    endless   never stops
 *   wrong     changes a byte                  crawling  trickles a large file, unless resumed
 *
 * Each request adds "PATH FIRST_BYTE" to the file "requests". */
#ifndef ABLATE_TESTS_DATA_SERVER_H
#define ABLATE_TESTS_DATA_SERVER_H

#include <sys/types.h>

typedef struct server {
    pid_t pid;
    int port;
} server;

server server_start(void);
void server_stop(const server *self);

#endif
