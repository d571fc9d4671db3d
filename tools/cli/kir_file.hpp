// Kernels that the command reads from .kir files.
#pragma once

#include "call.hpp"

#include <kiln/runtime/ir_kernel.hpp>

namespace kiln::cli {

/// Whether an OP names a file, and not an operation: it is "-", ends in .kir, or has a slash.
bool is_kir_file(const std::string& subject);

/// The path "-" is standard input.
std::string read_kir_text(const std::string& path);
IrKernel read_kir(const std::string& path);

/// Throws UsageError if the arguments choose anything that a .kir file fixes.
void refuse_kir_choices(const Arguments& arguments);

/// A launch of the file's kernel, with one operand for each parameter.
std::unique_ptr<Call> make_kir_call(const Arguments& arguments);

} // namespace kiln::cli
