// Keys are made from an element's bits, and selected by histograms of their digits.
#include "kernels/src/select/keys.hpp"

namespace kiln::detail::selection {
namespace {

constexpr int bin_bits = 11;
constexpr int bin_count = 1 << bin_bits;

/// Any greater magnitude is a NaN.
std::uint64_t greatest_number(StorageType dtype) {
  switch (dtype) {
  case StorageType::E4M3: return 0x7e;
  case StorageType::E5M2: return 0x7c;
  case StorageType::F16: return 0x7c00;
  case StorageType::BF16: return 0x7f80;
  case StorageType::F32: return 0x7f80'0000;
  default: return 0x7ff0'0000'0000'0000;
  }
}

std::uint64_t all_ones(StorageType dtype) { return ~std::uint64_t{0} >> (64 - key_bits(dtype)); }

} // namespace

Int key_of(const Number& x) {
  const StorageType dtype = x.dtype();
  if (dtype == boolean) {
    return cast(x, u32).as<Int>();
  }
  constexpr std::array<StorageType, 4> words{u8, u16, u32, u64};
  const StorageType word = words.at(std::countr_zero(size_of(dtype)));
  const Int bits = cast(reinterpret(x, word), word == u64 ? word : u32).as<Int>();
  const std::uint64_t sign = (all_ones(dtype) >> 1) + 1;
  if (kind_of(dtype) == Kind::Int) {
    return dtype == word ? bits : bits ^ sign;
  }
  const Int magnitude = bits & (sign - 1);
  return select(magnitude > greatest_number(dtype), all_ones(dtype),
                select(bits >= sign, sign - magnitude, sign + magnitude));
}

Int key_of(const Number& x, const Bool& is_descending) {
  const Int key = key_of(x);
  return key ^ (cast(is_descending, key.dtype()).as<Int>() * all_ones(x.dtype()));
}

Threshold find_threshold(Scope& s, StorageType dtype, const Int& bits, const Int& k,
                         const ForEachKey& for_each_key) {
  const int each = bin_count / static_cast<int>(s.cube_dim().count());
  const auto cubes = static_cast<int>(s.cluster_dim().count());
  const auto meet = [&] { cubes > 1 ? s.cluster_barrier() : s.barrier(); };
  // The first bin counts the greatest digit.
  const Shared<Int> bins = s.shared(u32, bin_count, {.name = "bins"});
  const Shared<Int> found = s.shared(u32, 3, {.name = "found"});
  const Int first_bin = s.unit_pos() * each;
  // The keys that are not yet settled are the 2^shift up to `high`.
  Var shift = cast(bits, u32);
  const auto span = [&] { return ~(~s.constant(0, dtype).as<Int>() << shift); };
  Var high = span();
  Var wanted = cast(k, u32);
  Var is_settled = Bool(s.constant(false, boolean));

  const auto settle_digit = [&] {
    const Int farthest = span();
    shift = max(shift, bin_bits) - bin_bits;
    for (int i = 0; i < each; ++i) {
      bins[first_bin + i] = 0;
    }
    s.barrier();
    for_each_key([&](const Int& key) {
      const Int below = wrapping_subtract(high, key);
      s.if_(below <= farthest, [&] { atomic_add(bins[cast(below >> shift, u32)], 1); });
    });
    meet();
    std::vector ends{Int(s.constant(0, u32))};
    for (int i = 0; i < each; ++i) {
      Var end = ends.back();
      for (int cube = 0; cube < cubes; ++cube) {
        end += cubes > 1 ? Int(bins.of_cube(cube)[first_bin + i]) : Int(bins[first_bin + i]);
      }
      ends.emplace_back(end);
    }
    const Int before = cube_exclusive_sum(ends.back());
    for (int i = 0; i < each; ++i) {
      s.if_((before + ends[i] < wanted) & (wanted <= before + ends[i + 1]), [&] {
        found[0] = cast(first_bin + i, u32);
        found[1] = wanted - before - ends[i];
        found[2] = ends[i + 1] - ends[i];
      });
    }
    meet();
    high -= cast(Int(found[0]), dtype).as<Int>() << shift;
    wanted = found[1];
    is_settled = wanted == found[2];
  };
  for ([[maybe_unused]] const Int pass : s.range(0, bits, bin_bits).unroll(1)) {
    s.if_(!is_settled, settle_digit);
  }
  return {high - span(), high, wanted};
}

} // namespace kiln::detail::selection
