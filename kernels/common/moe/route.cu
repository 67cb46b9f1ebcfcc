// Top-k routing, softmax or grouped: one wave for a token, with its experts' keys in shared memory.
#include "kernels/common/moe/launch.hpp"
#include "kernels/common/moe/workgroup.cuh"

namespace ulpgate::kernels::moe {
namespace {

inline constexpr float kInfinity = __builtin_huge_valf();

// Keys order as their floats do. NaN comes below -Inf, and below it an expert that is dropped or taken.
inline constexpr u32 kUnavailable = 0;
inline constexpr u32 kNanKey = 1;

ULPGATE_DEVICE u32 key_of(float value) {
  const auto bits = __builtin_bit_cast(u32, value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return kNanKey;
  return bits > 0x80000000 ? ~bits : bits | 0x80000000;
}

ULPGATE_DEVICE float value_of(u32 key) {
  return __builtin_bit_cast(float, key >= 0x80000000 ? key & 0x7FFFFFFF : ~key);
}

// The instruction flushes subnormal results, so they are made as a square.
ULPGATE_DEVICE float exponential(float x) {
  const float power = x * 1.44269504088896341F;
  const bool is_tiny = power < -126;
  const float result = fast_exp2(is_tiny ? power / 2 : power);
  return is_tiny ? result * result : result;
}

// sigmoid(x) / e^shift. With a shift, scores that underflow still have a ratio.
ULPGATE_DEVICE float sigmoid(float x, float shift = 0) {
  return exponential(smaller(x, 0.0F) - shift) / (1 + exponential(-__builtin_fabsf(x)));
}

// Ranks the groups by the sum of their two highest keys, and makes the experts of the lower ones unavailable.
ULPGATE_DEVICE void drop_groups(const RouteArguments& a, u32* keys, u32* group_keys) {
  const int size = a.experts / a.groups;
  for (int group = own_lane(); group < a.groups; group += kLanes) {
    u32 first = kNanKey;
    u32 second = kNanKey;
    // Each lane starts at its own place, and so in its own bank.
    for (int i = 0, place = group % size; i < size; ++i, place = place + 1 == size ? 0 : place + 1) {
      const u32 key = keys[group * size + place];
      second = larger(second, smaller(first, key));
      first = larger(first, key);
    }
    group_keys[group] = key_of(value_of(first) + value_of(second));
  }
  __syncthreads();
  for (int group = own_lane(); group < a.groups; group += kLanes) {
    int ahead = 0;
    for (int other = 0; other < a.groups; ++other) {
      ahead += group_keys[other] > group_keys[group] || (group_keys[other] == group_keys[group] && other < group);
    }
    for (int i = 0; i < size && ahead >= a.kept_groups; ++i) keys[group * size + i] = kUnavailable;
  }
  __syncthreads();
}

// Lane i returns the expert with the i-th highest key. A lane reads and writes only its own keys.
ULPGATE_DEVICE int take_highest(const RouteArguments& a, u32* keys) {
  int taken = 0;
  for (int round = 0; round < a.topk; ++round) {
    u32 best = kUnavailable;
    int best_id = a.experts;
    for (int id = own_lane(); id < a.experts; id += kLanes) {
      if (keys[id] > best) {
        best = keys[id];
        best_id = id;
      }
    }
    const u32 highest = wave_max(best);
    const auto winner = static_cast<int>(~wave_max(best == highest ? ~best_id : 0));
    if (winner % kLanes == own_lane()) keys[winner] = kUnavailable;
    if (round == own_lane()) taken = winner;
  }
  return taken;
}

// `logit` is that of the lane's expert, and -Inf in the lanes that have none.
ULPGATE_DEVICE float weight_of(const RouteArguments& a, const float* logits, float logit) {
  const float top = lanes_max(logit);
  if (a.is_grouped) {
    const float score = sigmoid(logit, a.renormalizes ? smaller(top, 0.0F) : 0);
    const float total = lanes_sum(score);
    return (a.renormalizes ? score / total : score) * a.scale;
  }
  const float score = exponential(logit - top);
  float part = a.renormalizes ? score : 0;
  for (int id = own_lane(); id < a.experts && !a.renormalizes; id += kLanes) part += exponential(logits[id] - top);
  return score / lanes_sum(part);
}

ULPGATE_DEVICE void route_token(const RouteArguments& a, u32* keys) {
  const int lane = own_lane();
  const float* logits = a.logits + int64_t{block_index()} * a.experts;
  for (int id = lane; id < a.experts; id += kLanes) {
    keys[id] = key_of(a.is_grouped ? sigmoid(logits[id]) + a.bias[id] : logits[id]);
  }
  __syncthreads();
  if (a.is_grouped) drop_groups(a, keys, keys + a.experts);

  const int id = take_highest(a, keys);
  const float weight = weight_of(a, logits, lane < a.topk ? logits[id] : -kInfinity);
  int place = 0;
  for (int other = 0; other < a.topk; ++other) place += shuffle(id, other) < id ? 1 : 0;
  const int64_t first = int64_t{block_index()} * (a.topk + a.shared);
  if (lane < a.topk) {
    a.ids[first + place] = id;
    a.weights[first + place] = weight;
  }
  for (int i = lane; i < a.shared; i += kLanes) {
    a.ids[first + a.topk + i] = a.experts + i;
    a.weights[first + a.topk + i] = 1;
  }
}

__global__ __launch_bounds__(kLanes) void route_tokens(RouteArguments a) {
  int* spilled = static_cast<int*>(a.workspace) + int64_t{block_index()} * (a.experts + a.groups);
  with_table(a.experts > kMostSharedIds ? spilled : nullptr,
             [&](int* keys) { route_token(a, reinterpret_cast<u32*>(keys)); });
}

}  // namespace

int launch_route(const RouteArguments& arguments, void* stream) {
  if (arguments.tokens == 0) return 0;
  const size_t bytes = arguments.experts > kMostSharedIds ? 0 : route_table_bytes(arguments);
  route_tokens<<<static_cast<u32>(arguments.tokens), kLanes, bytes, static_cast<Stream>(stream)>>>(arguments);
  return launch_status();
}

}  // namespace ulpgate::kernels::moe
