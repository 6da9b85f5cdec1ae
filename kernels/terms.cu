// From counts to fixed-point sums. The arithmetic repeats gpubn/_backends/terms.py step for step,
// so it must be compiled without fused multiply-add.
#include "common.cuh"

__device__ double portable_log(double x) {
  int exponent;
  double mantissa = frexp(x, &exponent);
  const double low = mantissa < 0.7071067811865476 ? 1.0 : 0.0;
  mantissa = mantissa + mantissa * low;
  const double z = (mantissa - 1.0) / (mantissa + 1.0), w = z * z;
  double series = 1.0 / 11 + w * (1.0 / 13 + w * (1.0 / 15 + w * (1.0 / 17 + w * (1.0 / 19))));
  series = 1.0 + w * (1.0 / 3 + w * (1.0 / 5 + w * (1.0 / 7 + w * (1.0 / 9 + w * series))));
  return (exponent - low) * 0.6931471805599453 + 2.0 * z * series;
}

__device__ double log_gamma(double x) {
  const double steps =
      x * (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0) * (x + 5.0) * (x + 6.0) * (x + 7.0);
  const double y = x + 8.0, v = 1.0 / y, w = v * v;
  double series = 1.0 / 1680 - w * (1.0 / 1188 - w * (691.0 / 360360));
  series = 1.0 / 12 - w * (1.0 / 360 - w * (1.0 / 1260 - w * series));
  return (y - 0.5) * portable_log(y) - y + v * series - portable_log(steps);
}

struct Term {
  double scale, unit, prior, when_empty;

  __device__ Term(double scale, double unit, double prior)
      : scale(scale), unit(unit), prior(prior), when_empty(prior ? log_gamma(prior) : 0.0) {}

  __device__ i64 operator()(i64 weight) const {
    if (!weight) return 0;
    const double n = weight * unit;
    return (i64)rint((prior ? log_gamma(n + prior) - when_empty : n * portable_log(n)) * scale);
  }
};

// Grid: (tasks, variables from `first` to n / THREADS, parts of the combinations). Variable n
// stands for none. `child_arities` is 0 for a plain set, and `combinations` is each task's q.
extern "C" __global__ void __launch_bounds__(THREADS) sum_terms(
    const i64* counts, const int* offsets, const int* starts, const int* firsts,
    const int* child_arities, const double* combinations, int first, int n, double scale,
    double unit, double prior, int is_shared, i64* sums) {
  const int task = blockIdx.x, y = first + blockIdx.y * THREADS + threadIdx.x;
  if (y > n || y < firsts[task]) return;
  const int left = offsets[first], stride = offsets[n] + 1 - left;
  const int s = y < n ? offsets[y + 1] - offsets[y] + 1 : 1;
  const bool has_child = child_arities[task];
  const int r = has_child ? child_arities[task] : 1;
  const double q = combinations[task];
  const Term of_cell(scale, unit, is_shared ? prior / (q * s * r) : prior);
  const Term of_combination(scale, unit, is_shared ? prior / (q * s) : prior * r);

  i64 sum = 0;
  for (i64 cell = starts[task] + blockIdx.z * r; cell < starts[task + 1]; cell += gridDim.z * r) {
    const i64* rows = counts + cell * stride;
    for (int state = 0; state < s; ++state) {
      i64 together = 0;
      for (int k = 0; k < r; ++k) {
        const i64* row = rows + (i64)k * stride;
        const i64* own = row + (offsets[y] - left);
        i64 count = state ? own[state - 1] : row[stride - 1];
        if (!state)
          for (int other = 1; other < s; ++other) count -= own[other - 1];
        sum += of_cell(count);
        together += count;
      }
      if (has_child) sum -= of_combination(together);
    }
  }
  if (sum) atomicAdd((u64*)sums + (i64)task * (n + 1 - first) + (y - first), (u64)sum);
}
