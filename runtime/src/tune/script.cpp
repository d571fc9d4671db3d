// A script is taken down by a queue that says it is being captured.
#include "runtime/src/tune/script.hpp"

#include "ir/src/fail.hpp"
#include "ir/src/ops/op_table.hpp"
#include "runtime/src/compile/program.hpp"
#include "runtime/src/device/state.hpp"
#include "runtime/src/memory/access.hpp"
#include "runtime/src/memory/storage.hpp"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/SaveAndRestore.h>

#include <map>

namespace kiln::detail {
namespace {

Script::Use use_of(const Function& function, ValueId parameter, const Tensor& tensor) {
  Script::Use use{.tensor = tensor, .reads = false, .writes = false};
  walk(function, function.body, [&](ValueId id) {
    const Op op = function[id].op;
    if (!is_tensor_fact(op) && llvm::is_contained(function[id].operands, parameter)) {
      use.reads |= op != Op::Store;
      use.writes |= op != Op::Load && function[parameter].type.space == Space::Out;
    }
  });
  return use;
}

/// An integer or a bool that comes of a float is a decision. One that only goes into other floats,
/// as through `select`, is harmless.
bool acts_on_floats(const Function& function) {
  std::vector<bool> is_decision(function.instructions.size());
  const auto decided = [&](ValueId id) -> bool { return is_decision[index_of(id)]; };
  const auto is_float = [&](ValueId id) {
    return function[id].type.space == Space::Value &&
           kind_of(function[id].type.dtype) == Kind::Float;
  };
  bool acts = false;
  walk(function, function.body, [&](ValueId id) {
    const Instruction& instruction = function[id];
    const bool follows = llvm::any_of(instruction.operands, decided);
    const bool only_computes =
        is_elementwise(instruction.op) && (is_float(id) || instruction.type.dtype == boolean);
    acts |= follows && !only_computes;
    is_decision[index_of(id)] = instruction.type.space == Space::Value && !is_float(id) &&
                                (follows || llvm::any_of(instruction.operands, is_float));
  });
  return acts;
}

/// The queue that takes down this thread's work, during a rehearsal.
thread_local Queue* rehearsal_queue = nullptr;

} // namespace

class Script::Recorder final : public Queue {
public:
  explicit Recorder(Queue& real)
      : Queue(real.backend().shared_from_this()), real_(real.shared_from_this()) {}

  /// The steps hold tensors, which hold this queue.
  std::vector<Step> take_steps() {
    kept_.reset();
    return std::move(steps_);
  }

  Address allocate(std::size_t bytes, Contents contents) override {
    return real_->allocate(bytes, contents);
  }
  void release(Region memory, Borrowers borrowers) noexcept override {
    real_->release(memory, std::move(borrowers));
  }
  /// A script would take the host's memory for the candidate's own, and write to it.
  void expose(Region /*memory*/) override { refuse(); }
  std::shared_ptr<Marker> mark() override { return real_->mark(); }
  bool is_capturing() override { return true; }
  void keep_with_capture(const std::shared_ptr<Storage>& storage) override { kept_ = storage; }

  /// Only `Stream::zeros` fills, once it has had the memory kept.
  void fill(Address address, std::byte /*value*/, std::size_t bytes) override {
    const auto length = static_cast<std::int64_t>(bytes);
    steps_.push_back({.tensors = {Access::tensor(kept_, u8, address, {length}, {1})}});
  }

  void launch(Program& program, const Launch& launch) override {
    const auto tensors = llvm::make_pointee_range(launch.tensors);
    steps_.push_back({.program = program.shared_from_this(),
                      .cubes = launch.cubes,
                      .tensors = {tensors.begin(), tensors.end()},
                      .scalars = {launch.scalars.begin(), launch.scalars.end()}});
  }

  void* native_handle() override { refuse(); }
  void upload(Address /*address*/, std::span<const std::byte> /*bytes*/) override { refuse(); }
  void download(Address /*address*/, std::span<std::byte> /*bytes*/) override { refuse(); }
  void copy(Address /*to*/, Address /*from*/, std::size_t /*bytes*/) override { refuse(); }
  void synchronize() override { refuse(); }
  void wait(const Marker& /*marker*/) override { refuse(); }
  std::shared_ptr<Recording> capture(const std::function<void()>& /*work*/) override { refuse(); }
  void replay(const Recording& /*recording*/) override { refuse(); }

private:
  bool is_idle() override { return true; }

