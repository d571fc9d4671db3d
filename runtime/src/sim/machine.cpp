// Sets up the state of a launch.
#include "runtime/src/sim/machine.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/text/quote.hpp"
#include "runtime/src/access.hpp"

namespace kiln::detail::sim {

Code::Code(const Function& kernel, const Signature& layout)
    : function(kernel), signature(layout), first_row(kernel.instructions.size()) {
  walk(function, function.body, [&](ValueId id) {
    const Type type = function[id].type;
    if (type.space == Space::Value || type.space == Space::Var) {
      first_row[index_of(id)] = rows;
      rows += static_cast<std::size_t>(type.lanes);
    }
  });
}

Run::Run(const Launch& launch)
    : cubes(launch.cubes), scalars(launch.scalars.begin(), launch.scalars.end()) {
  for (const Tensor* tensor : launch.tensors) {
    const Reach reach = Access::reach(*tensor);
    tensors.push_back({.data = host_pointer(tensor->address()),
                       .begin = reach.begin / tensor->vector_size(),
                       .end = reach.end / tensor->vector_size()});
  }
}

Mask Registers::all_units() const {
  const std::int64_t remaining = function().header.cube_dim.count() - first_unit_;
  return ~Mask{0} >> std::max<std::int64_t>(plane_size - remaining, 0);
}

void Registers::copy(ValueId to, ValueId from, Mask mask) {
  for (int lane = 0; lane < function()[to].type.lanes; ++lane) {
    Row& target = row(to, lane);
    const Row& source = row(from, lane);
    if (mask == ~Mask{0}) {
      target = source;
    } else {
      for_each_unit(mask, [&](std::size_t unit) { target[unit] = source[unit]; });
    }
  }
}

void Registers::fault(ValueId id, std::size_t unit, std::string_view what) const {
  fail(ErrorKind::KernelFault, function()[id].location, "in kernel {}, unit {} of cube {} {}",
       quote(function().header.name), static_cast<std::size_t>(first_unit_) + unit, cube_.number,
       what);
}

} // namespace kiln::detail::sim
