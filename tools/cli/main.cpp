// The kiln command. It leaves a Python function to the Python package, which runs the same code.
#include "command.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>
#include <vector>

int main(int argc, char** argv) {
  const std::span words(argv, argc);
  if (std::ranges::none_of(words, [](std::string_view word) {
        return word.find(".py:") != std::string_view::npos;
      })) {
    return kiln::cli::run_command(words);
  }
  std::vector<const char*> python{"python3", "-P", "-m", "kiln"};
  python.insert(python.end(), argv + 1, argv + argc + 1);
  execvp(python.front(), const_cast<char**>(python.data()));
  std::perror("kiln: error: a Python function needs python3 with kiln-jit");
  return 1;
}
