// Regression tests of kernels, for any test framework. Each check gives a Verdict:
//
//   CHECK(kiln::testing::ir_matches(kernel, "blur.kir"));            // doctest, Catch2
//   const auto verdict = kiln::testing::all_close(stream, y, wanted);
//   EXPECT_TRUE(verdict) << verdict;                                 // GoogleTest
#pragma once

#include <kiln/ir/error.hpp>
#include <kiln/runtime/stream.hpp>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>

namespace kiln::testing {

/// Whether a check holds, and if it does not, why.
struct [[nodiscard]] Verdict {
  /// Empty if it holds.
  std::string failure{};

  explicit operator bool() const { return failure.empty(); }
};

KILN_API std::ostream& operator<<(std::ostream& stream, const Verdict& verdict);

/// Compares the kernel's IR with a stored file, and fails with a diff. A relative path starts at
/// the folder of the calling source file, and fails if that is relative too and is not found.
/// With `KILN_UPDATE_PINNED=1`, it writes the file instead. The text holds no paths or line
/// numbers, and the file's line ends do not count.
KILN_API Verdict ir_matches(const CompiledKernel& kernel, const std::string& path,
                            Location at = Location::current());
/// Compares the kernel's CUDA with a stored file, as `ir_matches` does its IR. The CUDA changes
/// more often between versions of Kiln.
KILN_API Verdict cuda_matches(const CompiledKernel& kernel, const std::string& path,
                              Location at = Location::current());

/// The most that a kernel may use, as in `KernelStats`. Unless told otherwise, it may neither
/// spill, nor use local memory, nor draw a note from the assembler.
struct Budget {
  std::optional<int> registers{};
  std::optional<int> spill_bytes = 0;
  std::optional<std::int64_t> shared_bytes{};
  std::optional<int> local_bytes = 0;
  bool allows_notes = false;
};

/// Needs NVRTC, but no GPU. Nothing counts registers, spills or local bytes for the CPU, so it
/// throws if such a kernel's budget has any of those, as the default one does.
KILN_API Verdict fits(const CompiledKernel& kernel, const Budget& budget);

/// A value may be `absolute + relative * |expected|` away from the expected one.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

/// Compares two tensors of one shape, in any dtypes and layouts, and fails with the first few
/// elements that differ. NaN matches NaN, and an infinity matches only itself.
KILN_API Verdict all_close(const Stream& stream, const Tensor& actual, const Tensor& expected,
                           Tolerance tolerance = {});

} // namespace kiln::testing
