// The answers: scores from sums, a family's best few additions, and count tables as they are.
#include "common.cuh"

// A thread for each of the `width` scores of each task, which are for the variables from `origin`
// on. Variable n stands for none. `penalties` is [task, class of the added variable].
extern "C" __global__ void finish_scores(
    const i64* records, int begin, int end, const int* members, int n_members, const int* classes,
    int n_classes, const i64* penalties, i64 floor, const i64* sums, int origin, int n, int width,
    i64* scores) {
  const Tasks tasks(records, begin);
  const i64 task = begin + thread_number() / width;
  if (task >= end) return;
  int y = origin + thread_number() % width;
  if (y < tasks[task].first_added) {
    scores[thread_number()] = 0;
    return;
  }
  for (int place = 0; place < n_members; ++place)
    if (members[task * n_members + place] == y) y = n;
  const i64 sum = sums[(task - begin) * (n + 1 - origin) + (y - origin)];
  const i64 penalty = penalties[task * n_classes + (y < n ? classes[y] : 0)];
  scores[thread_number()] = greatest(sum - penalty, floor);
}

// A family's row of `best` holds its own score, then a pair for each rank: 1 + the variable to add,
// and the score with it. The row starts at 0, which therefore means that a rank is empty.

// A thread for each variable of each family. Those that help are listed in no order, and counted in
// `n_helpful`, which starts at 0. If `has_rules`, `allowed` has a bit for each family and variable.
extern "C" __global__ void list_helpful(
    int begin, int end, const int* members, int n_members, const i64* scores, int n, i64 min_gain,
    const u8* allowed, int has_rules, int* helpful, int* n_helpful, int best_width, i64* best) {
  const i64 family = thread_number() / n, task = begin + family;
  if (task >= end) return;
  const int y = thread_number() % n;
  const i64 own = scores[family * n + members[task * n_members]];
  if (y == 0) best[family * best_width] = own;
  if (has_rules && !((allowed[task * ((n + 7) / 8) + y / 8] >> (y % 8)) & 1)) return;
  if (scores[thread_number()] > own + min_gain)
    helpful[family * n + atomicAdd(n_helpful + family, 1)] = y;
}

// A thread for each listed variable of each family: its rank is the number of others that beat it.
// This fills the ranks from `first_rank` up to `last_rank`. If earlier ranks are already filled,
// only the variables left over compete, and only those whose place precedes the child's.
extern "C" __global__ void rank_helpful(
    int begin, int end, const int* members, int n_members, const i64* scores, int n,
    const int* helpful, const int* n_helpful, const int* places, int first_rank, int last_rank,
    int best_width, i64* best) {
  const i64 family = thread_number() / n, task = begin + family;
  if (task >= end || thread_number() % n >= n_helpful[family]) return;
  if (n_helpful[family] <= first_rank) return;
  const i64* own_scores = scores + family * n;
  i64* ranks = best + family * best_width + 1;
  const auto beats = [&](int x, int y) {
    return own_scores[x] > own_scores[y] || (own_scores[x] == own_scores[y] && x < y);
  };
  const int last_chosen = first_rank ? ranks[2 * (first_rank - 1)] - 1 : -1;
  const int child = members[task * n_members];
  const auto competes = [&](int y) {
    return !first_rank || (places[y] < places[child] && beats(last_chosen, y));
  };

  const int y = helpful[thread_number()];
  if (!competes(y)) return;
  int rank = first_rank;
  for (int at = 0; at < n_helpful[family] && rank < last_rank; ++at) {
    const int rival = helpful[family * n + at];
    rank += beats(rival, y) && competes(rival);
  }
  if (rank < last_rank) {
    ranks[2 * rank] = 1 + y;
    ranks[2 * rank + 1] = own_scores[y];
  }
}

// A thread for each variable from `first` through `last`, for each of `n_cells` cells. A cell's line
// of `tallies` holds its total, then the count in each state of each variable from `origin` on.
extern "C" __global__ void write_tallies(
    const int* offsets, int has_missing, int first, int last, u32* words, int is_wide, i64 n_cells,
    int origin, i64 width, i64* tallies) {
  const Counts counts{words, is_wide};
  const i64 cell = thread_number() / (last + 1 - first);
  if (cell >= n_cells) return;
  const int y = first + thread_number() % (last + 1 - first), total = offsets[last] - offsets[first];
  const i64 row = (1 + cell) * (total + 1);
  i64 *line = tallies + cell * width, rest = counts[row + total];
  if (y < last) {
    line += 1 + offsets[y] - offsets[origin] + (y - origin) * (1 - has_missing);
    for (int column = offsets[y]; column < offsets[y + 1]; ++column) {
      const i64 count = counts[row + column - offsets[first]];
      const int state = column - offsets[y] + 1;
      if (state < arity(offsets, y, has_missing)) line[state] = count;
      rest -= count;
    }
  }
  line[0] = rest;
}
