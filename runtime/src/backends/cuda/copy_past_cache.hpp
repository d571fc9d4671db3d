// A host copy whose result only the GPU will read.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace kiln::detail::cuda {

/// `to` is aligned to a cache line. `memcpy` would first read each line that it writes, and stall
/// at each page, where the processor stops prefetching.
inline void copy_past_cache(std::byte* to, std::span<const std::byte> from) {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t line = 64;
  constexpr std::size_t page = 4096;
  constexpr std::size_t group = 4 * page; // These are read side by side, as the next are fetched.
  for (; done + (2 * group) <= from.size(); done += group) {
    for (std::size_t first = done; first < done + page; first += line) {
      for (std::size_t at = first; at < first + group; at += page) {
        __builtin_prefetch(&from[at + group], 0, 2);
        for (std::size_t part = at; part < at + line; part += sizeof(__m128i)) {
          _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                           _mm_loadu_si128(reinterpret_cast<const __m128i*>(&from[part])));
        }
      }
    }
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from.data() + done, from.size() - done);
}

} // namespace kiln::detail::cuda
