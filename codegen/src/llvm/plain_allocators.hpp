// Comes first in every file of the cpu module. Under AddressSanitizer, LLVM's inline allocators
// would pad and poison memory that the copies in its libraries hand out again as it is. This keeps
// the two alike, while the sanitizer checks the module's own code.
#pragma once

#include <llvm/Support/Compiler.h>

#if LLVM_ADDRESS_SANITIZER_BUILD
#undef LLVM_ADDRESS_SANITIZER_BUILD
#define LLVM_ADDRESS_SANITIZER_BUILD 0
// NOLINTBEGIN(bugprone-reserved-identifier)
#define __asan_poison_memory_region(address, size)
#define __asan_unpoison_memory_region(address, size)
// NOLINTEND(bugprone-reserved-identifier)
#endif
