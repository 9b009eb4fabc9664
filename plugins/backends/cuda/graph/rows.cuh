// A graph's values and gradients in memory, and the kernel that writes any of them.
#pragma once

#include "device.cuh"
#include "range.cuh"

#include <cuda_bf16.h>

namespace graph {

enum class Element { f32, f16, bf16 };

__host__ __device__ inline int element_bytes(Element element) {
    return element == Element::f32 ? 4 : 2;
}

// Eight adjacent channels.
struct Octet {
    float values[8];

    __device__ float &operator[](int k) {
        return values[k];
    }
    __device__ float operator[](int k) const {
        return values[k];
    }
};

template <typename Function>
__device__ Octet make_octet(Function function) {
    Octet octet;
#pragma unroll
    for (int k = 0; k < 8; k++) {
        octet[k] = function(k);
    }
    return octet;
}

__device__ inline Octet operator+(const Octet &a, const Octet &b) {
    return make_octet([&](int k) { return a[k] + b[k]; });
}
__device__ inline Octet operator*(const Octet &a, const Octet &b) {
    return make_octet([&](int k) { return a[k] * b[k]; });
}
__device__ inline Octet operator*(float factor, const Octet &a) {
    return make_octet([&](int k) { return factor * a[k]; });
}
__device__ inline void operator+=(Octet &sum, const Octet &term) {
    sum = sum + term;
}

// The first of an octet's channels, in the row of an example's position.
struct Place {
    int row, example, position, channel;
};

// A matrix with a row for each position of each example. Images are [position][example], which is
// the convolutions' map; tokens are [example][position]. The pitch is a multiple of 8, and the
// channels beyond the last are zero.
struct Rows {
    void *data;
    Element element;
    bool by_position;
    int examples, height, width, channels, pitch;

    __host__ __device__ int positions() const {
        return height * width;
    }
    __host__ __device__ int count() const {
        return examples * positions();
    }
    __host__ __device__ int row(int example, int position) const {
        return by_position ? position * examples + example : example * positions() + position;
    }
    __device__ Place place(int row, int channel) const {
        const unsigned inner = by_position ? examples : positions();
        const int outer = row / inner;
        const int rest = row - outer * inner;
        return {row, by_position ? rest : outer, by_position ? outer : rest, channel};
    }
    size_t bytes() const {
        return size_t{1} * count() * pitch * element_bytes(element);
    }
    // The same shape in other memory, as fp32.
    Rows in_f32(void *memory) const {
        Rows rows = *this;
        rows.data = memory;
        rows.element = Element::f32;
        return rows;
    }
    // Of one of the replicas. There are several only for tokens.
    Rows part(int replica, int replicas) const {
        Rows rows = *this;
        rows.examples /= replicas;
        rows.data = data != nullptr ? static_cast<char *>(data) + replica * rows.bytes() : nullptr;
        return rows;
    }

    __device__ float get(int row, int channel) const {
        const int64_t i = int64_t{row} * pitch + channel;
        if (element == Element::f32) {
            return static_cast<const float *>(data)[i];
        }
        return element == Element::f16
                   ? __half2float(static_cast<const half *>(data)[i])
                   : __bfloat162float(static_cast<const __nv_bfloat16 *>(data)[i]);
    }

    // Zeros beyond the pitch.
    __device__ Octet load(int row, int channel) const {
        const int64_t i = (int64_t{row} * pitch + channel) / 8;
        if (channel >= pitch) {
            return {};
        }
        if (element == Element::f32) {
            const float4 low = static_cast<const float4 *>(data)[2 * i];
            const float4 high = static_cast<const float4 *>(data)[2 * i + 1];
            return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
        }
        const uint4 piece = static_cast<const uint4 *>(data)[i];
        const uint32_t words[] = {piece.x, piece.y, piece.z, piece.w};
        if (element == Element::f16) {
            return make_octet(
                [&](int k) { return __half2float(__ushort_as_half(words[k / 2] >> k % 2 * 16)); });
        }
        return make_octet([&](int k) { return __uint_as_float(words[k / 2] >> k % 2 * 16 << 16); });
    }

    __device__ void store(int row, int channel, const Octet &octet) const {
        const int64_t i = (int64_t{row} * pitch + channel) / 8;
        if (element == Element::f32) {
            static_cast<float4 *>(data)[2 * i] = {octet[0], octet[1], octet[2], octet[3]};
            static_cast<float4 *>(data)[2 * i + 1] = {octet[4], octet[5], octet[6], octet[7]};
            return;
        }
        const auto word = [&](int k) {
            if (element == Element::bf16) {
                const __nv_bfloat162 pair = __floats2bfloat162_rn(octet[k], octet[k + 1]);
                return *reinterpret_cast<const uint32_t *>(&pair);
            }
            const half2 pair = saturated(octet[k], octet[k + 1]);
            return *reinterpret_cast<const uint32_t *>(&pair);
        };
        static_cast<uint4 *>(data)[i] = {word(0), word(2), word(4), word(6)};
    }
};

// A gradient to read. Those in fp16 have a range; others may have one, of scale 1.
struct Gradient {
    Rows rows;
    const Range *range;

    __device__ Octet load(int row, int channel) const {
        return unscale(range) * rows.load(row, channel);
    }
    __device__ float get(int row, int channel) const {
        return unscale(range) * rows.get(row, channel);
    }
};

// A value or a gradient to write: `rows` = the new values + `old`, if that has data. The two have
// the same element and pitch, and may be the same memory.
struct Sink {
    Rows rows;
    RangeChoice choice = {};
    Gradient old = {};

    bool adds() const {
        return old.rows.data != nullptr;
    }
};

template <typename Function>
__global__ void __launch_bounds__(256) write_octets(const Sink sink, const Function function) {
    await_inputs();
    const Rows &rows = sink.rows;
    const float scale = sink.choice.begin();
    const unsigned octets = rows.pitch / 8;
    const unsigned items = rows.count() * octets;
    float peak = 0;
    for (unsigned i = blockIdx.x * 256 + threadIdx.x; i < items; i += gridDim.x * 256) {
        const Place place = rows.place(i / octets, i % octets * 8);
        const Octet old =
            sink.old.rows.data != nullptr ? sink.old.load(place.row, place.channel) : Octet{};
        const Octet fresh = place.channel < rows.channels ? function(place) : Octet{};
        rows.store(place.row, place.channel, make_octet([&](int k) {
                       const float sum = place.channel + k < rows.channels ? fresh[k] + old[k] : 0;
                       peak = fmaxf(peak, fabsf(sum));
                       return scale * sum;
                   }));
    }
    raise_peak(sink.choice.range, peak);
}

// Fills a sink with `Octet function(Place)`, whose channels beyond the last may be anything.
template <typename Function>
void write(ablate_device *device, const Sink &sink, Function function) {
    const int64_t blocks = ceil_div(int64_t{sink.rows.count()} * (sink.rows.pitch / 8), 256);
    const int64_t most = 16 * device->properties.multiProcessorCount;
    launch(device, device->main, write_octets<Function>,
           {dim3(static_cast<unsigned>(blocks < most ? blocks : most)), 256}, sink, function);
}

// rows.cu. Between rows of the same shape, in any element and pitch.
void copy(ablate_device *device, const Sink &to, const Gradient &from);
// Between rows and a dense fp32 tensor [example][position][channel].
void import_dense(ablate_device *device, const Sink &to, const float *from);
void export_dense(ablate_device *device, float *to, const Gradient &from, bool adds = false);
// Gives `range` the scale 1 and the peak of `rows`.
void measure(ablate_device *device, Range *range, const Rows &rows);

} // namespace graph
