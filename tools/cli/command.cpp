// Runs a subcommand, and turns its failure into a message and an exit status.
#include "command.hpp"

#include "arguments.hpp"

#include <csignal>
#include <cstdio>
#include <new>

namespace kiln::cli {
namespace {

constexpr int failure = 1;
constexpr int bad_usage = 2;

int report(int status, const char* message) {
  std::fprintf(stderr, "kiln: error: %s%s\n", message,
               status == bad_usage ? " (see kiln --help)" : "");
  return status;
}

} // namespace

int run_command(std::span<char*> words) {
  // A limit on file size then fails the write, and the half-written file gets removed.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    if (const auto arguments = parse_arguments(static_cast<int>(words.size()), words.data())) {
      arguments->subcommand(*arguments);
    }
    return 0;
  } catch (const UsageError& error) {
    return report(bad_usage, error.what());
  } catch (const std::bad_alloc&) {
    return report(failure, "the host is out of memory; use smaller operands");
  } catch (const std::exception& error) {
    return report(failure, error.what());
  }
}

} // namespace kiln::cli
