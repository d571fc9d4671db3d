// A tuning result as the disk cache and bundles keep it.
#pragma once

#include <kiln/runtime/autotuner.hpp>

namespace llvm::json {
class Value;
} // namespace llvm::json

namespace kiln::detail {

class DiskCache;

struct StoredWinner {
  /// A hash of the operation, the key, the candidates, the options and the architecture.
  std::string name{};
  /// The architecture of the GPU that the winner was tuned on.
  std::string architecture{};
  int multiprocessors = 0;
  TuningReport report{};
};

llvm::json::Value to_json(const StoredWinner& winner);
/// Nothing if the value has any fault.
std::optional<StoredWinner> winner_from_json(const llvm::json::Value& value);

void store_winner(const DiskCache& cache, const std::string& key, const StoredWinner& winner);
/// Nothing if there is no such entry, or it has any fault.
std::optional<StoredWinner> load_winner(const DiskCache& cache, const std::string& key);

} // namespace kiln::detail
