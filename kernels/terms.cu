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

// It is kept out of line, since the tables answer for nearly every count.
__device__ __noinline__ i64 work_out_term(i64 weight, double prior, double unit, double scale) {
  if (!weight) return 0;
  const double n = weight * unit;
  return (i64)rint((prior ? log_gamma(n + prior) - log_gamma(prior) : n * portable_log(n)) * scale);
}

// A thread for each entry of each prior's table. A T4 is 32 times slower at float64 than at
// float32, so looking a term up costs far less than working it out.
extern "C" __global__ void fill_terms(
    const double* priors, int n_priors, int length, double unit, double scale, i64* tables) {
  const i64 prior = thread_number() / length;
  if (prior >= n_priors) return;
  tables[thread_number()] = work_out_term(thread_number() % length, priors[prior], unit, scale);
}

struct Term {
  const i64* table;
  int length;
  double prior, unit, scale;

  __device__ i64 operator()(i64 weight) const {
    return (u64)weight < (u64)length ? table[weight] : work_out_term(weight, prior, unit, scale);
  }
};

// A thread for each variable from `first` through `last`, for each of `n_parts` parts of the
// combinations of each task. Variable `last` stands for none, and is summed only if it is `n`.
// `which_priors` is [task, 0 for a cell or 1 for a combination, class of the added variable].
// `sums` starts at 0, and is [task - begin, variable - origin]. With `as_gains`, a sum is less that
// without the variable on the same rows, which are those in which it is observed.
extern "C" __global__ void __launch_bounds__(THREADS, 2) sum_terms(
    const i64* records, int begin, int end, const int* members, int n_members, const int* offsets,
    const int* classes, int n_classes, const int* which_priors, const double* priors,
    const i64* tables, int length, double unit, double scale, int has_missing, int as_gains,
    int first, int last, u32* words, int is_wide, int n_parts, int origin, int n, i64* sums) {
  const Tasks tasks(records, begin);
  const Counts counts{words, is_wide};
  const int n_variables = last + 1 - first, y = first + thread_number() % n_variables;
  const int part = thread_number() / n_variables % n_parts;
  const i64 task = begin + thread_number() / n_variables / n_parts;
  if (task >= end || y < tasks[task].first_added || (y == last && last < n)) return;

  const int child = members[task * n_members];
  const int r = child >= 0 ? arity(offsets, child, has_missing) : 1;
  const int s = y < n ? arity(offsets, y, has_missing) : 1;
  const auto term = [&](int side, int added_class) {
    const i64 prior = which_priors[(2 * task + side) * n_classes + added_class];
    return Term{tables + prior * length, length, priors[prior], unit, scale};
  };
  const int own_class = y < n ? classes[y] : 0;
  const Term of_cell = term(0, own_class), of_combination = term(1, own_class);
  const int column = offsets[y] - offsets[first], total = offsets[last] - offsets[first];
  const i64 stride = total + 1, first_row = tasks.first_row(task), n_cells = tasks.n_cells(task);

  i64 sum = 0;
  for (i64 cell = (i64)part * r; cell < n_cells; cell += (i64)n_parts * r) {
    const i64 rows = (first_row + cell) * stride;
    // State 0 of the added variable has what its other states leave of each cell's total.
    i64 in_state_0 = 0, in_any_state = 0;
    for (int k = 0; k < r; ++k) {
      i64 rest = counts[rows + k * stride + total];
      if (has_missing && y < n) rest -= counts[rows + k * stride + column + s - 1];
      if (!rest) continue;
      if (as_gains) sum -= term(0, 0)(rest);
      in_any_state += rest;
      for (int state = 1; state < s; ++state) {
        const i64 count = counts[rows + k * stride + column + state - 1];
        sum += of_cell(count);
        rest -= count;
      }
      sum += of_cell(rest);
      in_state_0 += rest;
    }
    if (child < 0 || !in_any_state) continue;
    if (as_gains) sum += term(1, 0)(in_any_state);
    sum -= of_combination(in_state_0);
    for (int state = 1; state < s; ++state) {
      i64 in_state = 0;
      for (int k = 0; k < r; ++k) in_state += counts[rows + k * stride + column + state - 1];
      sum -= of_combination(in_state);
    }
  }
  if (sum) atomicAdd((u64*)sums + (task - begin) * (n + 1 - origin) + (y - origin), (u64)sum);
}
