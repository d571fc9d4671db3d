// A line with the version; a line with two lengths and a checksum; a line of JSON that lists the
// entries, with the checksum of each kernel; and then each kernel's code.
#include "runtime/src/store/bundle_contents.hpp"

#include "runtime/src/store/bundle_file.hpp"
#include "runtime/src/store/release.hpp"
#include "runtime/src/support/json.hpp"

#include <fmt/core.h>

namespace kiln::detail {
namespace {

constexpr std::string_view bundle_magic = "kiln bundle ";
/// The greatest size of the first two lines together.
constexpr std::uint64_t most_heading_bytes = 128;

class BundleReader {
public:
  explicit BundleReader(const std::string& path) : file_(std::make_shared<BundleFile>(path)) {}

  BundleContents read() {
    const BundleFile::Part listing = read_heading();
    const json::Value index = parse_json(file_->read(listing));
    next_code_ = listing.offset + listing.bytes;
    BundleContents contents;
    for (const json::Value& entry : list_in(index, "kernels")) {
      contents.kernels.insert(read_kernel(entry));
    }
    for (const json::Value& entry : list_in(index, "winners")) {
      const std::optional<StoredWinner> winner = winner_from_json(entry);
      if (!winner) {
        refuse_index();
      }
      contents.winners.emplace(winner->name, *winner);
    }
    return contents;
  }

private:
  [[noreturn]] void refuse_index() const { file_->refuse("its list of entries is malformed"); }

  /// Gives the place of the list of entries.
  [[nodiscard]] BundleFile::Part read_heading() const {
    const std::string start = file_->read(0, std::min(file_->size(), most_heading_bytes));
    llvm::StringRef rest = after_version(start);
    if (!rest.contains('\n') && start.size() < most_heading_bytes) {
      file_->refuse("it is cut short in its heading");
    }
    const auto take_number = [&](std::uint64_t& number) {
      return !rest.consumeInteger(10, number) && rest.consume_front(" ");
    };
    std::uint64_t length = 0;
    BundleFile::Part listing;
    if (!take_number(length) || !take_number(listing.bytes) || listing.bytes > length ||
        !rest.contains('\n')) {
      file_->refuse("its heading is damaged");
    }
    listing.checksum = rest.split('\n').first;
    listing.offset = start.size() - rest.split('\n').second.size();
    if (const std::uint64_t found = file_->size() - listing.offset; found != length) {
      file_->refuse(fmt::format("it is {}: it has {} bytes after its heading, which promises {}",
                                found < length ? "cut short" : "damaged", found, length));
    }
    return listing;
  }

  [[nodiscard]] llvm::StringRef after_version(llvm::StringRef start) const {
    if (bundle_magic.starts_with(start)) {
      file_->refuse(start.empty() ? "it is empty" : "it is cut short in its heading");
    }
    unsigned version = 0;
    if (!start.consume_front(bundle_magic) || start.consumeInteger(10, version) || version == 0) {
      file_->refuse("it is not a Kiln bundle", "make one with `kiln dump --emit bundle`");
    }
    if (version > bundle_version) {
      file_->refuse(fmt::format("its format is version {}, and this Kiln reads up to version {}",
                                version, bundle_version),
                    "use a newer Kiln, or build it with this one");
    }
    if (start.starts_with("\r")) {
      file_->refuse("its line ends have been converted", "copy it as a binary file");
    }
    start.consume_front("\n");
    return start;
  }

  [[nodiscard]] const json::Array& list_in(const json::Value& index, llvm::StringRef name) const {
    const json::Object* lists = index.getAsObject();
    const json::Array* list = lists == nullptr ? nullptr : lists->getArray(name);
    if (list == nullptr) {
      refuse_index();
    }
    return *list;
  }

  std::pair<std::string, BundledKernel> read_kernel(const json::Value& entry) {
    json::Path::Root root;
    json::ObjectMapper fields(entry, root);
    std::string key;
    std::string form;
    BundledKernel kernel{.path = file_->path()};
    BundleFile::Part code{.offset = next_code_};
    if (!fields || !fields.map("key", key) || !fields.map("name", kernel.name) ||
        !fields.map("architecture", kernel.architecture) ||
        !fields.map("release", kernel.release) || !fields.map("registers", kernel.registers) ||
        !fields.map("spill_bytes", kernel.spill_bytes) ||
        !fields.map("local_bytes", kernel.local_bytes) || !fields.map("form", form) ||
        !fields.map("checksum", code.checksum) || !fields.map("bytes", code.bytes) ||
        code.bytes == 0 || code.bytes > file_->size() - code.offset ||
        (form != "cubin" && form != "ptx")) {
      refuse_index();
    }
    next_code_ += code.bytes;
    kernel.is_cubin = form == "cubin";
    kernel.bytes = code.bytes;
    kernel.code = [file = file_, code] { return file->read(code); };
    kernel.code(); // Damage should stop a program as it starts, and not at some later call.
    return {std::move(key), std::move(kernel)};
  }

  std::shared_ptr<const BundleFile> file_;
  std::uint64_t next_code_ = 0;
};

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
  json::Array kernels;
  std::string all_code;
  for (const auto& [key, kernel] : contents.kernels) {
    const std::string code = kernel.code();
    kernels.push_back(json::Object{{"key", key},
                                   {"name", as_utf8(kernel.name)},
                                   {"architecture", kernel.architecture},
                                   {"release", kernel.release},
                                   {"registers", kernel.registers},
                                   {"spill_bytes", kernel.spill_bytes},
                                   {"local_bytes", kernel.local_bytes},
                                   {"form", kernel.is_cubin ? "cubin" : "ptx"},
                                   {"bytes", code.size()},
                                   {"checksum", checksum_of(code)}});
    all_code += code;
  }
  json::Array winners;
  for (const auto& [name, winner] : contents.winners) {
    winners.push_back(to_json(winner));
  }
  const std::string listing =
      json_line(json::Object{{"kernels", std::move(kernels)}, {"winners", std::move(winners)}});
  return fmt::format("{}{}\n{} {} {}\n{}{}", bundle_magic, bundle_version,
                     listing.size() + all_code.size(), listing.size(), checksum_of(listing),
                     listing, all_code);
}

BundleContents read_bundle(const std::string& path) { return BundleReader(path).read(); }

} // namespace kiln::detail
