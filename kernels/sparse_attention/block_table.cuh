// Says which page of a cache holds each page of a request.
#pragma once

#include "formats.cuh"

namespace qsa {

constexpr int kBlockTokens = 4;  // that are pooled into one key, and selected together

struct BlockTable {
  const int* entries;  // [requests][width]
  int requests, width, cache_pages;

  // Keys that no second row can want leave L2 first, so that lookups and outputs stay in it.
  __device__ __forceinline__ u64 policy_for(int rows) const {
    return rows > requests ? evict_normal_policy() : evict_first_policy();
  }

  // Gives -1 if the request, the index or the entry is out of range. With kEarly it may be called
  // before the PDL wait: it then leaves nothing in L1, and its answer is only a guess.
  template <bool kEarly = false>
  __device__ __forceinline__ int page(int request, u32 index) const {
    int found = -1;
    if (u32(request) < requests && index < width) {
      const int* entry = entries + (size_t(request) * width + index);
      found = kEarly ? __ldcg(entry) : *entry;
    }
    return u32(found) < cache_pages ? found : -1;
  }
};

}  // namespace qsa
