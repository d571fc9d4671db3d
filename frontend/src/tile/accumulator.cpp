// Checks a product's factors, and moves values between an accumulator and tiles.
#include "frontend/src/tile/products.hpp"
#include "frontend/src/tile/shared_tile.hpp"
#include "ir/src/fail.hpp"
#include "ir/src/types/dtype_table.hpp"

#include <kiln/frontend/vectors.hpp>

namespace kiln {
namespace detail {
namespace {

struct FactorType {
  explicit FactorType(const Factor& factor)
      : shape(std::visit([](const auto& tile) { return tile.shape(); }, factor.tile)),
        dtype(std::visit([](const auto& tile) { return tile.dtype(); }, factor.tile)) {}

  TileShape shape;
  StorageType dtype;
};

ir::Builder builder_of_factor(const Factor& factor) {
  const auto* const shared = std::get_if<SharedTile>(&factor.tile);
  return shared != nullptr ? builder_of(*shared, factor.at)
                           : std::get<Tile>(factor.tile).data()->builder;
}

bool is_byte(StorageType dtype) { return dtype == i8 || dtype == u8; }

/// Throws unless the factors make a product of this shape, which adds up in this dtype.
void check_product(const Factor& a, const Factor& b, TileShape shape, StorageType dtype) {
  builder_of_factor(a); // It refuses a shared tile that is stale.
  builder_of_factor(b);
  const FactorType left(a);
  const FactorType right(b);
  if (left.shape.rows != shape.rows || right.shape.rows != shape.columns ||
      left.shape.columns != right.shape.columns) {
    fail(ErrorKind::InvalidKernel, a.at,
         "a product of {0}x{1} takes factors of {0}xK and {1}xK, not {2} and {3}; pass a right "
         "factor of KxN as b.transposed()",
         shape.rows, shape.columns, to_string(left.shape), to_string(right.shape));
  }
  if (left.dtype != right.dtype && !(is_fp8(left.dtype) && is_fp8(right.dtype)) &&
      !(is_byte(left.dtype) && is_byte(right.dtype))) {
    fail(ErrorKind::InvalidKernel, a.at,
         "cannot multiply tiles of {} and {}; convert one with cast", name_of(left.dtype),
         name_of(right.dtype));
  }
  if (kind_of(left.dtype) != Kind::Float && !is_byte(left.dtype)) {
    fail(ErrorKind::InvalidKernel, a.at,
         "a product takes floats, i8 or u8, not {}; convert the factors with cast",
         name_of(left.dtype));
  }
  if (dtype != sum_dtype(left.dtype) && (dtype != f64 || kind_of(left.dtype) != Kind::Float)) {
    fail(ErrorKind::InvalidKernel, a.at,
         "products of {} add up in {}, and this accumulator is of {}; give it that dtype",
         name_of(left.dtype), name_of(sum_dtype(left.dtype)), name_of(dtype));
  }
}

/// The team that made an accumulator, for one of its operations.
class SumHolders : public Holders {
public:
  SumHolders(const SumRegisters& sum, Location line)
      : Holders(sum.bands.front().value().builder(), line) {
    if (teams != sum.teams) {
      fail(ErrorKind::InvalidKernel, line,
           "the accumulator made at {} is held by another team, of {} units; make it in this one",
           to_string(sum.at), sum.teams.size);
    }
  }
};

} // namespace
} // namespace detail

using detail::SumHolders;
using detail::SumRegisters;

bool has_tensor_cores(const Target& target, StorageType factors, DotOptions options) {
  const int first_architecture = [&] {
    if (factors == bf16 || detail::is_byte(factors) || factors == f64 ||
        (factors == f32 && options.tf32)) {
      return 80;
    }
    if (detail::is_fp8(factors)) {
      return 89;
    }
    return factors == f16 ? 75 : std::numeric_limits<int>::max();
  }();
  return target.architecture >= first_architecture && options.fastest != DotInstruction::Fma;
}

StorageType sum_dtype(StorageType factors) {
  if (kind_of(factors) == Kind::Int) {
    return i32;
  }
  return factors == f64 ? f64 : f32;
}

Accumulator::Accumulator(const Scope& s, StorageType dtype, TileShape shape, DotOptions options,
                         Location at) {
  if (dtype != f32 && dtype != f64 && dtype != i32) {
    fail(ErrorKind::InvalidKernel, at, "an accumulator is of f32, f64 or i32, not {}",
         name_of(dtype));
  }
  const detail::Holders holders(s.builder(), at);
  sum_ = std::make_shared<const SumRegisters>(holders, dtype, shape, options);
  TileSum(TileTeam::Plane, sum_->bands).expand_clear(holders.s);
}

Accumulator::Accumulator(const Tile& initial, DotOptions options, Location at)
    : Accumulator(detail::holders_of(initial, at).s, initial.dtype(), initial.shape(), options,
                  at) {
  set({initial, at});
}

TileShape Accumulator::shape() const { return sum_->shape; }

StorageType Accumulator::dtype() const { return sum_->dtype; }

void Accumulator::add_dot_async(const detail::Factor& a, const detail::Factor& b) const {
  const SumHolders holders(*sum_, a.at);
  holders.context.require_whole_team("a product", a.at);
  detail::check_product(a, b, shape(), dtype());
  multiply(holders, *sum_, a, b, detail::SumUpdate::Add);
}

void Accumulator::add_dot(const detail::Factor& a, const detail::Factor& b) const {
  add_dot_async(a, b);
  SumHolders(*sum_, a.at).context.await_products(sum_->bands);
}

Accumulator dot_async(const detail::Factor& a, const detail::Factor& b, DotOptions options) {
  const detail::Holders holders(detail::builder_of_factor(a), a.at);
  holders.context.require_whole_team("a product", a.at);
  const detail::FactorType left(a);
  const TileShape shape{left.shape.rows, detail::FactorType(b).shape.rows};
  const StorageType dtype = sum_dtype(left.dtype);
  detail::check_product(a, b, shape, dtype);
  const auto sum = std::make_shared<const SumRegisters>(holders, dtype, shape, options);
  multiply(holders, *sum, a, b, detail::SumUpdate::Overwrite);
  return Accumulator(sum);
}

Tile Accumulator::get(Location at) const {
  const SumHolders holders(*sum_, at);
  return tile_of_elements(holders, shape(), sum_->layout(), sum_->elements(holders));
}

void Accumulator::set(const detail::TileOperand& value) const {
  const SumHolders holders(*sum_, value.location());
  const Tile tile = as_tile(holders, value, dtype());
  require_broadcast(holders, tile.shape(), shape(), "accumulator");
  if (tile.dtype() != dtype()) {
    fail(ErrorKind::InvalidKernel, holders.at,
         "an accumulator of {} cannot hold {}; convert the value with cast", name_of(dtype()),
         name_of(tile.dtype()));
  }
  sum_->assign(holders, elements_in(holders, tile, sum_->layout(), sum_->at));
}

Tile Accumulator::per_row(Scalar value, Location at) const {
  const SumHolders holders(*sum_, at);
  const detail::TileLayout layout{sum_->layout().rows, {1, {}}};
  return make_tile(holders, {shape().rows, 1}, layout,
                   std::vector(layout.rows.registers(), holders.s.constant(value, dtype())));
}

} // namespace kiln
