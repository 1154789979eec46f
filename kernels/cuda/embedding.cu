#include <algorithm>
#include <cmath>
#include <cstdint>

#include <fedengine/kernels/cuda/combine.cuh>
#include <fedengine/kernels/cuda/quad.cuh>
#include <fedengine/kernels/embedding.hpp>

namespace fedengine::kernels::cuda {
namespace {

__device__ std::int32_t id_of(float token) {
  return token >= 0 && token < 0x1p24F ? static_cast<std::int32_t>(token) : -1;
}

void read_tokens(Context& context, const ReadTokens& op) {
  context.narrow(op.rows * op.steps);
  warp_per_row(context, op.rows, [op] __device__(Index row) {
    const Index first = row * op.steps;
    const float* tokens = op.tokens + first;
    // Places count from the end, so that the first maximum is the last token.
    const Candidate last = warp_reduce(op.steps, [&](Index t) {
      return Candidate{id_of(tokens[t]) != 0 ? 1.0F : 0.0F,
                       static_cast<std::int32_t>(op.steps - 1 - t)};
    });
    const Index length = last.value > 0 ? op.steps - last.where : 0;
    if (lane() == 0) {
      op.lengths[row] = static_cast<std::int32_t>(length);
      op.last[row] = static_cast<std::int32_t>(length > 0 ? first + length - 1 : -1);
    }
    for (Index t = lane(); t < op.steps; t += warp_lanes) {
      op.ids[first + t] = id_of(tokens[t]);
      if (op.targets == nullptr) continue;
      op.targets[first + t] = t + 1 < length    ? id_of(tokens[t + 1])
                              : t + 1 == length ? op.labels[row]
                                                : -1;
    }
  });
}

void embedding_forward(Context& context, const EmbeddingForward& op) {
  const EmbeddingShape s = op.shape;
  const Divisor<Index> by_count(s.count);
  for_each(context, s.clients * s.count, ceil_div(s.size, 4), [=] __device__(Index i, Index quad) {
    const Index id = op.ids[i];
    const Index column = 4 * quad;
    Quad values{{NAN, NAN, NAN, NAN}};
    if (id >= 0 && id < s.vocabulary) {
      const float* weight = op.weight.of(by_count.divide(i).quotient);
      values = load(weight + id * s.size + column, s.size - column);
    }
    store(op.y + i * s.size + column, values, s.size - column);
  });
}

/// One look-up: its id, then its place among the client's. No two are equal, so sorting them puts
/// each row's look-ups together, in a fixed order.
using Use = std::uint64_t;
constexpr Use no_gradient = 0x80000000;  ///< As an id, it sorts last.

__device__ Use make_use(Use id, Index place) { return id << 32 | static_cast<Use>(place); }
__device__ Use id_in(Use use) { return use >> 32; }
__device__ Index place_in(Use use) { return static_cast<Index>(use & 0xFFFFFFFF); }

/// The first i from `begin` to `end` whose sorted(i) is at least `use`, or `end`.
template <class Sorted>
__device__ Index search(const Sorted& sorted, Index begin, Index end, Use use) {
  while (begin < end) {
    const Index middle = (begin + end) >> 1;
    if (sorted(middle) < use) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// Each client's uses, by a merge sort in which a thread finds one use's place in each of sixteen
/// sorted runs. That needs no barrier, and 100,000 ids take five launches.
const Use* sort_uses(Context& context, const EmbeddingShape& s, const std::int32_t* ids) {
  const Use* from = nullptr;
  for (Index run = 1, pass = 0; from == nullptr || run < s.count; run *= 16, ++pass) {
    Use* to =
        context.scratch<Use>(pass % 2 == 0 ? Scratch::first : Scratch::second, s.clients * s.count);
    for_each(context, s.clients, s.count, [=] __device__(Index client, Index i) {
      const auto use_at = [&](Index at) {
        if (from != nullptr) return from[client * s.count + at];
        const Index id = ids[client * s.count + at];
        const bool counts = id >= 0 && id < s.vocabulary && id != s.padding;
        return make_use(counts ? static_cast<Use>(id) : no_gradient, at);
      };
      const Use use = use_at(i);
      const Index first = i & -(16 * run);
      const Index end = std::min(first + 16 * run, s.count);
      Index place = first;
      for (Index begin = first; begin < end; begin += run) {
        place += search(use_at, begin, std::min(begin + run, end), use) - begin;
      }
      to[client * s.count + place] = use;
    });
    from = to;
  }
  return from;
}

/// One column of one client's dy, in the order of its sorted uses.
struct SortedColumn {
  const Use* uses;
  const float* dy;
  Index count, size;

  __device__ SortedColumn of(Index client, Index column) const {
    return {uses + client * count, dy + client * count * size + column, count, size};
  }
  __device__ Use operator()(Index i) const { return uses[i]; }
  __device__ bool begins_an_id(Index i) const {
    return i == 0 || id_in(uses[i - 1]) != id_in(uses[i]);
  }
  /// Where the uses of i's id end, or else `limit`.
  __device__ Index end_of_id(Index i, Index limit) const {
    return search(*this, i + 1, std::min(limit, count), make_use(id_in(uses[i]) + 1, 0));
  }
  /// Of the uses from i to end_of_id(i, limit).
  __device__ float sum(Index i, Index limit) const {
    const Index end = end_of_id(i, limit);
    float total = 0;
#pragma unroll 4
    for (; i < end; ++i) total += dy[place_in(uses[i]) * size];
    return total;
  }
};

// A common id would make one thread's sum long. So the sorted uses are cut into chunks, and the
// part of an id that runs on into a later chunk is added up beforehand.
void embedding_backward(Context& context, const EmbeddingBackward& op) {
  const EmbeddingShape s = op.shape;
  const GradientTarget target = op.d_weight;
  if (target.data == nullptr) return;
  context.narrow(s.count);
  if (!target.accumulate) {
    const Index size = s.vocabulary * s.size;
    for_each(context, s.clients, ceil_div(size, 4), [=] __device__(Index client, Index quad) {
      store(target.of(client) + 4 * quad, Quad{}, size - 4 * quad);
    });
  }

  const SortedColumn all{sort_uses(context, s, op.ids), op.dy, s.count, s.size};
  int shift = 4;  // A chunk is about the square root of the count.
  while (Index{1} << 2 * shift < s.count) ++shift;
  const Index chunks = ceil_div(s.count, Index{1} << shift);
  float* run_on = context.scratch(Scratch::partial_sums, s.clients * chunks * s.size);

  const Divisor<Index> by_chunks(chunks);
  for_each(context, s.clients * chunks, s.size, [=] __device__(Index line, Index column) {
    const auto [client, chunk] = by_chunks.divide(line);
    const SortedColumn sorted = all.of(client, column);
    const Index i = chunk << shift;
    if (sorted.begins_an_id(i) || id_in(sorted(i)) == no_gradient) return;
    run_on[line * s.size + column] = sorted.sum(i, (chunk + 1) << shift);
  });

  const Divisor<Index> by_count(s.count);
  for_each(context, s.clients * s.count, s.size, [=] __device__(Index line, Index column) {
    const auto [client, i] = by_count.divide(line);
    const SortedColumn sorted = all.of(client, column);
    const Use id = id_in(sorted(i));
    if (!sorted.begins_an_id(i) || id == no_gradient) return;
    Index chunk = (i >> shift) + 1;
    float total = sorted.sum(i, chunk << shift);
    for (const Index end = sorted.end_of_id(i, s.count); chunk << shift < end; ++chunk) {
      total += run_on[(client * chunks + chunk) * s.size + column];
    }
    target.put(client, static_cast<Index>(id) * s.size + column, total);
  });
}

}  // namespace

void provide_embedding(Backend& backend, Context& context) {
  provide(backend, context, read_tokens, embedding_forward, embedding_backward);
}

}  // namespace fedengine::kernels::cuda
