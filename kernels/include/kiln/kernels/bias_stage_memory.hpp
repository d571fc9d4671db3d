// One row of bias in shared memory, and the reader that fills it.
#pragma once

#include <kiln/frontend/stage_memory.hpp>

#include <optional>
#include <vector>

namespace kiln {

/// A stage for one row of bias. It holds `config.columns` elements, whatever the rows.
/// `BiasTilingLayout` cuts it into tiles.
class KILN_API BiasStageMemory {
public:
  /// Throws what that layout's `check` gives.
  BiasStageMemory(const Scope& s, const StageMemoryConfig& config, const std::string& name = "",
                  Location at = Location::current());

  [[nodiscard]] const StageMemoryConfig& config() const { return config_; }
  /// The row, in vectors of the configuration's size.
  [[nodiscard]] const Shared<Number>& memory() const { return memory_; }

private:
  StageMemoryConfig config_;
  Shared<Number> memory_;
};

/// Some of a cube's units, which fill one tile of a stage.
struct BiasTeam {
  /// The tile's position along the row.
  Int tile;
  /// The unit's position among the team's `units`.
  Int unit;
  int units = 0;
};

/// What a `BiasReader` takes beyond the plain case.
struct BiasReaderOptions {
  /// In a tensor of several rows, the subscript of the first vector of the row to be read.
  std::optional<Int> row_start{};
  /// Without one, the whole cube fills the whole stage.
  std::optional<BiasTeam> team{};
};

/// Fills a stage in two steps, so that other work can hide the latency of its loads.
class KILN_API BiasReader {
public:
  /// Starts to load along the last axis of `bias`, with zeros past its end. Like a subscript,
  /// `first` counts the tensor's vectors, whose size must divide that of the stage's.
  template <class H>
  BiasReader(Scope& s, const BiasStageMemory& stage, const In<H>& bias, Operand<Kind::Int> first,
             const BiasReaderOptions& options = {})
      : BiasReader(s, stage, In<Number>(bias.value()), first, options, {}) {}

  /// Stores what the unit has loaded, cast to the stage's dtype. Others see it after a barrier.
  void expand_store(Scope& s, Location at = Location::current()) const;

private:
  struct Untyped {};
  /// One of the stage's vectors.
  struct Load {
    Int place;
    Bool is_wanted;
    /// The vector's parts stay apart, since joining them would wait for their loads.
    std::vector<Number> parts;
  };

  BiasReader(Scope& s, const BiasStageMemory& stage, const In<Number>& bias,
             const detail::Term& first, const BiasReaderOptions& options, Untyped /*tag*/);

  Shared<Number> memory_;
  std::vector<Load> loads_;
};

} // namespace kiln
