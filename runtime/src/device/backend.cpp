// Finds the memory that a launch writes.
#include "runtime/src/device/backend.hpp"

#include "runtime/src/compile/program.hpp"
#include "runtime/src/memory/storage.hpp"

namespace kiln::detail {

void Recording::clear_scratch(Queue& queue) const {
  for (const std::shared_ptr<Storage>& storage : storages) {
    if (storage->is_scratch()) {
      queue.fill(storage->address(), std::byte{0}, storage->bytes());
    }
  }
}
namespace {

template <class Visit>
void for_each_output(const Program& program, const Launch& launch, const Visit& visit) {
  for (std::size_t i = 0; i < launch.tensors.size(); ++i) {
    if (program.signature().tensors[i].is_written) {
      visit(launch.tensors[i].storage());
    }
  }
}

} // namespace

std::vector<std::shared_ptr<Storage>> outputs_of(const Program& program, const Launch& launch) {
  std::vector<std::shared_ptr<Storage>> outputs;
  for_each_output(program, launch, [&](const auto& storage) { outputs.push_back(storage); });
  return outputs;
}

void note_writes(const Queue& queue, const Program& program, const Launch& launch) {
  if (queue.faults()->position() != 0) {
    for_each_output(program, launch, [&](const auto& storage) { storage->note_write(queue); });
  }
}

void note_checked_writes(const Queue& queue, const Program& program, const Launch& launch) {
  for_each_output(program, launch,
                  [&](const auto& storage) { storage->note_checked_write(queue); });
}

} // namespace kiln::detail
