// The linalg family's table, and its ops that move elements. A layer's matrix fits L2, so the
// launch bounds them.
#include "families.cuh"
#include "functions.cuh"

namespace {

constexpr int tile = 32;

struct Sides {
    int64_t stack, rows, columns;

    explicit Sides(const ablate_tensor &x)
        : stack(x.shape[0]), rows(x.shape[1]), columns(x.shape[2]) {}
};

// A block of tile x tile threads for each tile of columns of each matrix.
__global__ void sum_column_tiles(float *out, const float *x, Sides sides) {
    await_inputs();
    __shared__ float sums[tile][tile];
    const int64_t tiles = ceil_div(sides.columns, tile);
    const int64_t matrix = blockIdx.x / tiles;
    const int64_t column = blockIdx.x % tiles * tile + threadIdx.x;
    float total = 0;
    if (column < sides.columns) {
#pragma unroll 4
        for (int64_t row = threadIdx.y; row < sides.rows; row += tile) {
            total += x[(matrix * sides.rows + row) * sides.columns + column];
        }
    }
    sums[threadIdx.y][threadIdx.x] = total;
    __syncthreads();
    if (threadIdx.y == 0 && column < sides.columns) {
        for (int part = 1; part < tile; part++) {
            total += sums[part][threadIdx.x];
        }
        out[matrix * sides.columns + column] = total;
    }
}

void sum_columns(ablate_device *device, ablate_tensor out, ablate_tensor x) {
    const Sides sides(x);
    const auto blocks = static_cast<unsigned>(sides.stack * ceil_div(sides.columns, tile));
    launch(device, device->main, sum_column_tiles, {dim3(blocks), dim3(tile, tile)}, floats(out),
           floats(x), sides);
}

__global__ void broadcast_elements(float *out, ablate_function function, const float *x, Sides all,
                                   const float *y, Sides given, float c) {
    await_inputs();
    const int64_t i = element_index();
    if (i >= all.stack * all.rows * all.columns) {
        return;
    }
    const int64_t line = i / all.columns;
    const int64_t matrix = given.stack > 1 ? line / all.rows : 0;
    const int64_t row = given.rows > 1 ? line % all.rows : 0;
    const int64_t column = given.columns > 1 ? i - line * all.columns : 0;
    out[i] =
        apply_function(function, x[i], y[(matrix * given.rows + row) * given.columns + column], c);
}

void broadcast(ablate_device *device, ablate_tensor out, ablate_function function, ablate_tensor x,
               ablate_tensor y, float c) {
    launch(device, device->main, broadcast_elements, over_elements(ablate_tensor_count(x)),
           floats(out), function, floats(x), Sides(x), floats(y), Sides(y), c);
}

// A block for each tile of each matrix, so that both the loads and the stores are coalesced.
__global__ void transpose_tiles(float *out, const float *x, Sides sides) {
    await_inputs();
    __shared__ float held[tile][tile + 1];
    const int64_t across = ceil_div(sides.columns, tile);
    const int64_t down = ceil_div(sides.rows, tile);
    const int64_t first = blockIdx.x / (across * down) * sides.rows * sides.columns;
    const int64_t top = blockIdx.x / across % down * tile;
    const int64_t left = blockIdx.x % across * tile;
    for (unsigned i = threadIdx.y; i < tile; i += blockDim.y) {
        if (top + i < sides.rows && left + threadIdx.x < sides.columns) {
            held[i][threadIdx.x] = x[first + (top + i) * sides.columns + left + threadIdx.x];
        }
    }
    __syncthreads();
    for (unsigned i = threadIdx.y; i < tile; i += blockDim.y) {
        if (left + i < sides.columns && top + threadIdx.x < sides.rows) {
            out[first + (left + i) * sides.rows + top + threadIdx.x] = held[threadIdx.x][i];
        }
    }
}

void transpose(ablate_device *device, ablate_tensor out, ablate_tensor x) {
    const Sides sides(x);
    const auto blocks = static_cast<unsigned>(sides.stack * ceil_div(sides.rows, tile) *
                                              ceil_div(sides.columns, tile));
    launch(device, device->main, transpose_tiles, {dim3(blocks), dim3(tile, 8)}, floats(out),
           floats(x), sides);
}

__device__ float ordered(float key) {
    return isnan(key) ? -INFINITY : key;
}

// A thread for each key counts those that come before it, and writes its column.
__global__ void rank_keys(float *out, const float *keys, int64_t stack, int64_t n) {
    await_inputs();
    const int64_t matrix = element_index() / n;
    const int64_t i = element_index() % n;
    if (matrix >= stack) {
        return;
    }
    const float own = ordered(keys[matrix * n + i]);
    int64_t rank = 0;
    for (int64_t k = 0; k < n; k++) {
        const float other = ordered(keys[matrix * n + k]);
        rank += k < i ? other >= own : other > own;
    }
    for (int64_t row = 0; row < n; row++) {
        out[(matrix * n + row) * n + i] = row == rank ? 1 : 0;
    }
}

void sorting_matrix(ablate_device *device, ablate_tensor out, ablate_tensor keys) {
    launch(device, device->main, rank_keys, over_elements(out.shape[0] * out.shape[1]), floats(out),
           floats(keys), out.shape[0], out.shape[1]);
}

} // namespace

const ablate_linalg_ops linalg_ops = {
    .sum_columns = sum_columns,
    .broadcast = broadcast,
    .transpose = transpose,
    .sorting_matrix = sorting_matrix,
    .orthogonalize = orthogonalize_by_steps,
    .prepare_solvers = prepare_solvers,
    .eigh = eigh,
    .qr = qr,
};
