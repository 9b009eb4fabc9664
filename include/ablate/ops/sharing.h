/* The "sharing" family: lets several trials share one processor. It is for the host alone.
 *
 * A back end that has it lets threads of one process each open the same hardware. Their devices
 * work side by side, none changes another's bits, and each may read memory that another has
 * allocated. Without the family, trials that run at once get a process each. Since ABI 1.2. */
#ifndef ABLATE_OPS_SHARING_H
#define ABLATE_OPS_SHARING_H

#include <ablate/backend.h>

#define ABLATE_SHARING_OPS "sharing"
#define ABLATE_SHARING_OPS_REVISION 1

typedef struct ablate_sharing_ops {
    /* Tells the device that the plugins which have used it are gone. */
    void (*begin_trial)(ablate_device *device);
    /* Calls `work`, which may do anything with the device. Its ops may be held back until it
     * returns or waits, so that a step which resembles earlier ones costs a single launch. */
    void (*step)(ablate_device *device, void (*work)(void *argument), void *argument);
    /* Of the hardware's memory, what no process has taken. */
    uint64_t (*free_bytes)(ablate_device *device);
} ablate_sharing_ops;

#endif
