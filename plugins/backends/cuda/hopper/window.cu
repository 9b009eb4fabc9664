// Hopper's convolution for any side and padding, with stride 1 or 2.
//
// Every other column of a map is a map again, so a stride is a choice of columns for TMA. A stage
// has a "run" of up to three dx that read neighbouring columns of one such choice. With fewer than
// three, L2 bounds the kernel.
#include "hopper/convolve.cuh"
#include "window/window.cuh"

#include <array>
#include <vector>

namespace hopper {
namespace {

struct TapRun {
    int columns;      // of the input: even or odd
    int shift;        // from the tile's first pixel to the first that it reads
    int first, count; // taps, in the packed order
};

// For each class of the output's columns, in the order of `Bands::column_place`.
std::vector<TapRun> find_runs(const window::Window &window, bool transposed, int column_class) {
    std::vector<TapRun> runs;
    const int stride = window.stride;
    for (int parity = 0; parity < stride; parity++) {
        for (int dx = parity; dx < window.side; dx += 3 * stride) {
            const int count = std::min(3, ceil_div(window.side - dx, stride));
            const int first = parity * ceil_div(window.side, stride) + dx / stride;
            const int offset =
                transposed ? column_class + window.padding - dx : dx - window.padding;
            const int columns = offset & (stride - 1);
            const int shift = (offset - columns) / stride;
            if (!transposed) {
                runs.push_back({columns, shift, first, count});
            } else if (columns == 0) {
                runs.push_back({0, shift - (count - 1), first, count});
            }
        }
    }
    return runs;
}

struct AnyTaps {
    static constexpr int most_classes = 2, most_runs = 4;
    CUtensorMap in[most_runs];
    TapRun runs[most_runs];
    int first_run[most_classes + 1];
    window::Window window;
    window::TapFilters filters;
    bool has_strided_addend;

    explicit AnyTaps(const window::Job &job)
        : window(job.window), filters(job.filters), has_strided_addend(job.has_strided_addend) {
        int count = first_run[0] = 0;
        for (int k = 0; k <= class_bits(); k++) {
            for (const TapRun &run : find_runs(window, filters.transposed, k)) {
                runs[count++] = run;
            }
            first_run[k + 1] = count;
        }
    }

    __host__ __device__ int class_bits() const {
        return filters.transposed ? window.stride - 1 : 0;
    }
    void describe_inputs(ablate_device *device, const Map &map, int images, int pixels) {
        for (int k = 0; k < first_run[class_bits() + 1]; k++) {
            in[k] = describe_map(device, map,
                                 {PackedFilters::chunk_depth, images, pixels + runs[k].count - 1},
                                 {runs[k].columns, filters.transposed ? 1 : window.stride});
            if (runs[k].columns >= map.width) {
                runs[k].shift = 1; // there are no such columns, so it must read padding
            }
        }
    }
    __device__ void prefetch_maps() const {
        prefetch(in[0]);
    }

    CUtensorMap describe_addend(ablate_device *device, Map map, Box box, Columns columns) const {
        if (has_strided_addend) {
            map.height = ceil_div(map.height, 2);
            map.width = ceil_div(map.width, 2);
        }
        return describe_map(device, map, box, has_strided_addend ? Columns{} : columns);
    }
    // Outside the map, a box reads as zeros.
    __device__ Corner addend_corner(const Tile &tile) const {
        Corner corner = tile.out;
        if (has_strided_addend) {
            corner.y = tile.column_class == 0 && corner.y % 2 == 0 ? corner.y / 2 : -1;
        }
        return corner;
    }

    // A known stride spares the divisions.
    __device__ window::Taps rows(const Convolution &job, int y) const {
        const auto with = [&](int stride) {
            return window::Taps({window.side, stride, window.padding}, filters.transposed, y);
        };
        window::Taps taps = window.stride == 1 ? with(1) : with(2);
        taps.clip(job.in.height);
        return taps;
    }
    __device__ int chunks() const {
        return filters.bands.band / PackedFilters::chunk_depth;
    }
    __device__ int stages(const Convolution &job, const Tile &tile, int y) const {
        return (first_run[tile.column_class + 1] - first_run[tile.column_class]) *
               rows(job, y).count * chunks();
    }

    // Runs vary fastest, since they share the lines of their inputs in L2.
    template <typename Shape>
    __device__ void load(StageLoader<Shape> &loader, const Convolution &job, const Tile &tile,
                         int y) const {
        const window::Taps down = rows(job, y);
        for (int k = 0; k < down.count; k++) {
#pragma unroll 1
            for (int chunk = 0; chunk < chunks(); chunk++) {
                const half *block =
                    filters.data + filters.bands.block(tile.out.channel / PackedFilters::tile_rows,
                                                       down.first + k * down.step, chunk);
#pragma unroll 1
                for (int r = first_run[tile.column_class]; r < first_run[tile.column_class + 1];
                     r++) {
                    const TapRun &run = runs[r];
                    loader.load(in[r],
                                {chunk * PackedFilters::chunk_depth, tile.out.image,
                                 tile.out.x + run.shift, down.source + k * down.direction},
                                Shape::pixels + run.count - 1,
                                reinterpret_cast<const char *>(block) +
                                    run.first * PackedFilters::tap_bytes,
                                run.count);
                }
            }
        }
    }

    template <Kind, typename Shape, typename AtEnd>
    __device__ void multiply(float (&sums)[Shape::columns / 2], SharedLayout<Shape> shared,
                             typename SharedLayout<Shape>::Place &place, const Convolution &,
                             const Tile &tile, int count, AtEnd at_end) const {
        constexpr int pixel_step = Shape::images * 64 / 16;
        int r = first_run[tile.column_class];
        const auto issue = [&](int stage, uint64_t weights, uint64_t inputs) {
            const int taps = runs[r].count;
            r = r + 1 == first_run[tile.column_class + 1] ? first_run[tile.column_class] : r + 1;
            inputs += filters.transposed ? (taps - 1) * pixel_step : 0;
#pragma unroll 1
            for (int tap = 0; tap < taps; tap++) {
                begin_products();
                hopper::multiply<Shape::columns, Operands::halves>(sums, weights, inputs,
                                                                   stage > 0 || tap > 0);
                hopper::multiply<Shape::columns, Operands::halves>(sums, weights + 2, inputs + 2,
                                                                   1);
                commit_products();
                weights += PackedFilters::tap_bytes / 16;
                inputs += filters.transposed ? -pixel_step : pixel_step;
            }
        };
        multiply_stages(sums, shared, place, count, issue, at_end);
    }
};

template <Kind kind>
int launch_window(ablate_device *device, const window::Job &job) {
    return launch_cheapest<kind, TileShape<8, 32>, TileShape<4, 64>>(device, job.conv,
                                                                     AnyTaps(job));
}

} // namespace
} // namespace hopper

namespace window {

bool suits_hopper(const Window &window) {
    return window.groups == 1 && window.stride <= 2 && window.side <= 12 &&
           window.padding < window.side;
}

int convolve_on_hopper(ablate_device *device, const Job &job) {
    using namespace hopper;
    constexpr std::array launchers = {launch_window<Kind::train>, launch_window<Kind::infer>,
                                      launch_window<Kind::backward>, launch_window<Kind::merge>};
    return launchers[static_cast<int>(kind_of(job.conv))](device, job);
}

} // namespace window
