// A block is its length and its instructions. An instruction is its op and type, its line, the
// lengths of its name and operands, the operands, two words for each attribute, and its blocks.
// Operands count instructions in the order of the text.
#include "runtime/src/compile/packed_function.hpp"

#include "ir/src/ops/op_table.hpp"
#include "ir/src/text/header.hpp"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include <bit>
#include <utility>

namespace kiln::detail {
namespace {

struct OpAndType {
  Op op;
  StorageType dtype;
  Space space;
  std::uint8_t lanes;
};

} // namespace

class PackedFunction::Packer {
public:
  Packer(const Function& function, PackedFunction& packed)
      : function_(function), packed_(packed), positions_(function.instructions.size()) {}

  void add_block(const Block& block) {
    add(block.size());
    for (const ValueId id : block) {
      positions_[index_of(id)] = count_++;
      add_instruction(function_[id]);
    }
  }

private:
  void add(std::uint64_t word) { packed_.words_.push_back(static_cast<std::uint32_t>(word)); }

  void add_instruction(const Instruction& instruction) {
    const auto& [op, type, operands, attributes, blocks, name, at] = instruction;
    if (at.file != nullptr && at.file != file_.data() && std::exchange(file_, at.file) != at.file) {
      packed_.files_.append(std::to_string(packed_.words_.size())).append(" ").append(file_) +=
          '\0';
    }
    add(std::bit_cast<std::uint32_t>(
        OpAndType{op, type.dtype, type.space, static_cast<std::uint8_t>(type.lanes)}));
    add(at.line);
    add(name.size());
    add(operands.size());
    packed_.names_ += name;
    for (const ValueId operand : operands) {
      add(positions_[index_of(operand)]);
    }
    for (const std::int64_t attribute : attributes) {
      add(attribute);
      add(attribute >> 32);
    }
    for (const Block& block : blocks) {
      add_block(block);
    }
  }

  const Function& function_;
  PackedFunction& packed_;
  std::vector<std::uint32_t> positions_;
  std::uint32_t count_ = 0;
  std::string_view file_;
};

class PackedFunction::Unpacker {
public:
  Unpacker(const PackedFunction& packed, Function& function)
      : first_word_(packed.words_.data()), word_(first_word_), names_(packed.names_),
        files_(packed.files_), function_(function) {}

  Block take_block() {
    Block block(*word_++);
    for (ValueId& id : block) {
      id = static_cast<ValueId>(function_.instructions.size());
      function_.instructions.emplace_back(); // It comes before those in its blocks.
      Instruction instruction = take_instruction();
      function_[id] = std::move(instruction);
    }
    return block;
  }

private:
  Location take_location() {
    const auto [start, rest] = files_.split(' ');
    if (std::ptrdiff_t word = 0; !start.getAsInteger(10, word) && word == word_ - first_word_) {
      file_ = rest.data();
      files_ = rest.split('\0').second;
    }
    return word_[1] == 0 ? Location{} : Location{.file = file_, .line = static_cast<int>(word_[1])};
  }

  Instruction take_instruction() {
    const auto [op, dtype, space, lanes] = std::bit_cast<OpAndType>(word_[0]);
    Instruction instruction{.op = op,
                            .type = {.dtype = dtype, .lanes = lanes, .space = space},
                            .name = std::string(names_.substr(0, word_[2])),
                            .location = take_location()};
    names_.remove_prefix(word_[2]);
    instruction.operands.resize(word_[3]);
    instruction.attributes.resize(info(op).attributes.size());
    instruction.blocks.resize(info(op).blocks);
    word_ += 4;
    for (ValueId& operand : instruction.operands) {
      operand = static_cast<ValueId>(*word_++);
    }
    for (std::int64_t& attribute : instruction.attributes) {
      attribute = static_cast<std::int64_t>(word_[0] | (std::uint64_t{word_[1]} << 32U));
      word_ += 2;
    }
    for (Block& block : instruction.blocks) {
      block = take_block();
    }
    return instruction;
  }

  const std::uint32_t* first_word_;
  const std::uint32_t* word_;
  std::string_view names_;
  llvm::StringRef files_;
  const char* file_ = nullptr;
  Function& function_;
};

PackedFunction::PackedFunction(const Function& function) : header_(function.header) {
  Packer(function, *this).add_block(function.body);
  words_.shrink_to_fit();
}

Function PackedFunction::unpack() const {
  Function function{.header = header_};
  function.body = Unpacker(*this, function).take_block();
  return function;
}

std::string PackedFunction::identity() const {
  std::string text = print_header(header_);
  for (const llvm::StringRef part : {llvm::StringRef(reinterpret_cast<const char*>(words_.data()),
                                                     std::span(words_).size_bytes()),
                                     llvm::StringRef(names_), llvm::StringRef(files_)}) {
    const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(part));
    text += fmt::format(" {:x} {:x}", hash.high64, hash.low64);
  }
  return text;
}

} // namespace kiln::detail
