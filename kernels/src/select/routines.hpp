// The three routines that sort and select. Each takes matrices of [rows, length].
#pragma once

#include "kernels/src/select/keys.hpp"

#include <kiln/kernels/select.hpp>

namespace kiln::detail::selection {

/// Positions are u32.
inline constexpr std::int64_t most_length = (std::int64_t{1} << 31) - 1;

/// Rows, or those of their elements that are left.
struct Candidates {
  Tensor values;
  /// The u32 position that each had at first, unless nothing has moved.
  std::optional<Tensor> indices{};
};

enum class Order : std::uint8_t { Ascending, Descending };

inline constexpr std::int64_t most_network_length = 4096;
/// Sorts each row in registers, and writes as many of its first elements as `out` has room for.
void launch_network(const Stream& stream, const Candidates& rows, Order order,
                    const ops::Ranked& out);

/// Sorts rows of any length by the lowest `bits` of their keys.
void launch_radix_sort(const Stream& stream, const Tensor& rows, Order order, int bits,
                       const ops::Ranked& out);

/// Keeps the `k` greatest of each chunk of each row, in their order. `k` is at most
/// `most_network_length`.
Candidates launch_filter(const Stream& stream, const Candidates& rows, std::int64_t k);

/// Takes one of the two sorts. No key has more than `bits`, and the indices of `out` are any
/// integers.
void sort_rows(const Stream& stream, const Tensor& rows, Order order, int bits,
               const ops::Ranked& out);

} // namespace kiln::detail::selection
