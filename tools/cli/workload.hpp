// A file with a call on each line, for a bundle of several operations.
#pragma once

#include "arguments.hpp"

#include <functional>

namespace kiln::cli {

/// Gives `use` the command line's own call, if it has one, and then each line of its workload
/// files. An error then names the file and the line.
void for_each_call(const Arguments& arguments, const std::function<void(const Arguments&)>& use);

} // namespace kiln::cli
