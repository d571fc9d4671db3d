// The launch path, which is the same for every back end. It allocates nothing.
#pragma once

#include "runtime/src/device/backend.hpp"

#include <kiln/ir/op.hpp>
#include <kiln/ir/scalar.hpp>
#include <kiln/runtime/plan.hpp>

#include <llvm/ADT/STLFunctionalExtras.h>

#include <span>
#include <string_view>

namespace kiln::detail {

/// A launch as its caller wrote it.
struct Request {
  std::string_view kernel;
  const Grid& grid;
  /// Each in the order of the parameters.
  std::span<const Tensor* const> tensors;
  std::span<const Scalar* const> scalars;
  Location location;
  Specialization specialization = Specialization::Exact;
};

/// What `len`, `buffer_start`, `buffer_len`, `shape` or `stride` gives a kernel.
std::int64_t fact_about(const Tensor& tensor, ir::Op fact, int axis);

/// Throws unless the target can run the grid.
void check_grid(const Request& request, const Target& target);

/// Whether a 32-bit index has room to spare for the grid, the tensors and the index scalars.
bool fits_32_bit_indices(const Request& request);

/// Whether a tensor whose space is `Out` may share memory with another.
bool has_overlapping_output(std::span<const Tensor* const> tensors,
                            std::span<const ir::Space> spaces);

/// Queues a program that was expanded for this request's variant.
void launch(const Stream& stream, Program& program, const Request& request);

/// Queues a launch that has been checked, or adds it to the stream's plan. The stream has prepared
/// its tensors. With no program, it fills one contiguous tensor with zeros.
void submit(StreamState& stream, Program* program, Launch launch);

/// Null for a fill.
Program* program_of(const Plan::Step& step);

/// Gives the tensor from whose first element an operand's offset counts. It must outlive the
/// launch.
using FindMemory = llvm::function_ref<const Tensor&(const Plan::Operand&)>;
void launch_steps(StreamState& stream, std::span<const Plan::Step> steps, FindMemory find_memory);

/// Each call of `Stream::scratch` gives the same memory.
[[noreturn]] void refuse_shared_scratch();

} // namespace kiln::detail
