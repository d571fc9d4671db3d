// Runs a check for many seeds. `KILN_RANDOM_KERNELS` says for how many, and `KILN_RANDOM_SEED`
// gives the first.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace kiln::test {

/// Gives what is wrong for a seed, or nothing.
using FindProblem = std::function<std::string(std::uint64_t seed)>;

/// Calls `find_problem` for each seed, on every core, and reports all that it finds.
void check_seeds(std::uint64_t usual_count, const FindProblem& find_problem);

} // namespace kiln::test
