// The third joint moment of every three columns of bits. The arithmetic repeats
// gpubn/_backends/triples.py step for step, so it must be compiled without fused multiply-add.
#include "common.cuh"

constexpr int SUSPECTS = 4;

// With the first column, which is known from where it is kept.
struct Triple {
  double strength;
  int y, z;

  __device__ bool beats(const Triple& other) const {
    if (strength != other.strength) return strength > other.strength;
    return y != other.y ? y < other.y : z < other.z;
  }
};

// The strongest come first. A triple that only equals the threshold does not get in.
struct Suspects {
  Triple ranks[SUSPECTS];

  __device__ Suspects(double threshold) {
#pragma unroll
    for (int rank = 0; rank < SUSPECTS; ++rank) ranks[rank] = {threshold, 0, 0};
  }
  __device__ void consider(Triple triple) {
#pragma unroll
    for (int rank = 0; rank < SUSPECTS; ++rank) {
      const Triple holder = ranks[rank];
      if (triple.beats(holder)) ranks[rank] = triple, triple = holder;
    }
  }
};

// A thread for each pair of the m columns. `bits` is [word, column].
extern "C" __global__ void pair_covariances(
    const i64* bits, int n_words, int m, int n_rows, const double* means, const double* precisions,
    double* covariances) {
  const i64 x = thread_number() / m, y = thread_number() % m;
  if (x >= m) return;
  int count = 0;
  for (i64 word = 0; word < n_words; ++word)
    count += __popcll(bits[word * m + x] & bits[word * m + y]);
  covariances[thread_number()] = (double)count / n_rows - means[x] * means[y];
}

// A block for each x from `first` on. Its threads share out z, and each keeps suspects of its own.
extern "C" __global__ void screen_triples(
    const i64* bits, int n_words, int m, int n_rows, const double* means, const double* precisions,
    const double* covariances, int first, double threshold, double* of_lanes) {
  const i64 x = first + blockIdx.x;
  const double a_row = 1.0 / n_rows;
  Suspects suspects(threshold);
  for (i64 y = x + 1; y < m; ++y) {
    const double of_xy = covariances[x * m + y], both_share = of_xy + means[x] * means[y];
    const double weight = n_rows * precisions[x] * precisions[y];
    for (i64 z = y + 1 + threadIdx.x; z < m; z += THREADS) {
      int count = 0;
#pragma unroll 4
      for (const i64* word = bits; word < bits + (i64)n_words * m; word += m)
        count += __popcll(word[x] & word[y] & word[z]);
      const double of_xz = covariances[x * m + z], of_yz = covariances[y * m + z];
      double moment = count * a_row - both_share * means[z];
      moment -= means[x] * of_yz + means[y] * of_xz;
      const double z2 = moment * moment * weight * precisions[z];
      if (!(z2 > suspects.ranks[SUSPECTS - 1].strength)) continue;
      const double xy = of_xy * of_xy * precisions[x] * precisions[y];
      const double xz = of_xz * of_xz * precisions[x] * precisions[z];
      const double yz = of_yz * of_yz * precisions[y] * precisions[z];
      const double strongest = fmax(fmax(xy, xz), yz);
      const double strength = z2 / (1.0 + 4.0 * strongest) - n_rows * (xy + xz + yz - strongest);
      suspects.consider({strength, (int)y, (int)z});
    }
  }
  ((Suspects*)of_lanes)[x * THREADS + threadIdx.x] = suspects;
}

// A thread for each column.
extern "C" __global__ void join_suspects(
    const double* of_lanes, int m, double threshold, double* best) {
  const i64 x = thread_number();
  if (x >= m) return;
  Suspects suspects(threshold);
  for (int at = 0; at < THREADS * SUSPECTS; ++at)
    suspects.consider(((const Triple*)of_lanes)[x * THREADS * SUSPECTS + at]);
  ((Suspects*)best)[x] = suspects;
}
