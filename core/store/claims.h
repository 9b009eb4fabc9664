/* Claims on trials, so that runners on one folder divide the work among themselves.
 *
 * A claim is a lock on one byte of an empty file, which the system releases however its holder
 * ends. Claims only save work: where a file system has no locks every claim succeeds, and a trial
 * that is recorded twice still counts once. */
#ifndef ABLATE_STORE_CLAIMS_H
#define ABLATE_STORE_CLAIMS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct claims claims;

claims *claims_open(const char *run_folder);
/* Releases them all. Accepts NULL. */
void claims_close(claims *self);

/* False if any runner, even this one, holds the claim already. */
bool claims_take(claims *self, const char *identity, uint64_t seed);
void claims_release(claims *self, const char *identity, uint64_t seed);

#endif
