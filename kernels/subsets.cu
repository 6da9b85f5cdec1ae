// Scoring every family of a few parents, and keeping those that beat all their subsets.
//
// A family's sum is that of the set with its child less that of its parents alone, so each set is
// counted only once. Sets are numbered by size, and within a size by the combinatorial number
// system: the i-th lowest member x, counting from 1, adds C(x, i).
#include "common.cuh"

struct Numbering {
  // [i, x] is C(x, i), for x from 0 through n.
  const i64* binomials;
  int n;

  __device__ i64 digit(int x, int i) const { return binomials[(i64)i * (n + 1) + x]; }

  __device__ i64 first_of_size(int size) const {
    i64 number = 0;
    for (int smaller = 0; smaller < size; ++smaller) number += digit(n, smaller);
    return number;
  }

  // The highest member of the set that has this rank among those of its size.
  __device__ int highest(i64 rank, int size) const {
    int x = size - 1;
    for (int beyond = n; beyond - x > 1;) {
      const int middle = (x + beyond) / 2;
      if (digit(middle, size) <= rank) x = middle;
      else beyond = middle;
    }
    return x;
  }
};

// A thread for each of the n + 1 sums of each task, whose members must be ascending. The sum for a
// variable above all members goes to that larger set's number.
extern "C" __global__ void store_set_sums(
    int begin, int end, const int* members, int n_members, const i64* binomials, int n,
    const i64* sums, i64* by_number) {
  const i64 task = begin + thread_number() / (n + 1);
  if (task >= end) return;
  const Numbering sets{binomials, n};
  const int y = thread_number() % (n + 1), *own = members + task * n_members + 1;
  i64 rank = 0;
  int size = 0;
  for (; size < n_members - 1 && own[size] >= 0; ++size) rank += sets.digit(own[size], size + 1);
  const i64 sum = sums[thread_number()];
  if (y == n && size == 0) by_number[0] = sum;
  if (y < n && (size == 0 || y > own[size - 1]))
    by_number[sets.first_of_size(size + 1) + rank + sets.digit(y, size + 1)] = sum;
}

// A thread for each child of each set of `size` parents. The smaller sizes must have been done.
//
// `margins` holds the sums over the parents alone, `margin_stride` apart for each class of child.
// `best` is [set, child]: the best score of a winner among the family and its subsets. It is
// written only if `will_grow`. A winner appends two numbers to `winners`, while there is room: its
// set's number * n + its child, and its score. If `has_rules`, `allowed` is [child, parent].
extern "C" __global__ void __launch_bounds__(THREADS) keep_undominated(
    int size, const i64* binomials, int n, const int* offsets, const int* classes,
    const u8* allowed, int has_rules, const i64* set_sums, const i64* margins, i64 margin_stride,
    i64 per_parameter, i64 max_parameters, i64 per_parent, i64 floor, i64 min_gain, int will_grow,
    i64* best, i64 max_winners, i64* n_winners, i64* winners) {
  const Numbering sets{binomials, n};
  const i64 rank = thread_number() / n, number = sets.first_of_size(size) + rank;
  const int child = thread_number() % n;
  if (rank >= sets.digit(n, size)) return;

  // From the highest parent down. `below` is what the lower parents add to the rank. The higher
  // ones add `without` to that of a subset, and `with_child` to that of the set with the child.
  const i64* best_of_subsets = best + sets.first_of_size(size - 1) * n + child;
  i64 below = rank, without = 0, with_child = 0, q = 1, to_beat = floor;
  int n_below_child = 0;
  for (int place = size; place > 0; --place) {
    const int parent = sets.highest(below, place);
    if (parent == child || (has_rules && !allowed[(i64)child * n + parent])) return;
    below -= sets.digit(parent, place);
    to_beat = greatest(to_beat, best_of_subsets[(without + below) * n]);
    without += sets.digit(parent, place - 1);
    with_child += sets.digit(parent, place + (parent > child));
    n_below_child += parent < child;
    q *= arity(offsets, parent, false);
  }
  with_child += sets.first_of_size(size + 1) + sets.digit(child, n_below_child + 1);

  const i64 sum = set_sums[with_child] - margins[classes[child] * margin_stride + number];
  const i64 n_parameters = least(q * (arity(offsets, child, false) - 1), max_parameters);
  const i64 score = greatest(sum - n_parameters * per_parameter - size * per_parent, floor);
  const bool wins = size == 0 || score > to_beat + min_gain;
  if (will_grow) best[number * n + child] = wins ? score : to_beat;
  if (!wins) return;
  if (const i64 at = atomicAdd((u64*)n_winners, 1ull); at < max_winners) {
    winners[2 * at] = number * n + child;
    winners[2 * at + 1] = score;
  }
}
