/* The "probe" family: what `ablate probe` needs of an accelerator beyond the tensor ops. A back end
 * may lack it; the checks that depend on it are then skipped. */
#ifndef ABLATE_OPS_PROBE_H
#define ABLATE_OPS_PROBE_H

#include <ablate/backend.h>
#include <ablate/random.h>

#define ABLATE_PROBE_OPS "probe"
#define ABLATE_PROBE_OPS_REVISION 1

/* Devices that can sum a buffer among themselves. */
typedef struct ablate_device_group ablate_device_group;

typedef struct ablate_probe_ops {
    /* Lets the calling thread use this device, until it enters another. */
    void (*enter)(ablate_device *device);

    /* Page-locked host memory, or NULL where the system refuses it. `unpin` accepts NULL. */
    void *(*pin)(ablate_device *device, size_t bytes);
    void (*unpin)(ablate_device *device, void *memory);
    /* Opens a direct path to the peer's memory, if there is one. */
    bool (*reach)(ablate_device *device, ablate_device *peer);
    /* Between any of the device's memory, pinned memory and that of a peer within reach. */
    void (*copy)(ablate_device *device, void *to, const void *from, size_t bytes);

    /* The device's 16-bit format, which the next three use: "bf16", or else "fp16". */
    const char *(*half_format)(ablate_device *device);
    /* out[i] = ablate_random_normal(key, i) */
    void (*fill_halves)(ablate_device *device, void *out, int64_t count, ablate_key key);
    /* out = a b on square matrices, with fp32 sums. */
    void (*multiply_halves)(ablate_device *device, void *out, const void *a, const void *b,
                            int64_t side);
    /* Waits for all earlier ops. */
    float (*read_half)(ablate_device *device, const void *halves, int64_t index);

    /* ABLATE_BAD_INPUT when the library for it is not installed. These three may leave the thread
     * in any of the devices. */
    ablate_status (*open_group)(ablate_device_group **group, ablate_device *const *devices,
                                int32_t count, ablate_error *error);
    /* Each of the devices' buffers, of `count` fp32 values, becomes the sum of them all. */
    void (*all_reduce)(ablate_device_group *group, void *const *buffers, int64_t count);
    void (*close_group)(ablate_device_group *group);
} ablate_probe_ops;

#endif
