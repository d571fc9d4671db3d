// A line with the version, a line with the body's length and checksum, and the body: a line of
// JSON that lists the entries, and then each kernel's code.
#include "runtime/src/bundle/contents.hpp"

#include "ir/src/fail.hpp"
#include "runtime/src/compile/digest.hpp"
#include "runtime/src/json.hpp"

#include <filesystem>
#include <fstream>

namespace kiln::detail {
namespace {

constexpr std::string_view bundle_magic = "kiln bundle ";
/// Of the first two lines together.
constexpr std::size_t most_heading_bytes = 128;

class BundleReader {
public:
  explicit BundleReader(const std::string& path) : path_(path) {}

  BundleContents read() {
    body_ = std::make_shared<std::string>(checked_body());
    llvm::StringRef listing;
    std::tie(listing, code_) = llvm::StringRef(*body_).split('\n');
    const json::Value index = parse_json(listing);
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
  [[noreturn]] void refuse(std::string_view cause,
                           std::string_view remedy = "copy or build it again") const {
    fail(ErrorKind::Io, "cannot use the bundle {}: {}; {}", path_, cause, remedy);
  }

  [[noreturn]] void refuse_index() const { refuse("its list of entries is malformed"); }

  /// Reads the heading first, so that a large file of another kind is refused at once.
  [[nodiscard]] std::string checked_body() const {
    std::error_code error;
    const std::uintmax_t size = std::filesystem::file_size(path_, error);
    std::ifstream file;
    if (!error) {
      file.open(path_, std::ios::binary);
      error.assign(file ? 0 : errno, std::generic_category());
    }
    if (error) {
      refuse(error.message(), "name a readable file that `kiln dump --emit bundle` or a "
                              "BundleBuilder made");
    }
    const auto take = [&](std::size_t offset, std::size_t count) {
      std::string bytes(count, '\0');
      if (!file.seekg(static_cast<std::streamoff>(offset)).read(bytes.data(), std::ssize(bytes))) {
        refuse("reading it failed");
      }
      return bytes;
    };

    const std::string start = take(0, std::min<std::uintmax_t>(size, most_heading_bytes));
    llvm::StringRef rest = after_version(start);
    std::uint64_t length = 0;
    if (rest.consumeInteger(10, length) || !rest.consume_front(" ") ||
        rest.find('\n') != digest_length) {
      refuse(rest.contains('\n') ? "its heading is damaged" : "it is cut short in its heading");
    }
    const std::size_t heading = start.size() - rest.size() + digest_length + 1;
    if (size - heading != length) {
      refuse(fmt::format("it is {}: it has {} bytes after its heading, which promises {}",
                         size - heading < length ? "cut short" : "damaged", size - heading,
                         length));
    }
    std::string body = take(heading, length);
    if (digest({body}) != rest.take_front(digest_length)) {
      refuse("it is damaged: its checksum does not match");
    }
    return body;
  }

  [[nodiscard]] llvm::StringRef after_version(llvm::StringRef start) const {
    if (bundle_magic.starts_with(start)) {
      refuse(start.empty() ? "it is empty" : "it is cut short in its heading");
    }
    unsigned version = 0;
    if (!start.consume_front(bundle_magic) || start.consumeInteger(10, version) || version == 0) {
      refuse("it is not a Kiln bundle", "make one with `kiln dump --emit bundle`");
    }
    if (version > bundle_version) {
      refuse(fmt::format("its format is version {}, and this Kiln reads up to version {}", version,
                         bundle_version),
             "use a newer Kiln, or build it with this one");
    }
    if (start.starts_with("\r")) {
      refuse("its line ends have been converted", "copy it as a binary file");
    }
    start.consume_front("\n");
    return start;
  }

  [[nodiscard]] const json::Array& list_in(const json::Value& index, llvm::StringRef name) const {
    const json::Object* lists = index.getAsObject();
    if (lists == nullptr || lists->getArray(name) == nullptr) {
      refuse_index();
    }
    return *lists->getArray(name);
  }

  std::pair<std::string, BundledKernel> read_kernel(const json::Value& entry) {
    json::Path::Root root;
    json::ObjectMapper fields(entry, root);
    std::string key;
    BundledKernel kernel{.memory = body_};
    std::string form;
    std::uint64_t bytes = 0;
    if (!fields || !fields.map("key", key) || !fields.map("name", kernel.name) ||
        !fields.map("architecture", kernel.architecture) ||
        !fields.map("registers", kernel.registers) ||
        !fields.map("spill_bytes", kernel.spill_bytes) ||
        !fields.map("local_bytes", kernel.local_bytes) || !fields.map("form", form) ||
        !fields.map("bytes", bytes) || bytes == 0 || bytes > code_.size() ||
        (form != "cubin" && form != "ptx")) {
      refuse_index();
    }
    kernel.is_cubin = form == "cubin";
    kernel.code = code_.take_front(bytes);
    code_ = code_.drop_front(bytes);
    return {std::move(key), std::move(kernel)};
  }

  const std::string& path_;
  std::shared_ptr<const std::string> body_;
  /// What no kernel has taken yet.
  llvm::StringRef code_;
};

} // namespace

BundledKernel BundledKernel::of(std::string name, std::string architecture, const Binary& binary) {
  const bool is_cubin = !binary.cubin.empty();
  const auto memory = std::make_shared<std::string>(is_cubin ? binary.cubin : binary.ptx);
  return {.name = std::move(name),
          .architecture = std::move(architecture),
          .registers = binary.registers,
          .spill_bytes = binary.spill_bytes,
          .local_bytes = binary.local_bytes,
          .is_cubin = is_cubin,
          .code = *memory,
          .memory = memory};
}

Binary BundledKernel::binary() const {
  Binary binary{.registers = registers, .spill_bytes = spill_bytes, .local_bytes = local_bytes};
  (is_cubin ? binary.cubin : binary.ptx) = code;
  return binary;
}

std::string encode_bundle(const BundleContents& contents) {
  json::Array kernels;
  std::string code;
  for (const auto& [key, kernel] : contents.kernels) {
    kernels.push_back(json::Object{{"key", key},
                                   {"name", as_utf8(kernel.name)},
                                   {"architecture", kernel.architecture},
                                   {"registers", kernel.registers},
                                   {"spill_bytes", kernel.spill_bytes},
                                   {"local_bytes", kernel.local_bytes},
                                   {"form", kernel.is_cubin ? "cubin" : "ptx"},
                                   {"bytes", kernel.code.size()}});
    code += kernel.code;
  }
  json::Array winners;
  for (const auto& [name, winner] : contents.winners) {
    winners.push_back(to_json(winner));
  }
  const std::string body =
      json_line(json::Object{{"kernels", std::move(kernels)}, {"winners", std::move(winners)}}) +
      code;
  return fmt::format("{}{}\n{} {}\n{}", bundle_magic, bundle_version, body.size(), digest({body}),
                     body);
}

BundleContents read_bundle(const std::string& path) { return BundleReader(path).read(); }

} // namespace kiln::detail