  [[noreturn]] static void refuse() {
    fail(ErrorKind::InvalidArgument, "a candidate that is being tuned can only make tensors and "
                                     "launch Kiln's kernels; do the rest before or after");
  }

  std::shared_ptr<Queue> real_;
  std::shared_ptr<Storage> kept_;
  std::vector<Step> steps_;
};

Script Script::rehearse(const Stream& stream, const std::function<void(const Stream&)>& work) {
  const auto recorder = std::make_shared<Recorder>(Access::state(stream).queue());
  try {
    const llvm::SaveAndRestore<Queue*> during(rehearsal_queue, recorder.get());
    work(Access::stream(stream.device(), std::make_shared<StreamState>(recorder)));
  } catch (...) {
    recorder->take_steps();
    throw;
  }
  Script script;
  script.recorder_ = recorder;
  script.steps_ = recorder->take_steps();
  return script;
}

void Script::refuse_stray_work(Queue& queue) {
  if (rehearsal_queue != nullptr && rehearsal_queue != &queue &&
      &rehearsal_queue->backend() == &queue.backend()) {
    fail(ErrorKind::InvalidArgument, "a candidate that is being tuned queues work on another "
                                     "stream; use the stream that the launcher is given");
  }
}

bool Script::owns(const Tensor& tensor) const {
  return Access::storage(tensor)->is_from(*recorder_);
}

std::vector<Program*> Script::programs() const {
  std::vector<Program*> programs;
  for (const Step& step : steps_) {
    if (step.program != nullptr) {
      programs.push_back(step.program.get());
    }
  }
  return programs;
}

std::vector<Script::Use> Script::uses() const {
  std::vector<Use> uses;
  for (const Step& step : steps_) {
    for (const auto [i, tensor] : llvm::enumerate(step.tensors)) {
      if (!owns(tensor) && tensor.size() > 0) {
        const ValueId parameter = step.program->signature().tensors[i].parameter;
        uses.push_back(use_of(step.program->function(), parameter, tensor));
      }
    }
  }
  return uses;
}

bool Script::is_steered_by_floats() const {
  return llvm::any_of(programs(),
                      [](const Program* program) { return acts_on_floats(program->function()); });
}

std::string Script::identity() const {
  std::string text;
  std::map<const Storage*, std::size_t> numbers;
  for (const Step& step : steps_) {
    text += fmt::format("\n{} {} {} {}", fmt::ptr(step.program.get()), step.cubes.x, step.cubes.y,
                        step.cubes.z);
    for (const Tensor& tensor : step.tensors) {
      const Storage& storage = *Access::storage(tensor);
      const std::size_t number = numbers.try_emplace(&storage, numbers.size()).first->second;
      text += owns(tensor) ? fmt::format(" {}+{}/{}", number, tensor.address() - storage.address(),
                                         storage.bytes())
                           : fmt::format(" {}", tensor.address());
    }
    text.append(reinterpret_cast<const char*>(step.scalars.data()), step.scalars.size());
  }
  return text;
}

void Script::play(Queue& queue, const Substitute& substitute) const {
  for (const Step& step : steps_) {
    std::vector<Tensor> tensors;
    for (const Tensor& tensor : step.tensors) {
      Access::storage(tensors.emplace_back(substitute(tensor)))->prepare_for(queue);
    }
    if (step.program == nullptr) {
      queue.fill(tensors[0].address(), std::byte{0}, static_cast<std::size_t>(tensors[0].size()));
      continue;
    }
    const auto addresses = llvm::make_pointer_range(tensors);
    const std::vector<const Tensor*> pointers(addresses.begin(), addresses.end());
    queue.launch(*step.program, {.cubes = step.cubes,
                                 .tensors = pointers,
                                 .scalars = step.scalars,
                                 .is_captured = queue.is_capturing()});
  }
}

} // namespace kiln::detail
