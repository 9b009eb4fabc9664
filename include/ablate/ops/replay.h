/* The "replay" family: records a sequence of ops once, and enqueues it again at the cost of one
 * launch. It is for models whose steps are so short that the host cannot keep up. A back end that
 * has nothing to gain lacks the family.
 *
 * A replay repeats every argument as it was recorded, and gives the bits that the ops would. What
 * changes from step to step must therefore lie in device memory. */
#ifndef ABLATE_OPS_REPLAY_H
#define ABLATE_OPS_REPLAY_H

#include <ablate/backend.h>

#define ABLATE_REPLAY_OPS "replay"
#define ABLATE_REPLAY_OPS_REVISION 1

typedef struct ablate_recording ablate_recording;

typedef struct ablate_replay_ops {
    /* Notes the ops that `work` calls, without running them. It may call those of any family, but
     * an upload, a download or a wait fails the device. NULL once the device has failed. */
    ablate_recording *(*record)(ablate_device *device, void (*work)(void *argument),
                                void *argument);
    void (*replay)(ablate_device *device, const ablate_recording *recording);
    /* Before the device is closed. Replays that are enqueued still run. NULL is allowed. */
    void (*discard)(ablate_device *device, ablate_recording *recording);
} ablate_replay_ops;

#endif
