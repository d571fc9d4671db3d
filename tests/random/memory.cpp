// The arrays, plane operations and atomics of a random kernel. An array is filled when it is
// declared, and barriers part each write of shared memory from the reads around it.
#include "tests/random/statements.hpp"

namespace kiln::test {

using ir::Op;
using ir::Space;
using ir::Type;

Statements::Statements(Dice& dice, Writer& writer, Expressions& expressions)
    : dice_(dice), writer_(writer), expressions_(expressions),
      units_(static_cast<int>(writer.builder().cube_dim().count())),
      entropy_(writer.scalar_parameter(Scalar(dice.below(100), index_type))) {
  for (int i = 0; i < 2; ++i) {
    writer.scalar_parameter(dice.scalar(expressions.some_type().dtype));
    auto [type, op] = choose_atomic();
    type.space = Space::Out;
    const Bytes zeros(accumulator_length * bytes_of(type));
    accumulators_.push_back({.op = op, .array = writer.tensor_parameter(type, zeros)});
  }
}

std::vector<Term> Statements::places(Space space) const {
  return writer_.visible([&](Type type) { return type.space == space; });
}

Term Statements::position(Op op, Axis axis) {
  return writer_.add(op, {}, {.attributes = {static_cast<std::int64_t>(axis)}});
}

void Statements::use_local_array() {
  std::vector<Term> arrays = places(Space::Local);
  if (arrays.empty() || dice_.one_in(4)) {
    const Type type = expressions_.some_type();
    arrays = {writer_.add(Op::Local, {}, {.type = type, .attributes = {local_length}})};
    for (int i = 0; i < local_length; ++i) {
      writer_.add(Op::Store,
                  {arrays[0], writer_.constant(i, index_type), expressions_.value(type)});
    }
  }
  const Term array = dice_.pick(arrays);
  if (dice_.one_in(2)) {
    writer_.add(Op::Store, {array, expressions_.subscript(local_length),
                            expressions_.value(type_of(array).element())});
  }
  writer_.add(Op::Load, {array, expressions_.subscript(local_length)});
}

void Statements::fill_shared_array(const Rules& rules) {
  const std::vector<Term> arrays = places(Space::Shared);
  const bool is_new = arrays.empty() || !dice_.one_in(3);
  const bool accumulates = is_new && dice_.one_in(3);
  auto [type, op] = choose_atomic();
  if (!accumulates) {
    type = expressions_.some_type();
    type.lanes = std::min(type.lanes, 4); // So that a kernel's arrays fit any GPU.
  }
  const Term array = is_new ? writer_.add(Op::Shared, {}, {.type = type, .attributes = {units_}})
                            : dice_.pick(arrays);
  if (!is_new || rules.loops > 0) {
    writer_.add(Op::Barrier, {});
  }
  type = type_of(array).element();
  const Term first = accumulates
                         ? writer_.add(Op::Splat, {writer_.constant(1, type.dtype)}, {.type = type})
                         : expressions_.value(type);
  writer_.add(Op::Store, {array, position(Op::UnitPos), first});
  writer_.add(Op::Barrier, {});
  if (accumulates) {
    accumulate({.op = op, .array = array});
    writer_.add(Op::Barrier, {});
  }
  read_shared_array();
}

void Statements::read_shared_array() {
  if (const std::vector<Term> arrays = places(Space::Shared); !arrays.empty()) {
    writer_.add(Op::Load, {dice_.pick(arrays), expressions_.subscript(units_)});
  }
}

void Statements::read_other_cube() {
  const std::vector<Term> arrays = places(Space::Shared);
  const auto cubes = static_cast<int>(writer_.builder().cluster_dim().count());
  if (arrays.empty() || cubes == 1) {
    return read_shared_array();
  }
  writer_.add(Op::ClusterBarrier, {});
  const Term remote = writer_.add(Op::Remote, {dice_.pick(arrays), expressions_.subscript(cubes)});
  writer_.add(Op::Load, {remote, expressions_.subscript(units_)});
  writer_.add(Op::ClusterBarrier, {});
}

void Statements::use_plane() {
  const Op op = dice_.pick({Op::Shuffle, Op::ShuffleXor, Op::ShuffleUp, Op::ShuffleDown, Op::Ballot,
                            Op::Elect, Op::PlaneBarrier, Op::UnitPos, Op::CubeCount});
  if (op == Op::UnitPos || op == Op::CubeCount) {
    position(op, static_cast<Axis>(dice_.below(4)));
  } else if (op == Op::Ballot) {
    writer_.add(op, {expressions_.condition()});
  } else if (op == Op::Elect || op == Op::PlaneBarrier) {
    writer_.add(op, {});
  } else {
    const Term by =
        dice_.one_in(2) ? writer_.constant(dice_.below(40), i32) : expressions_.subscript(40);
    writer_.add(op, {expressions_.value(expressions_.some_type()), by});
  }
}

std::pair<Type, Op> Statements::choose_atomic() {
  const auto dtype = dice_.pick<StorageType>({i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64});
  Op op = kind_of(dtype) == Kind::Int ? dice_.pick({Op::AtomicAdd, Op::AtomicMin, Op::AtomicMax,
                                                    Op::AtomicAnd, Op::AtomicOr, Op::AtomicXor})
                                      : dice_.pick({Op::AtomicMin, Op::AtomicMax});
  if (dtype == u32 && dice_.one_in(2)) {
    op = dice_.pick({Op::AtomicIncrement, Op::AtomicDecrement});
  } else if ((dtype == f32 || dtype == f64) && dice_.one_in(2)) {
    op = Op::AtomicAdd;
  }
  return {{.dtype = dtype, .lanes = op == Op::AtomicAdd ? dice_.pick({1, 2, 4}) : 1}, op};
}

void Statements::accumulate(const Accumulator& accumulator) {
  const auto& [op, array] = accumulator;
  const Type type = type_of(array).element();
  Term amount;
  if (op == Op::AtomicIncrement || op == Op::AtomicDecrement) {
    amount = writer_.constant(6, u32);
  } else if (op == Op::AtomicAdd && kind_of(type.dtype) == Kind::Float) {
    // Sums of small whole numbers are exact, so their order does not matter.
    amount = expressions_.cast(expressions_.value({.dtype = i8, .lanes = type.lanes}), type.dtype);
  } else {
    amount = expressions_.value(type);
  }
  const bool is_shared = type_of(array).space == Space::Shared;
  const Term at = expressions_.subscript(accumulator_length);
  const MemoryScope scope =
      dice_.pick({MemoryScope::Device, is_shared ? MemoryScope::Cube : MemoryScope::System});
  writer_.add(op, {array, at, amount}, {.attributes = {dice_.below(4), std::int64_t(scope)}});
}

} // namespace kiln::test
