// Names values, and defines them whole, by lane or by word.
#include "codegen/src/cuda/writer.hpp"

#include "codegen/src/cuda/interface.hpp"
#include "ir/src/ops/op_table.hpp"

namespace kiln::detail::cuda {

Writer::Writer(const Function& source, const Signature& layout)
    : function(source), signature(layout),
      intervals(layout.has_checks ? intervals_of(source) : std::vector<Interval>()),
      prelude(source.header), numbers_(number_values(source)), names_(source.instructions.size()) {}

std::string& Writer::start_line() {
  body.origins.push_back(current);
  return body.text.append(2 * depth, ' ');
}

std::string Writer::lane(ValueId id, std::string_view which) const {
  return spell_lane(type_of(id), name(id), which);
}

std::string Writer::word(ValueId id, StorageType dtype, std::string_view which) {
  if (field_dtype(type_of(id)) == dtype) {
    return fmt::format("{}.words[{}]", name(id), which);
  }
  const Type words = words_of(id, dtype);
  return spell_lane(words, prelude.bit_cast(words, name(id)), which);
}

const std::string& Writer::name_result(ValueId id) {
  const Instruction& instruction = function[id];
  std::string& name = names_[index_of(id)];
  name.assign(1, 'v').append(std::to_string(numbers_[index_of(id)]));
  if (!instruction.name.empty() && !is_ptx(instruction.op)) {
    name = identifier(name, instruction.name);
  }
  return name;
}

std::string Writer::declare(ValueId id) {
  return prelude.type(in_memory(type_of(id))) + ' ' + name_result(id);
}

void Writer::define(ValueId id, std::string_view expression) {
  // Most lines are these, and formatting them would slow the loading of every kernel.
  std::string& text = start_line().append("const ").append(prelude.type(type_of(id)));
  (text += ' ').append(name_result(id)).append(" = ").append(expression).append(";\n");
}

void Writer::define_by_lane(ValueId id, std::string_view expression) {
  if (type_of(id).lanes == 1) {
    return define(id, expression);
  }
  const std::string declaration = declare(id);
  line("{}; {}", declaration, prelude.assign_lanes(type_of(id), name(id), expression));
}

void Writer::define_by_word(ValueId id, StorageType dtype, std::string_view expression) {
  const Type words = words_of(id, dtype);
  if (field_dtype(type_of(id)) == dtype) {
    const std::string declaration = declare(id);
    return line("{}; {} {}.words[k] = {};", declaration, prelude.each(words.lanes), name(id),
                expression);
  }
  if (words.lanes == 1) {
    return define(id, prelude.bit_cast(type_of(id), expression));
  }
  const std::string& type = prelude.type(words);
  line("{} {}; {}", type, temporary(id), prelude.assign_lanes(words, temporary(id), expression));
  define(id, prelude.bit_cast(type_of(id), temporary(id)));
}

std::string Writer::temporary(ValueId id) const {
  return 't' + std::to_string(numbers_[index_of(id)]);
}

Type Writer::words_of(ValueId id, StorageType dtype) const {
  const Type type = type_of(id);
  const int size = info(dtype).bytes;
  return {.dtype = dtype, .lanes = ((type.lanes * info(type.dtype).bytes) + size - 1) / size};
}

} // namespace kiln::detail::cuda
