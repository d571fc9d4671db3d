// A line is what would follow `kiln dump`. Blank lines and comments are passed over.
#include "workload.hpp"

#include "fail.hpp"
#include "input.hpp"
#include "output.hpp"

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

namespace kiln::cli {
namespace {

constexpr std::size_t most_workload_bytes = std::size_t{16} << 20;

std::string read_workload(const std::string& path) {
  try {
    Input input(path, "give --workload a text file with a call on each line");
    std::string text(as_text(input.read_up_to(most_workload_bytes + 1)));
    if (text.find('\0') != std::string::npos) {
      fail("it is not UTF-8 text; save it as that");
    }
    if (text.size() > most_workload_bytes) {
      fail("it is over the limit of 16 MiB; split it, and give --workload for each part");
    }
    return text;
  } catch (const Error& error) {
    fail("cannot read {}: {}", path, error.what());
  }
}

/// As in a shell, a comment starts with a word that starts with #.
llvm::StringRef without_comment(llvm::StringRef line) {
  line = line.trim();
  return line.starts_with("#") ? "" : line.take_front(std::min(line.find(" #"), line.find("\t#")));
}

} // namespace

void for_each_call(const Arguments& arguments, const std::function<void(const Arguments&)>& use) {
  if (!arguments.subject.empty()) {
    use(arguments);
  }
  for (const std::string& path : arguments.workloads) {
    const std::string text = read_workload(path);
    llvm::StringRef rest = text;
    rest.consume_front("\xEF\xBB\xBF"); // A byte order mark.
    llvm::SmallVector<llvm::StringRef> lines;
    rest.split(lines, rest.contains('\n') ? '\n' : '\r');
    if (std::ranges::all_of(lines, &llvm::StringRef::empty, without_comment)) {
      fail("{} has no call; write one on each line, such as: sum f32:4096x512 --axis 1", path);
    }
    for (std::size_t i = 0; i < lines.size(); ++i) {
      try {
        if (const llvm::StringRef call = without_comment(lines[i]); !call.empty()) {
          use(parse_call(call.str(), arguments));
        }
      } catch (const std::runtime_error& error) {
        fail("{}:{}: {}", path, i + 1, error.what());
      }
    }
  }
}

} // namespace kiln::cli
