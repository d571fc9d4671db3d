// Mbarriers, named barriers, and the order of launches.
#include "ir/src/fail.hpp"
#include "ir/src/function/expansion.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln {
namespace {

void come_by_name(const Scope& s, ir::Op op, const detail::Term& number, int units) {
  constexpr std::int64_t last = 15;
  const Location at = number.location();
  const ir::Value value = number.expand(s.builder(), index_type);
  if (const std::optional<Scalar> known = s.builder().constant_of(value, at);
      known && (known->as<std::int64_t>() < 1 || known->as<std::int64_t>() > last)) {
    fail(ErrorKind::InvalidKernel, at, "a named barrier's number is from 1 to {}, not {}", last,
         known->as<std::int64_t>());
  }
  s.builder().append(op, {value}, {.attributes = {units}}, at);
}

} // namespace

void Mbarrier::arrive_expecting(std::int64_t bytes, Location at) const {
  element_.array().builder().append(ir::Op::MbarrierArrive, {element_.array(), element_.index()},
                                    {.attributes = {bytes}}, at);
}

void Mbarrier::arrive_expecting(const Int& bytes, Location at) const {
  element_.array().builder().append(ir::Op::MbarrierArrive,
                                    {element_.array(), element_.index(), bytes.value()}, at);
}

void Mbarrier::wait(Operand<Kind::Int> phase) const {
  const ir::Builder builder = element_.array().builder();
  builder.append(ir::Op::MbarrierWait,
                 {element_.array(), element_.index(), phase.expand(builder, index_type)},
                 phase.location());
}

Mbarrier Mbarrier::of_cube(Operand<Kind::Int> cube) const {
  const ir::Builder builder = element_.array().builder();
  const ir::Value remote = builder.append(
      ir::Op::Remote, {element_.array(), cube.expand(builder, index_type)}, cube.location());
  return Mbarrier(detail::Element(remote, {element_.index(), cube.location()}));
}

Mbarriers::Mbarriers(const Scope& s, int count, int arrivals, const std::string& name, Location at)
    : words_(s.shared(u64, count, {.name = name}, at)) {
  const Attribution attribution(s.builder(), at);
  s.if_(s.unit_pos() == 0, [&] {
    for (const Int i : s.range(count)) {
      s.builder().append(ir::Op::MbarrierInit, {words_.value(), i.value()},
                         {.attributes = {arrivals}});
    }
  });
}

void named_barrier(const Scope& s, Operand<Kind::Int> number, int units) {
  come_by_name(s, ir::Op::NamedBarrier, number, units);
}

void named_arrive(const Scope& s, Operand<Kind::Int> number, int units) {
  come_by_name(s, ir::Op::NamedArrive, number, units);
}

void await_previous_launch(const Scope& s, Location at) {
  s.builder().append(ir::Op::AwaitPrevious, {}, at);
}

void allow_next_launch(const Scope& s, Location at) {
  s.builder().append(ir::Op::AllowNext, {}, at);
}

} // namespace kiln
