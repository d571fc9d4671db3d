// Checks a launch against the device's limits, packs its scalars, and queues it.
#include "runtime/src/device/launch.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/evaluate.hpp"
#include "ir/src/ops/op_table.hpp"
#include "ir/src/ops/window.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"
#include "runtime/src/memory/storage.hpp"
#include "runtime/src/memory/tensor_map.hpp"

#include <kiln/ir/quote.hpp>
#include <kiln/runtime/profile.hpp>
#include <kiln/runtime/scalar_state.hpp>

namespace kiln {

Grid Grid::covering(std::int64_t count, std::int64_t units) {
  if (count < 0 || units < 1) {
    fail(ErrorKind::InvalidLaunch, "cannot cover {} units with cubes of {}", count, units);
  }
  return {count == 0 ? 0 : ((count - 1) / units) + 1, units};
}

namespace detail {
namespace {

[[noreturn]] void refuse_extent(const Request& request, std::string_view what, std::int64_t asked,
                                std::int64_t least, std::int64_t most) {
  fail(ErrorKind::InvalidLaunch, request.location,
       "kernel {} asks for {} {}, and the device takes {} to {}", quote(request.kernel), asked,
       what, least, most);
}

void check_cluster(const Request& request, const Target& target) {
  target.require(Feature::Clusters, request.location);
  const Dim3 cubes = request.grid.cubes();
  const Dim3 cluster = request.grid.cluster();
  const std::int64_t most = target.max_cubes_per_cluster;
  const auto [least_extent, most_extent] = std::minmax({cluster.x, cluster.y, cluster.z});
  if (least_extent < 1 || most_extent > most || cluster.count() > most) {
    fail(ErrorKind::InvalidLaunch, request.location,
         "kernel {} asks for clusters of {}x{}x{} cubes, and the device takes 1 to {} in all",
         quote(request.kernel), cluster.x, cluster.y, cluster.z, most);
  }
  if (cubes.x % cluster.x != 0 || cubes.y % cluster.y != 0 || cubes.z % cluster.z != 0) {
    fail(ErrorKind::InvalidLaunch, request.location,
         "the {}x{}x{} cubes of kernel {} make no whole clusters of {}x{}x{}; round them up",
         cubes.x, cubes.y, cubes.z, quote(request.kernel), cluster.x, cluster.y, cluster.z);
  }
}

std::string name_tensor(const Program& program, std::size_t argument) {
  const std::string& name =
      program.function()[program.signature().tensors[argument].parameter].name;
  return name.empty() ? std::to_string(argument) : quote(name);
}

void check_layout(const Program& program, const Request& request, std::size_t argument) {
  const Tensor& tensor = *request.tensors[argument];
  const TensorSlot& slot = program.signature().tensors[argument];
  if (slot.aligned_lanes > 1 && !allows_vector(tensor, slot.aligned_lanes)) {
    fail(ErrorKind::InvalidLaunch, request.location,
         "kernel {} moves its tensor {} in aligned vectors of {}, but it is {}; pass one whose "
         "widest_vector is at least that",
         quote(request.kernel), name_tensor(program, argument), slot.aligned_lanes,
         describe(tensor));
  }
  if (slot.layouts == Layouts::Strided) {
    if (const std::optional<int> axis = last_axis_not_dense(tensor, slot.strided_axes)) {
      fail(ErrorKind::InvalidLaunch, request.location,
           "kernel {} subscripts its tensor {} as if axis {} were dense, but it is {} {} with "
           "strides {}; find offsets with stride({}) too, or pass a copy",
           quote(request.kernel), name_tensor(program, argument), *axis, name_of(tensor.dtype()),
           to_string(tensor.shape()), to_string(tensor.strides()), *axis);
    }
  } else if (slot.layouts != Layouts::Any && !tensor.is_contiguous() &&
             (slot.layouts == Layouts::Contiguous || Access::reach(tensor).begin != 0)) {
    fail(ErrorKind::InvalidLaunch, request.location,
         "kernel {} subscripts its tensor {} as if it were contiguous, but it is {}; find offsets "
         "with stride(), or pass a contiguous tensor",
         quote(request.kernel), name_tensor(program, argument), describe(tensor));
  }
}

void check_window(const Program& program, const Request& request, const MapSlot& map) {
  const Tensor& tensor = *request.tensors[map.argument];
  int axis = 0;
  for (const WindowAxis& along : map.window) {
    const std::int64_t extent = tensor.shape()[++axis];
    if (output_extent(along, extent) == 0) {
      fail(ErrorKind::InvalidLaunch, request.location,
           "kernel {} cannot slide its filter over its tensor {}, which is {}: axis {} has {} "
           "elements with its padding, and the filter spans {}; pad it more",
           quote(request.kernel), name_tensor(program, map.argument), describe(tensor), axis,
           extent + along.padding_before + along.padding_after, last_offset(along) + 1);
    }
  }
}

void check_maps(const Program& program, const Request& request) {
  for (const MapSlot& map : program.signature().maps) {
    const Tensor& tensor = *request.tensors[map.argument];
    const std::string_view obstacle =
        std::cmp_equal(tensor.rank(), map.box.size() + map.window.size())
            ? (map.is_stored ? obstacle_to_store : obstacle_to_map)(tensor)
            : "the map's box has another rank";
    if (!obstacle.empty()) {
      fail(ErrorKind::InvalidLaunch, request.location,
           "kernel {} cannot map its tensor {}, which is {}: {}; ask allows_tma_{} first",
           quote(request.kernel), name_tensor(program, map.argument), describe(tensor), obstacle,
           map.is_stored ? "store" : "load");
    }
    check_window(program, request, map);
  }
}

FastDivisor divisor_for(const Tensor& tensor, int axis) {
  const int lanes = axis == tensor.rank() - 1 ? tensor.vector_size() : 1;
  return FastDivisor(std::max<std::int64_t>(in_vectors(tensor.shape()[axis], lanes), 1));
}

} // namespace

std::int64_t fact_about(const Tensor& tensor, Op fact, int axis) {
  switch (fact) {
  case Op::Len: return in_vectors(tensor.size(), tensor.vector_size());
  case Op::BufferStart: return in_vectors(Access::reach(tensor).begin, tensor.vector_size());
  case Op::BufferLen: return in_vectors(Access::reach(tensor).size(), tensor.vector_size());
  case Op::Shape: return tensor.shape()[axis];
  case Op::Stride: return tensor.strides()[axis];
  case Op::ExtentMultiplier: return static_cast<std::int64_t>(divisor_for(tensor, axis).multiplier);
  case Op::ExtentShift: return divisor_for(tensor, axis).shift;
  default: unhandled(fact);
  }
}

void check_grid(const Request& request, const Target& target) {
  const Dim3 units = request.grid.units();
  const Dim3 cubes = request.grid.cubes();
  const auto check = [&](const char* what, std::int64_t asked, std::int64_t least,
                         std::int64_t most) {
    if (asked < least || asked > most) {
      refuse_extent(request, what, asked, least, most);
    }
  };
  check("cubes along x", cubes.x, 0, target.max_cubes.x);
  check("cubes along y", cubes.y, 0, target.max_cubes.y);
  check("cubes along z", cubes.z, 0, target.max_cubes.z);
  check("units along x", units.x, 1, target.max_units.x);
  check("units along y", units.y, 1, target.max_units.y);
  check("units along z", units.z, 1, target.max_units.z);
  if (units.count() > target.max_units_per_cube) {
    fail(ErrorKind::InvalidLaunch, request.location,
         "kernel {} asks for {} units in a cube, and the limit is {}", quote(request.kernel),
         units.count(), target.max_units_per_cube);
  }
  if (request.grid.cluster() != Dim3{}) {
    check_cluster(request, target);
  }
}

bool fits_32_bit_indices(const Request& request) {
  const std::int64_t cubes = request.grid.cubes().count();
  bool all_fit =
      fits_32_bit_index(cubes) && fits_32_bit_index(cubes * request.grid.units().count());
  for (const Tensor* tensor : request.tensors) {
    all_fit = all_fit && Access::fits_32_bit_indices(*tensor);
  }
  for (const Scalar* scalar : request.scalars) {
    all_fit = all_fit && (scalar->dtype() != index_type ||
                          fits_32_bit_index(static_cast<std::int64_t>(scalar->bits())));
  }
  return all_fit;
}

void refuse_shared_scratch() {
  fail(ErrorKind::InvalidLaunch, "a kernel is given the stream's scratch twice; call scratch once "
                                 "for all its words, and pass slices of that");
}

bool has_overlapping_output(std::span<const Tensor* const> tensors, std::span<const Space> spaces) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    for (std::size_t j = 0; j < i; ++j) {
      if ((spaces[i] == Space::Out || spaces[j] == Space::Out) &&
          Access::addresses(*tensors[i]).meets(Access::addresses(*tensors[j]))) {
        if (Access::storage(*tensors[i])->is_scratch()) {
          refuse_shared_scratch();
        }
        return true;
      }
    }
  }
  return false;
}

