// Fails one of the C library's calls on the way to a new file, or dies in it.
#pragma once

#include <string_view>

namespace kiln::test {

/// While it lives, the program's calls that make, write, close or rename a file are counted.
class FailingWrite {
public:
  enum class How : unsigned char {
    /// That call fails, as on a faulty disk.
    Once,
    /// That call and all later ones fail for lack of room.
    DiskFull,
    /// The process is killed.
    Killed,
  };

  /// A `write` first puts half its bytes in the file. The calls count from 0.
  FailingWrite(int call, How how);
  FailingWrite(const FailingWrite&) = delete;
  FailingWrite& operator=(const FailingWrite&) = delete;
  ~FailingWrite();

  /// The function in which the latest one struck. Empty if there were too few calls.
  static std::string_view struck();
};

} // namespace kiln::test
