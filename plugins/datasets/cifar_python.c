/* CIFAR's Python version, which torchvision and Keras download, has the same images in the same
 * order: a pickled dictionary with one string of all pixels, and lists of labels. The pickle is
 * searched and never run; the host holds the result to the binary version's checksum. */
#include "cifar.h"

#include <string.h>

enum { IMAGE_BYTES = 3 * 32 * 32 };

/* Pickle's opcodes. */
enum {
    MARK = '(',
    APPEND = 'a',
    APPENDS = 'e',
    EMPTY_LIST = ']',
    BYTE = 'K',
    MEMO = 'q',
    LONG_MEMO = 'r'
};

/* What follows the length and the text of a short string; NULL if there is none. */
static const uint8_t *find_key(const uint8_t *from, size_t bytes, const char *key) {
    char counted[32];
    const size_t length = (size_t)snprintf(counted, sizeof counted, "%c%s", (int)strlen(key), key);
    const uint8_t *found = memmem(from, bytes, counted, length);
    return found ? found + length : NULL;
}

static bool copy_labels(uint8_t *to, size_t stride, size_t count, const uint8_t *at,
                        const uint8_t *end) {
    size_t copied = 0;
    while (at && copied < count && end - at > 4) {
        const uint8_t opcode = *at++;
        if (opcode == BYTE) {
            to[copied++ * stride] = *at++;
        } else if (opcode == MEMO || opcode == LONG_MEMO) {
            at += opcode == MEMO ? 1 : 4;
        } else if (opcode != EMPTY_LIST && opcode != MARK && opcode != APPEND &&
                   opcode != APPENDS) {
            return false;
        }
    }
    return copied == count;
}

static bool convert(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t bytes,
                    const char *const *keys, size_t labels) {
    const size_t stride = labels + IMAGE_BYTES;
    const size_t count = to_bytes / stride;
    const size_t length = count * IMAGE_BYTES;
    const uint8_t counted[] = {'T', (uint8_t)length, (uint8_t)(length >> 8U),
                               (uint8_t)(length >> 16U), (uint8_t)(length >> 24U)};
    const uint8_t *pixels = memmem(from, bytes, counted, sizeof counted);
    if (!pixels || (size_t)(from + bytes - pixels) < sizeof counted + length) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        memcpy(to + i * stride + labels, pixels + sizeof counted + i * IMAGE_BYTES, IMAGE_BYTES);
    }
    bool whole = true;
    for (size_t i = 0; i < labels && whole; i++) {
        whole = copy_labels(to + i, stride, count, find_key(from, bytes, keys[i]), from + bytes);
    }
    return whole;
}

bool cifar10_from_python(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t bytes) {
    return convert(to, to_bytes, from, bytes, (const char *const[]){"labels"}, 1);
}

bool cifar100_from_python(uint8_t *to, size_t to_bytes, const uint8_t *from, size_t bytes) {
    return convert(to, to_bytes, from, bytes, (const char *const[]){"coarse_labels", "fine_labels"},
                   2);
}