void launch(const Stream& stream, Program& program, const Request& request) {
  StreamState& state = Access::state(stream);
  const Signature& signature = program.signature();
  for (std::size_t i = 0; i < request.tensors.size(); ++i) {
    check_layout(program, request, i);
  }
  state.prepare(request.tensors);
  if (request.grid.cubes().count() == 0) {
    return;
  }
  check_maps(program, request);
  if (program.compiler().has_only_bundles() && program.is_missing()) {
    program.compiler().refuse(program.function().header, request.location);
  }

  ScalarState scalars;
  for (const ScalarSlot& slot : signature.scalars) {
    const std::uint64_t bits = slot.op == Op::Parameter
                                   ? request.scalars[slot.argument]->bits()
                                   : static_cast<std::uint64_t>(fact_about(
                                         *request.tensors[slot.argument], slot.op, slot.axis));
    scalars.push_bits(bits, slot.dtype);
  }
  InlineVector<PlacedTensor, 16> tensors;
  std::ranges::transform(request.tensors, tensors.grow(request.tensors.size()),
                         [](const Tensor* tensor) { return PlacedTensor::of(*tensor); });
  submit(state, &program,
         {.cubes = request.grid.cubes(), .tensors = tensors.span(), .scalars = scalars.bytes()});
}

void submit(StreamState& stream, Program* program, Launch launch) {
  if (PlanRecorder* const recorder = stream.recorder()) {
    return recorder->add_step(program, launch);
  }
  Queue& queue = stream.queue();
  launch.is_captured = queue.captures_launches();
  if (launch.is_captured) {
    for (const PlacedTensor& tensor : launch.tensors) {
      queue.keep_with_capture(tensor.storage());
    }
  }
  if (program == nullptr) {
    const auto [layout, owner, address] = launch.tensors.front();
    return queue.fill(address, std::byte{0}, bytes_for(layout->dtype(), layout->shape()));
  }
  const ProfileRange range(program->function().header.name);
  queue.launch(*program, launch);
}

Program* program_of(const Plan::Step& step) {
  return step.kernel ? &Access::program(*step.kernel) : nullptr;
}

void launch_steps(StreamState& stream, std::span<const Plan::Step> steps, FindMemory find_memory) {
  for (const Plan::Step& step : steps) {
    InlineVector<PlacedTensor, 16> tensors;
    PlacedTensor* next = tensors.grow(step.tensors.size());
    for (const Plan::Operand& operand : step.tensors) {
      const Tensor& owner = find_memory(operand);
      const Address address = owner.address() + static_cast<Address>(operand.offset);
      if (!Access::storage(owner)->addresses().holds(Access::addresses(operand.view, address))) {
        fail(ErrorKind::InvalidArgument, "a plan's view, {}, leaves the memory of its argument, {}",
             describe(operand.view), describe(owner));
      }
      *next++ = {.layout = &operand.view, .owner = &owner, .address = address};
    }
    submit(stream, program_of(step),
           {.cubes = step.cubes, .tensors = tensors.span(), .scalars = step.scalars});
  }
}

} // namespace detail
} // namespace kiln
