// What a Program asks of its device's back end.
#pragma once

#include "runtime/src/memory/memory_queue.hpp"

namespace kiln::detail {

class Program;

/// A kernel that is ready to launch.
class Executable : public Opaque {};

class ProgramLoader : public Opaque {
public:
  /// The program outlives the result.
  virtual std::unique_ptr<Executable> load(Program& program) = 0;
};

} // namespace kiln::detail
