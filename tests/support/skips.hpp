// What the test programs' main is told about the case that is running.
#pragma once

#include <string>

namespace kiln::test {

/// Notes that the case leaves out some of its checks, or all. If it makes none, it is reported as
/// skipped.
void note_skip(const std::string& reason);

/// Makes it a failure for the case to end with neither a check nor a skip.
void require_check_or_skip();

} // namespace kiln::test
