// The kiln command as a function, which the Python package calls too.
#pragma once

#include <span>

namespace kiln::cli {

/// Takes the words of a command line, from the program's name on, and gives the exit status.
int run_command(std::span<char*> words);

} // namespace kiln::cli
