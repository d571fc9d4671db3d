// The words for each kind of check.
#include "runtime/src/device/fault_site.hpp"

#include "ir/src/ops/geometry.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/device/array_names.hpp"

namespace kiln::detail {

FaultSite::FaultSite(const Function& function, const CheckSite& check)
    : subject_(check.subject), dtype_(check.dtype),
      location_(function[check.instruction].location) {
  const Instruction& instruction = function[check.instruction];
  if (check.subject == CheckSite::Subject::Assertion) {
    before_ = "fails the assertion " + quote(instruction.name);
  } else if (check.subject == CheckSite::Subject::Divisor) {
    before_ = "divides by zero; test the divisor first";
  } else if (check.subject == CheckSite::Subject::Cube) {
    before_ = "reaches out of its cluster: cube";
  } else if (check.subject == CheckSite::Subject::Coordinate) {
    before_ = "starts a box too far away: the coordinate";
  } else if (instruction.op == Op::Bounded) {
    before_ = "subscripts out of bounds: index";
  } else {
    const bool reads = is_plain_load(instruction.op) || instruction.op == Op::AtomicLoad;
    const std::string_view verb = reads ? "reads" : "writes";
    before_ = fmt::format("{} out of bounds: index", is_access(instruction.op) ? verb : "reaches");
    after_ =
        " of " + name_array(function, declaration_of(function, instruction.operands[check.array]));
    ending_ =
        of_vector_starts(is_access(instruction.op) ? subscripts_covered(function, instruction) : 1);
  }
}

Error FaultSite::error(const std::string& kernel, const UnitFault& fault) const {
  std::string what = before_;
  if (subject_ != CheckSite::Subject::Assertion && subject_ != CheckSite::Subject::Divisor) {
    const Scalar index = Scalar::from_bits(static_cast<std::uint64_t>(fault.index), dtype_);
    what += fmt::format(" {}{} is not in [{}, {}){}", to_string(index), after_, fault.start,
                        fault.start + fault.length, ending_);
  }
  return {ErrorKind::KernelFault,
          fmt::format("in kernel {}, unit {} of cube {} {}", quote(kernel), fault.unit, fault.cube,
                      what),
          location_};
}

} // namespace kiln::detail
