// Turns a fault record into an error in the simulator's words.
#include "runtime/src/cuda/faults.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/array_names.hpp"

#include <atomic>

namespace kiln::detail::cuda {

Faults::Site Faults::describe(const Function& function, const CheckSite& check) {
  const Instruction& instruction = function[check.instruction];
  Site site{check.subject, check.dtype, instruction.location, "", ""};
  if (check.subject == CheckSite::Subject::Assertion) {
    site.before = "fails the assertion " + quote(instruction.name);
  } else if (check.subject == CheckSite::Subject::Cube) {
    site.before = "reaches out of its cluster: cube";
  } else if (instruction.op == Op::Bounded) {
    site.before = "subscripts out of bounds: index";
  } else {
    const bool reads = instruction.op == Op::Load || instruction.op == Op::AtomicLoad;
    const ValueId array = instruction.operands[0];
    site.before = reads ? "reads out of bounds: index" : "writes out of bounds: index";
    site.after =
        " of " + name_array(function,
                            function[array].op == Op::Remote ? function[array].operands[0] : array);
  }
  return site;
}

FaultChannel Faults::add_kernel(const Function& function, const std::vector<CheckSite>& checks) {
  Kernel kernel{.name = function.header.name, .sites = {}};
  for (const CheckSite& check : checks) {
    kernel.sites.push_back(describe(function, check));
  }
  const std::scoped_lock lock(mutex_);
  kernels_.push_back(std::move(kernel));
  return {.record = &record_, .kernel = static_cast<std::uint32_t>(kernels_.size() - 1)};
}

void Faults::check() {
  const std::scoped_lock lock(mutex_);
  const std::uint32_t written = std::atomic_ref(record_.written).load(std::memory_order_acquire);
  if (written == record_.reported) {
    return;
  }
  const FaultRecord fault = record_;
  std::atomic_ref(record_.reported).store(written, std::memory_order_release);

  const Kernel& kernel = kernels_.at(fault.kernel);
  const Site& site = kernel.sites.at(fault.site - 1);
  std::string what = site.before;
  if (site.subject != CheckSite::Subject::Assertion) {
    const Scalar index = Scalar::from_bits(static_cast<std::uint64_t>(fault.index), site.dtype);
    what += fmt::format(" {}{} is not in [{}, {})", to_string(index), site.after, fault.start,
                        fault.start + fault.length);
  }
  fail(ErrorKind::KernelFault, site.location, "in kernel {}, unit {} of cube {} {}",
       quote(kernel.name), fault.unit, fault.cube, what);
}

} // namespace kiln::detail::cuda
