#pragma once

#include <cstdint>

// Division by multiplication, exact below 2^24: a division would hold up a kernel between tiles.
struct Divisor {
    uint32_t value;
    uint64_t inverse = (uint64_t{1} << 40) / value + 1;

    // Returns the remainder, and leaves the quotient in `number`.
    __device__ int split(uint32_t &number) const {
        const auto quotient = static_cast<uint32_t>(number * inverse >> 40);
        const uint32_t remainder = number - quotient * value;
        number = quotient;
        return remainder;
    }
};
