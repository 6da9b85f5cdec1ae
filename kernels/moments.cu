// The sums of products behind a covariance. The columns of the design are made here, for a block of
// rows at a time, from the numbers and codes. gpubn/_regression/design.py says what they are.
#include "common.cuh"

constexpr int BENDS = 4;

// One number's row of `shapes`. The last four are those of `Splines`.
struct Shape {
  double centre, scale, origin, span, places[BENDS + 1], weights[BENDS][BENDS + 2];
};

// A thread for each of `pitch` rows of each variable, and then of the column of ones. Each value is
// multiplied by the root of its row's weight, which is 0 from row `n_rows` on. A variable takes
// `table_pitch` entries of `codes` or `numbers`, and the rows from `first_row` on are read.
extern "C" __global__ void make_design(
    const u8* codes, const double* numbers, i64 table_pitch, i64 first_row, const double* weights,
    int has_weights, int n_rows, const int* arities, const int* starts, int n, const double* shapes,
    int first_bend, int size, int pitch, double* design) {
  const i64 variable = thread_number() / pitch;
  if (variable > n) return;
  const int row = thread_number() % pitch;
  const double root = row >= n_rows ? 0.0 : has_weights ? sqrt(weights[row]) : 1.0;
  const auto put = [&](i64 column, double value) { design[column * pitch + row] = value * root; };
  if (variable == n) return put(size - 1, 1.0);
  const int start = starts[variable];
  if (arities[variable]) {
    const int code = root ? codes[variable * table_pitch + first_row + row] : 0;
    for (int state = 0; state < arities[variable]; ++state) put(start + state, code == state);
    return;
  }
  const Shape& shape = ((const Shape*)shapes)[start];
  const double number = root ? numbers[start * table_pitch + first_row + row] : shape.centre;
  put(start, (number - shape.centre) / shape.scale);
  if (first_bend == size - 1) return;
  const double x = (number - shape.origin) / shape.span, beyond = fmax(x - 1.0, 0.0);
  double cubes[BENDS + 1];
#pragma unroll
  for (int knot = 0; knot <= BENDS; ++knot) {
    const double past = fmax(fmin(x, 1.0) - shape.places[knot], 0.0);
    cubes[knot] = past * past * (past + 3.0 * beyond);
  }
  for (int bend = 0; bend < BENDS; ++bend) {
    double value = shape.weights[bend][0] * x;
#pragma unroll
    for (int knot = 0; knot <= BENDS; ++knot) value += shape.weights[bend][1 + knot] * cubes[knot];
    put(first_bend + BENDS * start + bend, value);
  }
}

// A block takes SQUARE by SQUARE columns, SLICE rows at a time. A thread takes EACH by EACH of them.
constexpr int SQUARE = 64, SLICE = 16, EACH = 4, APART = SQUARE / EACH;

// Grid: (size / SQUARE, size / SQUARE, parts of the rows). Each part adds to a lower triangle of its
// own in `products`, so that no sum depends on the order in which blocks run.
extern "C" __global__ void __launch_bounds__(THREADS, 2) count_products(
    const double* design, int size, int pitch, double* products) {
  // The padding spreads the rows that a warp stores over the banks.
  __shared__ double left[SLICE][SQUARE + 1];
  __shared__ double right[SLICE][SQUARE + 1];
  if (blockIdx.y > blockIdx.x) return;
  const int across = threadIdx.x % APART, down = threadIdx.x / APART;
  double sums[EACH][EACH] = {};
  for (int row = blockIdx.z * SLICE; row < pitch; row += gridDim.z * SLICE) {
    const int at = threadIdx.x % SLICE;
    for (int line = threadIdx.x / SLICE; line < SQUARE; line += THREADS / SLICE) {
      const i64 x = blockIdx.x * SQUARE + line, y = blockIdx.y * SQUARE + line;
      left[at][line] = x < size ? design[x * pitch + row + at] : 0.0;
      right[at][line] = y < size ? design[y * pitch + row + at] : 0.0;
    }
    __syncthreads();
#pragma unroll 4
    for (int step = 0; step < SLICE; ++step) {
#pragma unroll
      for (int i = 0; i < EACH; ++i) {
#pragma unroll
        for (int j = 0; j < EACH; ++j)
          sums[i][j] = fma(left[step][down + APART * i], right[step][across + APART * j], sums[i][j]);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < EACH; ++i) {
#pragma unroll
    for (int j = 0; j < EACH; ++j) {
      const int x = blockIdx.x * SQUARE + down + APART * i;
      const int y = blockIdx.y * SQUARE + across + APART * j;
      if (y <= x && x < size) products[((i64)blockIdx.z * size + x) * size + y] += sums[i][j];
    }
  }
}

// A thread for each pair of columns. The first part of `products` becomes the whole matrix.
extern "C" __global__ void join_products(int size, int n_parts, double* products) {
  const i64 x = thread_number() / size, y = thread_number() % size;
  if (x >= size || y > x) return;
  double sum = 0.0;
  for (i64 part = 0; part < n_parts; ++part) sum += products[(part * size + x) * size + y];
  products[x * size + y] = products[y * size + x] = sum;
}
