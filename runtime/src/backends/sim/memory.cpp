// Lays out arrays, and gives a shadow to those that the kernel writes.
#include "runtime/src/backends/sim/memory.hpp"

#include <numeric>

namespace kiln::detail::sim {
namespace {

const std::byte* lowest_byte(const Array* array) { return array->vector(array->begin).data(); }

} // namespace

Gaps::Gaps(const Tensor& view) {
  const int lanes = view.vector_size();
  for (int axis = 0; axis < view.rank() && !view.is_contiguous(); ++axis) {
    const bool holds_vectors = axis == view.rank() - 1;
    const std::int64_t stride = std::abs(view.strides()[axis]) / (holds_vectors ? 1 : lanes);
    const std::int64_t extent = view.shape()[axis] / (holds_vectors ? lanes : 1);
    if (stride != 0 && extent > 1) {
      axes_.emplace_back(stride, extent);
    }
  }
  std::ranges::sort(axes_);
  std::int64_t covered = 1; // By the axes of smaller stride.
  for (const auto& [stride, extent] : axes_) {
    if (stride < covered) {
      axes_.clear();
      break;
    }
    covered += stride * (extent - 1);
  }
  std::ranges::reverse(axes_);
}

bool Gaps::contains(std::int64_t offset) const {
  for (const auto& [stride, extent] : axes_) {
    offset -= std::min(offset / stride, extent - 1) * stride;
  }
  return !axes_.empty() && offset != 0;
}

Memory::Memory(const Code& code, std::span<const Extent> tensors) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    add(code, code.signature.tensors[i].parameter, tensors[i]);
  }
  add_shadows(code);
}

Memory::Memory(const Code& code, Space space) {
  const bool is_shared = space == Space::Shared;
  bytes_.resize(is_shared ? code.signature.shared_bytes : code.signature.local_bytes);
  for (const ValueId id : is_shared ? code.shared_arrays : code.local_arrays) {
    const Instruction& declaration = code.function[id];
    const std::span bytes = std::span(bytes_).subspan(code.signature.position[index_of(id)],
                                                      array_bytes(code.function, declaration));
    written_.push_back(std::make_unique<Written>(bytes));
    add(code, id,
        {.data = bytes.data(),
         .begin = 0,
         .end = declaration.attributes[0],
         .written = written_.back().get()});
  }
  if (is_shared) {
    add_shadows(code);
  }
}

void Memory::clear(Time time) {
  for (const auto& written : written_) {
    written->clear();
  }
  for (const auto& shadow : shadows_) {
    shadow->forget(time);
  }
}

void Memory::add(const Code& code, ValueId declaration, const Extent& extent) {
  const Type type = code[declaration].type;
  arrays_.push_back({extent, declaration, std::int64_t{info(type.dtype).bytes} * type.lanes});
}

void Memory::add_shadows(const Code& code) {
  std::vector<Array*> sorted;
  for (Array& array : arrays_) {
    if (array.begin < array.end) {
      sorted.push_back(&array);
    }
  }
  std::ranges::sort(sorted, {}, lowest_byte);
  for (auto first = sorted.begin(); first != sorted.end();) {
    auto last = first;
    const std::byte* end = nullptr;
    do {
      end = std::max<const std::byte*>(end, (*last)->vector((*last)->end).data(), std::less{});
      ++last;
    } while (last != sorted.end() && std::less{}(lowest_byte(*last), end));
    add_shadow(code, {first, last});
    first = last;
  }
}

void Memory::add_shadow(const Code& code, std::span<Array* const> overlapping) {
  // A cell is the largest piece of memory that no access splits.
  const std::byte* origin = lowest_byte(overlapping.front());
  std::int64_t cell_bytes = 0;
  Touches touches;
  for (const Array* array : overlapping) {
    cell_bytes = std::gcd(cell_bytes, std::gcd(array->vector_bytes, array->data - origin));
    touches.add(code[array->declaration].touches);
  }
  if (!touches.has(Touch::Write) && !touches.has(Touch::AtomicWrite)) {
    return;
  }
  shadows_.push_back(std::make_unique<Shadow>(code.function, touches));
  for (Array* array : overlapping) {
    array->shadow = shadows_.back().get();
    array->first_cell = (array->data - origin) / cell_bytes;
    array->cells = array->vector_bytes / cell_bytes;
  }
}

} // namespace kiln::detail::sim
