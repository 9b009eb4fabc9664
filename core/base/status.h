/* Passing a failure on to the caller. */
#ifndef ABLATE_BASE_STATUS_H
#define ABLATE_BASE_STATUS_H

#include <ablate/plugin.h>

/* Returns the call's status unless it is ABLATE_OK. The call has written the message, and what the
 * function holds is freed by AUTO; see memory.h. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const ablate_status tried = (call);                                                        \
        if (tried != ABLATE_OK) {                                                                  \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

#endif
