// A general variant must serve every launch, so it is promised nothing.
#include "runtime/src/device/launch_form.hpp"

#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/layout.hpp"

namespace kiln::detail {
namespace {

constexpr std::int64_t most_units_in_a_cube = 1024;

bool shares_written_memory(std::span<const Tensor* const> tensors, std::span<const Space> spaces,
                           std::size_t i) {
  for (std::size_t j = 0; j < tensors.size(); ++j) {
    if (j != i && (spaces[i] == Space::Out || spaces[j] == Space::Out) &&
        Access::addresses(*tensors[i]).meets(Access::addresses(*tensors[j])) &&
        may_share_elements(*tensors[i], *tensors[j])) {
      return true;
    }
  }
  return false;
}

} // namespace

LaunchForm::LaunchForm(const Request& request, std::span<const Space> spaces) {
  const bool is_general = request.specialization == Specialization::General;
  const Dim3 cubes = request.grid.cubes();
  has_even_cubes = !is_general && cubes.x % 2 == 0 && cubes.x == cubes.count();
  has_many_cubes = is_general || cubes.count() > max_32_bit_index / most_units_in_a_cube;
  for (std::size_t i = 0; i < request.tensors.size(); ++i) {
    const Tensor& tensor = *request.tensors[i];
    if (is_general || tensor.size() == 0) {
      tensors.push_back({.lanes = 1});
      continue;
    }
    tensors.push_back({.lanes = static_cast<std::uint8_t>(widest_vector(tensor)),
                       .has_dense_rows = tensor.rank() > 0 && tensor.strides()[-1] == 1,
                       .is_mappable = allows_tma_load(tensor) &&
                                      std::ranges::all_of(tensor.shape(), fits_32_bit_index),
                       .is_aliased = shares_written_memory(request.tensors, spaces, i)});
  }
}

} // namespace kiln::detail
