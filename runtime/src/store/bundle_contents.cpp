// A bundle's index is a line of JSON with the winners, and then a line for each kernel: its key, a
// space, and JSON. Those lines are sorted, so one is found by bisection.
#include "runtime/src/store/bundle_contents.hpp"

#include "runtime/src/store/release.hpp"
#include "runtime/src/support/json.hpp"
#include "runtime/src/support/lines.hpp"

#include <llvm/ADT/StringExtras.h>

#include <set>

namespace kiln::detail {
namespace {

[[noreturn]] void refuse_index(const BundleFile& file) {
  file.refuse("its list of entries is malformed");
}

const json::Array& list_in(const BundleFile& file, const json::Value& header,
                           llvm::StringRef name) {
  const json::Object* lists = header.getAsObject();
  const json::Array* list = lists == nullptr ? nullptr : lists->getArray(name);
  if (list == nullptr) {
    refuse_index(file);
  }
  return *list;
}

std::string_view key_of(std::string_view line) { return line.substr(0, line.find(' ')); }

} // namespace

BundledKernel BundledKernel::of(std::string name, std::string architecture, const Binary& binary) {
  const bool is_cubin = !binary.code.empty();
  const std::string& code = is_cubin ? binary.code : binary.ptx;
  return {.name = std::move(name),
          .architecture = std::move(architecture),
          .release = std::string(this_release()),
          .registers = binary.registers,
          .spill_bytes = binary.spill_bytes,
          .local_bytes = binary.local_bytes,
          .is_cubin = is_cubin,
          .bytes = code.size(),
          .code = [code] { return code; }};
}

Binary BundledKernel::binary() const {
  Binary binary{.registers = registers, .spill_bytes = spill_bytes, .local_bytes = local_bytes};
  (is_cubin ? binary.code : binary.ptx) = code();
  return binary;
}

std::string encode_bundle(const BundleContents& contents) {
  std::string kernel_lines;
  std::string all_code;
  for (const auto& [key, kernel] : contents.kernels) {
    const std::string code = kernel.code();
    kernel_lines += key + ' ' +
                    json_line(json::Object{{"name", as_utf8(kernel.name)},
                                           {"architecture", kernel.architecture},
                                           {"release", kernel.release},
                                           {"registers", kernel.registers},
                                           {"spill_bytes", kernel.spill_bytes},
                                           {"local_bytes", kernel.local_bytes},
                                           {"form", kernel.is_cubin ? "cubin" : "ptx"},
                                           {"offset", all_code.size()},
                                           {"bytes", code.size()},
                                           {"checksum", checksum_of(code)}});
    all_code += code;
  }
  json::Array winners;
  for (const auto& [name, winner] : contents.winners) {
    winners.push_back(to_json(winner));
  }
  const std::string header = json_line(
      json::Object{{"checksum", checksum_of_blocks(all_code)}, {"winners", std::move(winners)}});
  return BundleFile::encode(header + kernel_lines, all_code);
}

Bundle::Bundle(const std::string& path)
    : file_(std::make_shared<BundleFile>(path)), kernel_lines_(file_->read_index()) {
  const llvm::StringRef first_line = llvm::StringRef(kernel_lines_).split('\n').first;
  const json::Value header = parse_json(version() == 1 ? kernel_lines_ : first_line);
  kernel_lines_.erase(0, first_line.size() + 1);
  for (const json::Value& entry : list_in(*file_, header, "winners")) {
    const std::optional<StoredWinner> winner = winner_from_json(entry);
    if (!winner) {
      refuse_index(*file_);
    }
    winners_.emplace(winner->name, *winner);
  }
  // Damage should stop a program as it starts, and not at some later call.
  if (version() == 1) {
    adopt_version_1(header);
  } else {
    file_->check_all_code(header.getAsObject()->getString("checksum").value_or(""));
  }
}

/// That version lists the kernels in its header, in the order of their code, and has no checksum
/// but theirs.
void Bundle::adopt_version_1(const json::Value& header) {
  std::set<std::string> lines;
  std::uint64_t offset = 0;
  for (json::Value entry : list_in(*file_, header, "kernels")) {
    json::Object* const fields = entry.getAsObject();
    const std::string key(fields != nullptr ? fields->getString("key").value_or("") : "");
    if (key.empty()) {
      refuse_index(*file_);
    }
    (*fields)["offset"] = offset;
    const std::string line = key + ' ' + json_line(entry);
    offset += parse(line).code().size();
    lines.insert(line);
  }
  kernel_lines_ = llvm::join(lines, "");
}

std::string_view Bundle::line_of(std::string_view key) const {
  llvm::StringRef lines = kernel_lines_;
  while (!lines.empty()) {
    const std::size_t start = lines.take_front(lines.size() / 2).rfind('\n') + 1; // npos + 1 is 0.
    const auto [line, later] = lines.drop_front(start).split('\n');
    if (key_of(line) == key) {
      return line;
    }
    lines = key < key_of(line) ? lines.take_front(start) : later;
  }
  return {};
}

BundledKernel Bundle::parse(std::string_view line) const {
  const json::Value entry = parse_json(line.substr(key_of(line).size()));
  json::Path::Root root;
  json::ObjectMapper fields(entry, root);
  std::string form;
  BundledKernel kernel{.path = file_->path()};
  BundleFile::Part code;
  if (!fields || !fields.map("name", kernel.name) ||
      !fields.map("architecture", kernel.architecture) || !fields.map("release", kernel.release) ||
      !fields.map("registers", kernel.registers) ||
      !fields.map("spill_bytes", kernel.spill_bytes) ||
      !fields.map("local_bytes", kernel.local_bytes) || !fields.map("form", form) ||
      !fields.map("checksum", code.checksum) || !fields.map("offset", code.offset) ||
      !fields.map("bytes", code.bytes) || code.bytes == 0 || !file_->has_code(code) ||
      (form != "cubin" && form != "ptx")) {
    refuse_index(*file_);
  }
  kernel.is_cubin = form == "cubin";
  kernel.bytes = code.bytes;
  kernel.code = [file = file_, code] { return file->read_code(code); };
  return kernel;
}

BundleContents Bundle::contents() const {
  BundleContents contents{.kernels = {}, .winners = winners_};
  for (const std::string_view line : lines_of(kernel_lines_)) {
    contents.kernels.emplace(key_of(line), parse(line));
  }
  return contents;
}

} // namespace kiln::detail
